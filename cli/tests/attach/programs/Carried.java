/** A virtual thread that resumes below 40 frames, and then keeps its carrier busy. */
public class Carried {
    static volatile boolean hasResumed;

    public static void main(String[] args) throws Exception {
        Thread.ofVirtual().name("rider").start(() -> descend(40));
        while (!hasResumed) Thread.sleep(1);
        System.out.println("ready");
        System.in.read();
    }

    static void descend(int depth) {
        if (depth > 1) {
            descend(depth - 1);
            return;
        }
        java.util.concurrent.locks.LockSupport.parkNanos(1_000_000);
        while (true) hasResumed = true;
    }
}
