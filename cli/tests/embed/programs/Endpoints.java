import java.lang.management.ManagementFactory;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import stacktick.Label;

/** Two endpoints that take 75% and 25% of the time in one method. */
public final class Endpoints {
    private static final Label CART = Label.of("endpoint", "/cart");
    private static final Label CAFE = Label.of("endpoint", "/caf\u00e9");
    private static final com.sun.management.ThreadMXBean THREADS =
            (com.sun.management.ThreadMXBean) ManagementFactory.getThreadMXBean();
    private static volatile long sink;

    private static void spin(int steps) {
        for (int i = 0; i < steps; i++) {
            sink += i;
        }
    }

    private static void serve(Label endpoint, long milliseconds) {
        try (Label entered = endpoint.enter()) {
            long end = THREADS.getCurrentThreadCpuTime() + milliseconds * 1_000_000;
            while (THREADS.getCurrentThreadCpuTime() < end) {
                // Reading the clock often lets a busy scheduler switch between ticks.
                spin(1_000_000);
            }
        }
    }

    private static long allocatedByLabels() {
        long thread = Thread.currentThread().getId();
        long before = THREADS.getThreadAllocatedBytes(thread);
        for (int i = 0; i < 100_000; i++) {
            CART.enter().close();
        }
        return THREADS.getThreadAllocatedBytes(thread) - before;
    }

    private static void runVirtualThread() throws Exception {
        Object executor = Executors.class.getMethod("newVirtualThreadPerTaskExecutor").invoke(null);
        Runnable task = () -> {
            try (Label entered = Label.of("endpoint", "virtual").enter()) {
                for (int i = 0; i < 1000; i++) {
                    spin(20_000);
                    Thread.yield();
                }
            }
        };
        ((ExecutorService) executor).submit(task).get();
    }

    public static void main(String[] arguments) throws Exception {
        for (int request = 0; request < 3; request++) {
            serve(CART, 300);
            serve(CAFE, 100);
        }
        if (arguments.length > 0) {
            runVirtualThread();
        }
        allocatedByLabels();
        System.out.println("allocated=" + allocatedByLabels());
    }
}
