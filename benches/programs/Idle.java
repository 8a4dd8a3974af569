import java.util.concurrent.locks.LockSupport;

/** Idle THREADS MILLISECONDS: keeps that many threads parked for so long. */
public final class Idle {
    public static void main(String[] args) throws InterruptedException {
        for (int left = Integer.parseInt(args[0]); left > 0; left--) {
            Thread thread = new Thread(LockSupport::park);
            thread.setDaemon(true);
            thread.start();
        }
        Thread.sleep(Long.parseLong(args[1]));
    }
}
