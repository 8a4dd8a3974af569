import java.lang.management.ManagementFactory;

/** Inlined methods of which one takes nearly all the time. Arguments: a case, and milliseconds. */
public class Blame {
    /** Larger than any cache. */
    static final int[] RING = new int[1 << 26];
    static int position;
    static long sink;
    static boolean isRare;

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
        Runnable work = chases ? Blame::chase : Blame::branch;
        for (int i = 0; i < 100; i++) {
            work.run();
        }
        new Thread(() -> repeat(work, Long.parseLong(arguments[1])), "warm").start();
    }
}
