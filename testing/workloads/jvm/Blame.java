import java.lang.management.ManagementFactory;
import java.util.HashMap;
import java.util.Map;

/** Inlined methods of which one takes nearly all the time. Arguments: a case, and milliseconds. */
public class Blame {
    /** Larger than any cache. */
    static final int[] RING = new int[1 << 26];
    static int position;
    static long sink;
    static boolean isRare;
    static long divisor = 4003;
    static int length = 1000;
    static Object kept;

    static int load(int at) {
        return RING[at & RING.length - 1];
    }

    static long add(long sum, int value) {
        return sum + value;
    }

    static void chase() {
        int at = position;
        long sum = 0;
        for (int i = 0; i < 10_000; i++) {
            at = load(at);
            sum = add(sum, at);
        }
        position = at;
        sink = sum;
    }

    static void never() {
        System.out.println("rare");
    }

    /** After its arithmetic, the next place that C1 describes is in a method that never runs. */
    static long compute(long x, boolean isRare) {
        x = ((((x * x + 1) * x + 2) * x + 3) * x + 4) * x + 5;
        x = ((((x * x + 1) * x + 2) * x + 3) * x + 4) * x + 5;
        if (isRare) {
            never();
        }
        return x;
    }

    static void branch() {
        for (int i = 0; i < 10_000; i++) {
            sink = compute(sink, isRare);
        }
    }

    static long quotient(long x) {
        return (x | 1L << 62) / divisor;
    }

    static long flip(long x) {
        return x ^ 5;
    }

    /** C2 gives the division no row of its own. */
    static void divide() {
        for (int i = 0; i < 10_000; i++) {
            sink = flip(quotient(sink));
        }
    }

    static long otherQuotient(long x) {
        return (x | 1L << 61) / divisor;
    }

    /** Nothing tells the two divisions apart. */
    static void divideTwice() {
        for (int i = 0; i < 10_000; i++) {
            sink = flip(otherQuotient(quotient(sink)));
        }
    }

    static long mix(long x) {
        return x * x * x * x * x * x * x * x * x >>> 1;
    }

    static long rest(long x, long divisor) {
        return x % divisor;
    }

    /** The multiplications have no row, and the next is that of the remainder's check. */
    static void multiply() {
        long x = sink;
        for (int i = 0; i < 10_000; i++) {
            x = rest(mix(x + i), divisor);
        }
        sink = x;
    }

    static long[] make() {
        return new long[length];
    }

    static void keep(Object object) {
        kept = object;
    }

    /** The zeroing of the array has no row of its own either. */
    static void allocate() {
        for (int i = 0; i < 1000; i++) {
            keep(make());
        }
    }

    static long cpu() {
        return ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime();
    }

    static void repeat(Runnable work, long millis) {
        for (long end = cpu() + millis * 1_000_000; cpu() < end; ) {
            work.run();
        }
    }

    public static void main(String[] arguments) {
        boolean chases = arguments[0].equals("chase");
        for (int i = 0; chases && i < RING.length; i++) {
            RING[i] = i * 1664525 + 1013904223;
        }
        Map<String, Runnable> cases = new HashMap<>();
        cases.put("chase", Blame::chase);
        cases.put("branch", Blame::branch);
        cases.put("divide", Blame::divide);
        cases.put("divideTwice", Blame::divideTwice);
        cases.put("multiply", Blame::multiply);
        cases.put("allocate", Blame::allocate);
        Runnable work = cases.get(arguments[0]);
        for (int i = 0; i < 100; i++) {
            work.run();
        }
        new Thread(() -> repeat(work, Long.parseLong(arguments[1])), "warm").start();
    }
}
