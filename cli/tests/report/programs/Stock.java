/** Three threads wait six times each for a monitor that another holds for 200 ms, as it allocates. */
public class Stock {
    static final Object LOCK = new Stock();
    static volatile Object kept;

    public static void main(String[] args) throws Exception {
        Runnable waiter = () -> {
            synchronized (LOCK) {
                kept = null;
            }
        };
        for (int round = 0; round < 6; round++) {
            Thread[] waiters = new Thread[3];
            synchronized (LOCK) {
                for (int i = 0; i < waiters.length; i++) {
                    waiters[i] = new Thread(waiter, "waiter");
                    waiters[i].start();
                    while (waiters[i].getState() != Thread.State.BLOCKED) Thread.sleep(1);
                }
                for (int i = 0; i < 200; i++) kept = new long[10000];
                Thread.sleep(200);
            }
            for (Thread thread : waiters) thread.join();
        }
    }
}
