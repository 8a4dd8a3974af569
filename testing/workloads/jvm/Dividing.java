import java.lang.management.ManagementFactory;

/** Spends its time on one division. Argument: milliseconds. */
public class Dividing {
    /** The compilers fold these into the code, though only the running program knows them. */
    static final long WIDE_KEY = Long.getLong("wide", 0);
    static final int NARROW_KEY = Integer.getInteger("narrow", 0);
    static int[] divisors = {3, 5, 7, 11};
    static long sink;
    static int rounds = 10_000;
    static int mask = 3;

    static int look(int i) {
        return divisors[i & mask];
    }

    /** The tests know the numbers of these lines. */
    static void churn() {
        int x = (int) sink;
        for (int i = 0; i < rounds; i++) {
            x = x / look(i) ^ NARROW_KEY;
        }
        sink = x ^ WIDE_KEY;
    }

    /** Compiled, and on the stack, but hardly ever running itself. */
    static void relay() {
        churn();
    }

    static final String PASSWORD = System.getProperty("password", "");
    static char[] guess = new char[16];
    static int[] table = new int[128];

    /** C2 unrolls it, and folds each character into an operand and into an address. */
    static void compare() {
        int difference = 0;
        for (int i = 0; i < PASSWORD.length(); i++) {
            difference |= PASSWORD.charAt(i) ^ guess[i];
            difference += table[PASSWORD.charAt(i)];
        }
        sink = difference;
    }

    static long cpu() {
        return ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime();
    }

    public static void main(String[] arguments) {
        for (long end = cpu() + Long.parseLong(arguments[0]) * 1_000_000; cpu() < end; ) {
            for (int i = 0; i < 100; i++) {
                if (PASSWORD.isEmpty()) {
                    relay();
                } else {
                    for (int j = 0; j < 1000; j++) {
                        compare();
                    }
                }
            }
        }
    }
}
