import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;

/** Computes, allocates, and waits for a lock, for another profiler to record. */
public class Busy {
    static final Object lock = new Busy();
    static volatile Object kept;
    static volatile long sink;

    static void größe() {
        long x = sink;
        for (int i = 0; i < 1000000; i++) x = x * 31 + (x >>> 7) + i;
        sink = x;
    }

    static void allocate() {
        for (int i = 0; i < 50; i++) {
            kept = new byte[20000];
            kept = new String[5000];
        }
    }

    /** Threads that start and end together meet at the JVM's own mutexes. */
    static void contendNatively() throws Exception {
        Thread[] threads = new Thread[300];
        for (int i = 0; i < threads.length; i++) (threads[i] = new Thread(Thread::yield)).start();
        for (Thread thread : threads) thread.join();
    }

    public static void main(String[] args) throws Exception {
        ThreadMXBean clock = ManagementFactory.getThreadMXBean();
        Thread waiter = new Thread(() -> {
            synchronized (lock) {
                sink++;
            }
        }, "waiter");
        synchronized (lock) {
            waiter.start();
            long end = clock.getCurrentThreadCpuTime() + 600000000L;
            while (clock.getCurrentThreadCpuTime() < end) {
                größe();
                allocate();
            }
        }
        waiter.join();
        contendNatively();
    }
}
