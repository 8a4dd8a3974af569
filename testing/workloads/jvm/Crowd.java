import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.locks.LockSupport;

/**
 * Crowd THREADS MILLISECONDS [churn]: parks virtual threads, three quarters in an executor and the rest
 * on their own, and prints "ready". Then it waits, or makes garbage. With no time it waits for input.
 */
public class Crowd {
    static volatile Object garbage;

    static void stay(CountDownLatch parked) {
        parked.countDown();
        while (true) LockSupport.park();
    }

    static void pooled(CountDownLatch parked) {
        stay(parked);
    }

    static void alone(CountDownLatch parked) {
        stay(parked);
    }

    public static void main(String[] words) throws Exception {
        int count = Integer.parseInt(words[0]);
        CountDownLatch parked = new CountDownLatch(count);
        ExecutorService executor = Executors.newVirtualThreadPerTaskExecutor();
        for (int i = 0; i < count; i++) {
            if (i % 4 == 0) {
                Thread.ofVirtual().name("alone-" + i).start(() -> alone(parked));
            } else {
                executor.execute(() -> pooled(parked));
            }
        }
        parked.await();
        Thread.sleep(100);
        System.out.println("ready");
        long time = Long.parseLong(words[1]);
        for (long end = System.nanoTime() + time * 1_000_000; System.nanoTime() < end; Thread.sleep(1)) {
            if (words.length == 2) Thread.sleep(time);
            for (int i = 0; i < 100; i++) garbage = new byte[10_000];
        }
        if (time == 0) System.in.read();
        executor.hashCode();
    }
}
