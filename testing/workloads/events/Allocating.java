import java.lang.management.ManagementFactory;
import java.util.ArrayList;
import java.util.List;

/** Allocates in known methods, and prints the VM's own count for each as `name=BYTES`. */
public class Allocating {
    /** For Leaking, which defines this class again and again. */
    static Object held;
    static final int MB = 1 << 20;
    static final List<Object> kept = new ArrayList<>(MB);
    static volatile Object sink;

    static final class Point {
        long x, y, z;
    }

    static void small() {
        for (int i = 0; i < 200 * MB / 40; i++) sink = new Point();
    }

    static void medium() {
        for (int i = 0; i < 200 * MB / 16384; i++) sink = new String[4092];
    }

    static void large() {
        for (int i = 0; i < 100; i++) sink = new byte[2 * MB];
    }

    static void leak() {
        for (int i = 0; i < 100 * MB / 1024; i++) kept.add(new long[126]);
    }

    static void cache(List<Object> cache) {
        for (int i = 0; i < 50 * MB / 1024; i++) cache.add(new int[252]);
    }

    @SuppressWarnings("deprecation")
    static void count(String name, Runnable work) {
        com.sun.management.ThreadMXBean threads =
                (com.sun.management.ThreadMXBean) ManagementFactory.getThreadMXBean();
        long id = Thread.currentThread().getId(), before = threads.getThreadAllocatedBytes(id);
        work.run();
        System.out.println(name + "=" + (threads.getThreadAllocatedBytes(id) - before));
    }

    public static void main(String[] args) throws Exception {
        count("nothing", () -> {});
        if (args.length > 1) {
            System.out.println("ready");
            System.in.read();
        }
        if (args[0].equals("live")) {
            List<Object> cache = new ArrayList<>();
            count("leak", Allocating::leak);
            cache(cache);
            System.gc();
            // Long enough for the cache to be written as live.
            Thread.sleep(300);
            cache.clear();
            System.gc();
            medium();
        } else {
            count("small", Allocating::small);
            count("medium", Allocating::medium);
            count("large", Allocating::large);
        }
    }
}
