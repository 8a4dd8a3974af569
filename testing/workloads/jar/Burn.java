package trial;

import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;

/** Work whose CPU time does not depend on how busy the machine is. */
public final class Burn {
    private static final ThreadMXBean THREADS = ManagementFactory.getThreadMXBean();
    private static volatile long sink;

    private Burn() {}

    public static void millis(long millis) {
        long end = THREADS.getCurrentThreadCpuTime() + millis * 1_000_000;
        while (THREADS.getCurrentThreadCpuTime() < end) {
            // On a busy machine, a thread that keeps reading its clock is switched out between ticks.
            steps(5_000_000);
        }
    }

    /** For a virtual thread, which has no CPU clock. */
    public static void steps(long count) {
        long state = sink | 1;
        for (long step = 0; step < count; step++) {
            state ^= state << 13;
            state ^= state >>> 7;
        }
        sink = state;
    }
}
