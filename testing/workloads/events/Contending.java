import java.util.concurrent.CountDownLatch;
import java.util.concurrent.CyclicBarrier;
import java.util.concurrent.Executors;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.ThreadFactory;
import java.util.concurrent.locks.LockSupport;
import java.util.concurrent.locks.ReentrantLock;

/** Waits for locks in known methods, and prints how long as `name=NANOSECONDS`. */
public class Contending {
    static final class Account {}

    static final Account account = new Account();
    static final ReentrantLock lock = new ReentrantLock();
    static ThreadFactory factory = Executors.defaultThreadFactory();

    interface Work {
        void run() throws Exception;
    }

    static Thread start(Work work) {
        Thread thread = factory.newThread(() -> {
            try {
                work.run();
            } catch (Exception e) {
                throw new IllegalStateException(e);
            }
        });
        thread.setDaemon(true);
        thread.start();
        return thread;
    }

    static long forMonitor() {
        long start = System.nanoTime();
        synchronized (account) {
            return System.nanoTime() - start;
        }
    }

    static long forLock() {
        long start = System.nanoTime();
        lock.lock();
        long waited = System.nanoTime() - start;
        lock.unlock();
        return waited;
    }

    /** Holds a lock from before another thread asks for it until a while after it has blocked. */
    static void contend(boolean isMonitor, int times, long millis) throws Exception {
        long[] total = {0};
        for (int i = 0; i < times; i++) {
            Thread waiter;
            synchronized (account) {
                lock.lock();
                waiter = start(() -> total[0] += isMonitor ? forMonitor() : forLock());
                awaitBlocked(waiter);
                Thread.sleep(millis);
                lock.unlock();
            }
            waiter.join();
        }
        System.out.println((isMonitor ? "forMonitor=" : "forLock=") + total[0]);
    }

    static void awaitBlocked(Thread thread) {
        while (thread.getState() == Thread.State.RUNNABLE) LockSupport.parkNanos(100_000);
    }

    static void deadlock() throws Exception {
        CyclicBarrier both = new CyclicBarrier(3);
        start(() -> {
            synchronized (account) {
                both.await();
                forLock();
            }
        });
        start(() -> {
            lock.lock();
            both.await();
            forMonitor();
        });
        both.await();
    }

    public static void main(String[] args) throws Exception {
        start(() -> new LinkedBlockingQueue<String>().take());
        start(() -> new CountDownLatch(1).await());
        if (args[0].equals("virtual")) {
            Object builder = Thread.class.getMethod("ofVirtual").invoke(null);
            Class<?> type = Class.forName("java.lang.Thread$Builder");
            factory = (ThreadFactory) type.getMethod("factory").invoke(builder);
            contend(true, 10, 50);
        } else if (args[0].equals("deadlock")) {
            deadlock();
            Thread.sleep(1000);
            if (args.length == 1) new ProcessBuilder("sh", "-c", "kill -9 $PPID").start().waitFor();
            System.out.println("ready");
            System.in.read();
        } else {
            for (boolean isMonitor : new boolean[] {true, false}) {
                contend(isMonitor, 10, 20);
                contend(isMonitor, 1, 300);
            }
        }
    }
}
