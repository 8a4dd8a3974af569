import java.util.ArrayList;
import java.util.List;

/**
 * Virtual threads that race to link and initialize classes, and then sleep. One of them is kept
 * waiting for an `int[]` of the program's own.
 */
public class Initializing {
    static final int[] OWN = new int[0];

    static void start() throws Exception {
        Thread.sleep(20);
        String.format("%tc %s", new java.util.Date(), java.time.ZonedDateTime.now());
        new java.text.SimpleDateFormat().format(java.util.Calendar.getInstance().getTime());
        java.util.stream.IntStream.range(0, 9).boxed().map(java.math.BigDecimal::new).sorted().count();
        Thread.sleep(600);
    }

    static void blocked() {
        synchronized (OWN) {
            OWN.hashCode();
        }
    }

    public static void main(String[] args) throws Exception {
        List<Thread> threads = new ArrayList<>();
        for (int i = 0; i < 32; i++) threads.add(Threads.start("virtual", "racer-" + i, Initializing::start));
        for (Thread thread : threads) thread.join();
        Thread waiter;
        synchronized (OWN) {
            waiter = Threads.start("virtual", "waiter", Initializing::blocked);
            Thread.sleep(400);
        }
        waiter.join();
    }
}
