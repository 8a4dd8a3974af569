import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.locks.ReentrantLock;

/** Waits and memory that ordinary probes miss: java Unseen.java virtual|direct. */
public class Unseen {
    static final ReentrantLock LOCK = new ReentrantLock();
    static final List<Object> KEPT = new ArrayList<>();

    public static void main(String[] args) throws Exception {
        if (args[0].equals("direct")) {
            for (int i = 0; i < 200; i++) KEPT.add(ByteBuffer.allocateDirect(1 << 20));
            return;
        }
        List<Thread> threads = new ArrayList<>();
        for (int i = 0; i < 4; i++) threads.add(Thread.startVirtualThread(Unseen::takeTurns));
        for (Thread thread : threads) thread.join();
    }

    static void takeTurns() {
        for (int i = 0; i < 3; i++) {
            LOCK.lock();
            try {
                Thread.sleep(20);
            } catch (InterruptedException e) {
                throw new IllegalStateException(e);
            } finally {
                LOCK.unlock();
            }
        }
    }
}
