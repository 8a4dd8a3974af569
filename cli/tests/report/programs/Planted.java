import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.nio.channels.Selector;
import java.util.HashMap;
import java.util.Map;
import java.util.Timer;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.ThreadFactory;

/** Planted PORT: a culprit for each event, among the idle threads of a server. PORT answers slowly. */
public final class Planted {
    private static final long END = System.nanoTime() + 3_000_000_000L;
    static final Timer TIMER = new Timer("timer", true);
    private static volatile Object sink;

    private static long score() {
        long hash = 1;
        for (int i = 0; i < 5_000_000; i++) {
            hash = hash * 6364136223846793005L + (hash >>> 29) + i;
        }
        return hash;
    }

    private static int fetchStock(Socket downstream) throws IOException {
        downstream.getOutputStream().write(1);
        return downstream.getInputStream().read();
    }

    private static synchronized long post() throws InterruptedException {
        Thread.sleep(20);
        return 1;
    }

    private static Object render() {
        Map<Integer, byte[]> pages = new HashMap<>();
        for (int i = 0; i < 200; i++) {
            pages.put(i, new byte[8192]);
        }
        return pages;
    }

    private static void repeat(String name, boolean isDaemon, Callable<Object> work) {
        Thread thread = new Thread(() -> {
            try {
                while (System.nanoTime() < END) {
                    sink = work.call();
                }
            } catch (Exception e) {
                throw new IllegalStateException(e);
            }
        }, name);
        thread.setDaemon(isDaemon);
        thread.start();
    }

    public static void main(String[] args) throws Exception {
        InetAddress loopback = InetAddress.getLoopbackAddress();
        repeat("acceptor", true, new ServerSocket(0, 1, loopback)::accept);
        repeat("poller", true, Selector.open()::select);
        ThreadFactory factory = Executors.defaultThreadFactory();
        ExecutorService pool = Executors.newFixedThreadPool(10, task -> {
            Thread thread = factory.newThread(task);
            thread.setDaemon(true);
            return thread;
        });
        for (int i = 0; i < 10; i++) {
            pool.execute(() -> sink = null);
        }
        for (int i = 0; i < 2; i++) {
            Socket downstream = new Socket(loopback, Integer.parseInt(args[0]));
            repeat("consumer-" + i, false, () -> fetchStock(downstream));
            repeat("cashier-" + i, false, Planted::post);
        }
        repeat("pricing", false, () -> {
            for (int i = 0; i < 5; i++) {
                sink = score();
            }
            return render();
        });
    }
}
