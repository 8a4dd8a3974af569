import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.locks.ReentrantLock;

/**
 * Holding platform|virtual monitor|juc sleep|spin MILLISECONDS: one thread hogs a lock that two others
 * want, and the time that they waited is printed. With `deadlock` for the last two, two threads take
 * two locks in opposite orders.
 */
public class Holding {
    static final class Stock extends ReentrantLock {
        private static final long serialVersionUID = 1;
    }

    static boolean isMonitor;
    static volatile long sink;
    static final AtomicLong waited = new AtomicLong();

    static void locked(Stock stock, Threads.Body body) throws Exception {
        long start = System.nanoTime();
        if (isMonitor) {
            synchronized (stock) {
                waited.addAndGet(System.nanoTime() - start);
                body.run();
            }
            return;
        }
        stock.lock();
        try {
            waited.addAndGet(System.nanoTime() - start);
            body.run();
        } finally {
            stock.unlock();
        }
    }

    static void restock(boolean spins) throws Exception {
        for (long end = System.nanoTime() + 47_000_000; System.nanoTime() < end; ) {
            if (spins) {
                for (int i = 0; i < 10_000; i++) sink++;
            } else {
                Thread.sleep(47);
            }
        }
    }

    static void buy(Stock stock) throws Exception {
        locked(stock, () -> sink++);
    }

    static void deadlock(String kind) throws Exception {
        Stock[] stocks = {new Stock(), new Stock()};
        CountDownLatch both = new CountDownLatch(2);
        for (int side = 0; side < 2; side++) {
            Stock first = stocks[side];
            Stock second = stocks[1 - side];
            Threads.start(kind, "side-" + side, () -> locked(first, () -> {
                both.countDown();
                both.await();
                buy(second);
            }));
        }
        both.await();
        Threads.start("platform", "bystander", () -> buy(stocks[0]));
        Thread.sleep(200);
        System.out.println("ready");
        System.in.read();
    }

    public static void main(String[] words) throws Exception {
        isMonitor = words[1].equals("monitor");
        if (words[2].equals("deadlock")) {
            deadlock(words[0]);
            return;
        }
        Stock stock = new Stock();
        long end = System.nanoTime() + Long.parseLong(words[3]) * 1_000_000;
        List<Thread> threads = new ArrayList<>();
        for (String name : new String[] {"hog", "buyer-1", "buyer-2"}) {
            threads.add(Threads.start(words[0], name, () -> {
                while (System.nanoTime() < end) {
                    if (name.equals("hog")) {
                        locked(stock, () -> restock(words[2].equals("spin")));
                    } else {
                        buy(stock);
                    }
                    Thread.sleep(3);
                }
            }));
        }
        for (Thread thread : threads) thread.join();
        System.out.println("waited_ms=" + waited.get() / 1_000_000);
    }
}
