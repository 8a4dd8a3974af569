import java.util.function.IntUnaryOperator;

/**
 * Traced shapes: calls each method of `Shapes` 100 times, and prints what they come to.
 * Traced hot MILLISECONDS: calls `tiny` as often as it can, and prints how often, and the time of one.
 */
public class Traced {
    interface Defaults {
        default int byDefault(int n) {
            return n % 2 == 0 ? n : -n;
        }
    }

    static final class Shapes implements Defaults, Comparable<Shapes> {
        static int switches(int n, String text) {
            if (n == 3) return 0;
            switch (n % 5) {
                case 0: return 7;
                case 1: return 9;
                case 2: break;
                default: return -1;
            }
            switch (text + n % 3) {
                case "a0": return 100;
                case "a2": return 200;
                default: return n;
            }
        }

        static double loopFirst(long left, double sum, float step, int[][] grid) {
            while (left-- > 0) {
                if (sum > 40) return sum;
                sum += step + grid.length;
            }
            return -sum;
        }

        synchronized long locks(Object lock, int n) {
            synchronized (lock) {
                if (n % 2 == 0) return 1L << 40;
            }
            return n;
        }

        static int throwing(int n) {
            try {
                if (n % 3 == 0) throw new ArithmeticException();
                return n;
            } catch (ArithmeticException error) {
                if (n % 2 == 0) throw error;
                return error.getStackTrace()[0].getLineNumber();
            } finally {
                total++;
            }
        }

        static Object unfinished(int n) {
            if (n == 0) return "";
            IntUnaryOperator twice = value -> value * 2;
            return new StringBuilder(n % 2 == 0 ? "even" : "odd").append(twice.applyAsInt(n)).toString();
        }

        static void nothing() {}

        @Override
        public int compareTo(Shapes other) {
            return 1;
        }
    }

    static long total;

    static long tiny(long n) {
        return n * 31 + 1;
    }

    static long shapes() {
        Shapes shapes = new Shapes();
        Comparable<Shapes> bridged = shapes;
        total = 0;
        for (int n = 0; n < 100; n++) {
            total += Shapes.switches(n, "a") + shapes.locks(Traced.class, n) + shapes.byDefault(n);
            total += (long) Shapes.loopFirst(n, 0, 0.5f, new int[1][]) + Shapes.unfinished(n).hashCode();
            total += bridged.compareTo(shapes);
            Shapes.nothing();
            try {
                total += Shapes.throwing(n);
            } catch (ArithmeticException expected) {
                total += 1000;
            }
        }
        return total;
    }

    public static void main(String[] words) throws Exception {
        if (words[0].equals("shapes")) {
            System.out.println("total=" + shapes());
            return;
        }
        System.out.println("ready");
        long calls = 0;
        long start = System.nanoTime();
        for (long end = start + Long.parseLong(words[1]) * 1_000_000; System.nanoTime() < end; calls += 1000) {
            for (int i = 0; i < 1000; i++) total = tiny(total);
        }
        System.out.println("calls=" + calls + "\ncall_ns=" + (double) (System.nanoTime() - start) / calls);
    }
}
