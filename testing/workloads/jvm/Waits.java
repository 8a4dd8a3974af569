import java.nio.channels.Selector;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.locks.LockSupport;

/** Waits POOL_SIZE [LIBRARY]: waits in several ways beside an idle pool, and prints NAME=MILLISECONDS. */
public final class Waits {
    private static final int ROUNDS = 5;
    private static final long[] NANOS = new long[4];
    private static long sink;

    private static void sleeps() throws InterruptedException {
        Thread.sleep(200);
    }

    private static void parks() {
        LockSupport.parkNanos(150_000_000L);
    }

    private static void selects(Selector selector) throws Exception {
        selector.select(100);
    }

    private static void computes() {
        for (long end = System.nanoTime() + 100_000_000L; System.nanoTime() < end; ) {
            for (int i = 0; i < 100_000; i++) {
                sink = sink * 31 + i;
            }
        }
    }

    @SuppressWarnings("restricted")
    public static void main(String[] args) throws Exception {
        int size = Integer.parseInt(args[0]);
        if (args.length > 1) {
            System.load(args[1]);
        }
        ExecutorService pool = Executors.newFixedThreadPool(size);
        for (int i = 0; i < size; i++) {
            pool.execute(() -> sink++);
        }
        try (Selector selector = Selector.open()) {
            for (int step = 0; step < ROUNDS * NANOS.length; step++) {
                long start = System.nanoTime();
                switch (step % NANOS.length) {
                    case 0: sleeps(); break;
                    case 1: parks(); break;
                    case 2: selects(selector); break;
                    default: computes();
                }
                NANOS[step % NANOS.length] += System.nanoTime() - start;
            }
        }
        String[] names = {"sleeps", "parks", "selects", "computes"};
        for (int i = 0; i < names.length; i++) {
            System.out.println(names[i] + "=" + NANOS[i] / 1_000_000);
        }
        System.exit(0);
    }
}
