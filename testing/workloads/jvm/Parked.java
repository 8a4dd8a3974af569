import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.locks.LockSupport;

/** Virtual threads that work, and park, below 40 frames: java Parked REPEATS ROUNDS GARBAGE. */
public class Parked {
    static int repeats;
    static int rounds;
    static int garbage;
    static volatile Object kept;
    static long sink;

    public static void main(String[] args) throws Exception {
        repeats = Integer.parseInt(args[0]);
        rounds = Integer.parseInt(args[1]);
        garbage = Integer.parseInt(args[2]);
        List<Thread> threads = new ArrayList<>();
        threads.add(Thread.ofVirtual().name("left").start(Parked::left));
        threads.add(Thread.ofVirtual().start(Parked::right));
        for (Thread thread : threads) thread.join();
    }

    static void left() {
        for (int i = 0; i < repeats; i++) outer(40);
    }

    static void right() {
        for (int i = 0; i < repeats; i++) outer(40);
    }

    static void outer(int depth) {
        if (depth > 1) {
            outer(depth - 1);
            return;
        }
        for (int i = 0; i < 20; i++) {
            if (i % 2 == 0) LockSupport.parkNanos(10_000); else Thread.yield();
            work();
        }
    }

    static void work() {
        long x = sink | 1;
        for (int i = 0; i < rounds; i++) x ^= (x << 13) + (x >>> 7);
        for (int i = 0; i < garbage; i++) kept = new byte[1000];
        sink = x;
    }
}
