import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.locks.LockSupport;

/**
 * Threads that wait in known places until the input ends:
 * java Service [busy] [deep] [future] [collect].
 */
public class Service {
    static final Object HELD = new Object();
    static volatile long sink;
    static volatile boolean isWarm;

    public static void main(String[] args) throws Exception {
        start("sleeper", Thread.State.TIMED_WAITING, Service::sleep);
        start("holder", Thread.State.WAITING, Service::hold);
        start("blocked on a monitor", Thread.State.BLOCKED, Service::hold);
        start("taker", Thread.State.WAITING, () -> new LinkedBlockingQueue<Object>().take());
        start("reflector", Thread.State.WAITING,
                () -> Service.class.getDeclaredMethod("park").invoke(null));
        Thread compiled = start("compiled", Thread.State.TIMED_WAITING, Service::warmUpAndSleep);
        while (!isWarm || compiled.getState() != Thread.State.TIMED_WAITING) Thread.sleep(1);
        for (String arg : args) {
            if (arg.equals("busy")) start("busy", Thread.State.RUNNABLE, Service::spin);
            if (arg.equals("deep")) start("deep", Thread.State.WAITING, () -> descend(5000));
            if (arg.equals("collect")) System.gc();
            if (arg.equals("future")) startFuture();
        }
        System.out.println("ready");
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) {
            if (line.equals("stall")) stall(); else System.out.println(line);
        }
    }

    /** Asks for a safepoint while a thread is in compiled code that has none for a long time. */
    static void stall() throws Exception {
        for (int i = 0; i < 20_000; i++) count(1000);
        start("stall", Thread.State.RUNNABLE, () -> count(Integer.MAX_VALUE - 100));
        while (sink <= 1000) Thread.yield();
        System.gc();
    }

    static double count(int rounds) {
        double x = 2;
        sink = rounds;
        for (int i = 0; i < rounds; i++) x = 3 / Math.sqrt(3 / Math.sqrt(3 / Math.sqrt(x)));
        return x;
    }

    static Thread start(String name, Thread.State awaited, Callable<?> work) throws Exception {
        Thread thread = new Thread(() -> {
            try {
                work.call();
            } catch (Exception e) {
                throw new IllegalStateException(e);
            }
        }, name);
        thread.setDaemon(true);
        thread.start();
        while (thread.getState() != awaited) Thread.sleep(1);
        return thread;
    }

    static Object sleep() throws InterruptedException {
        Thread.sleep(Long.MAX_VALUE / 2);
        return null;
    }

    static Object hold() throws InterruptedException {
        synchronized (HELD) {
            Object other = new Object();
            synchronized (other) {
                while (true) other.wait();
            }
        }
    }

    static Object park() {
        while (true) LockSupport.park();
    }

    static Object descend(int depth) {
        return depth == 0 ? park() : descend(depth - 1);
    }

    /** Under -Xbatch, outer is compiled with inner inlined by the time that it sleeps. */
    static Object warmUpAndSleep() throws InterruptedException {
        for (int i = 0; i < 30_000; i++) outer(i % 1000 == 0 ? 0 : -1);
        isWarm = true;
        outer(Long.MAX_VALUE / 2);
        return null;
    }

    static void outer(long time) throws InterruptedException {
        inner(time);
        sink++;
    }

    static void inner(long time) throws InterruptedException {
        if (time >= 0) Thread.sleep(time);
    }

    static Object spin() {
        while (true) work();
    }

    static void work() {
        long x = sink | 1;
        for (int i = 0; i < 10_000; i++) x ^= (x << 13) + (x >>> 7);
        sink = x;
    }

    static void startFuture() throws Exception {
        Runnable[] task = new Runnable[1];
        CompletableFuture.supplyAsync(Service::park, given -> task[0] = given).thenApply(new Reply());
        start("future", Thread.State.WAITING, () -> {
            task[0].run();
            return null;
        });
    }

    static final class Reply implements java.util.function.Function<Object, Object> {
        @Override
        public Object apply(Object value) {
            return value;
        }
    }
}
