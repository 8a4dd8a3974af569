import java.util.concurrent.locks.ReentrantLock;

/** Computes, sleeps, allocates and waits for each kind of lock, in a method for each. */
public class FourEvents {
    static final Object MONITOR = new Object();
    static final ReentrantLock LOCK = new ReentrantLock();
    static volatile Object sink;
    static volatile long sum;

    static void compute() {
        while (sum < 60_000_000) sum++;
    }

    static void sleep() throws InterruptedException {
        Thread.sleep(400);
    }

    static void allocate() {
        for (int i = 0; i < 200_000; i++) sink = new byte[1024];
    }

    static void enter() {
        synchronized (MONITOR) {
            sum++;
        }
    }

    static void acquire() {
        LOCK.lock();
        LOCK.unlock();
    }

    public static void main(String[] arguments) throws InterruptedException {
        compute();
        allocate();
        Thread[] waiters = {new Thread(FourEvents::enter), new Thread(FourEvents::acquire, "a name of over 15 bytes")};
        LOCK.lock();
        synchronized (MONITOR) {
            for (Thread waiter : waiters) waiter.start();
            sleep();
        }
        LOCK.unlock();
        for (Thread waiter : waiters) waiter.join();
    }
}
