import java.io.IOException;
import java.io.InputStream;
import java.lang.ref.SoftReference;
import java.lang.ref.WeakReference;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.locks.LockSupport;
import java.util.zip.Deflater;

/**
 * Leaking KIND [on-request]: leaks memory in one way over a hundred steps, and prints how many bytes.
 * Beside that it takes more memory which it frees again, and fills a cache.
 */
public class Leaking {
    static final int STEPS = 100;
    static final int MIB = 1 << 20;
    static final List<Object> KEPT = new ArrayList<>();
    static final Deque<Object> CACHE = new ArrayDeque<>();
    static final Map<Integer, byte[]> SESSIONS = new HashMap<>();
    static final ThreadLocal<List<byte[]>> SCRATCH = ThreadLocal.withInitial(ArrayList::new);
    static final Bus BUS = new Bus();
    static WeakReference<Object> weak;
    static SoftReference<Object> soft;
    static Class<?> plugin;
    static byte[] classFile;

    interface Named {
        String[] NAMES = {"first", "second"};
    }

    static class Base implements Named {
        static Object unused;
        Object other;
    }

    static final class Bus extends Base {
        int count;
        final List<Listener> listeners = new ArrayList<>();
    }

    static final class Listener {
        final Bus bus = BUS;
        final long[] history = new long[25_000];
    }

    static final class Loader extends ClassLoader {
        Class<?> define() {
            return defineClass(null, classFile, 0, classFile.length);
        }
    }

    static native long take(int size, boolean maps);

    static native void giveBack(long block, int size, boolean maps);

    static long leakBuffers() {
        KEPT.add(ByteBuffer.allocateDirect(MIB));
        return MIB;
    }

    /** zlib takes four tables of 64 KiB for each, and 6 KiB more. */
    static long leakDeflaters() {
        for (int i = 0; i < 4; i++) KEPT.add(new Deflater());
        return 4 * 262 * 1024;
    }

    static long leakMalloc() {
        for (int i = 0; i < 1000; i++) take(1000, false);
        return 1000 * 1000;
    }

    static long leakMappings() {
        // The first half goes again.
        giveBack(take(2 * MIB, true), MIB, true);
        return MIB;
    }

    static long leakLoaders() {
        for (int i = 0; i < 60; i++) KEPT.add(new Loader().define());
        return 0;
    }

    static int descend(int depth, CountDownLatch there) {
        if (depth > 0) return descend(depth - 1, there) + 1;
        there.countDown();
        while (!Thread.interrupted()) LockSupport.park();
        return 0;
    }

    static long leakThreads() throws InterruptedException {
        for (int i = 0; i < 3; i++) startThread();
        return 0;
    }

    static Thread startThread() throws InterruptedException {
        CountDownLatch there = new CountDownLatch(1);
        Thread thread = new Thread(() -> descend(4000, there));
        thread.setDaemon(true);
        thread.start();
        there.await();
        return thread;
    }

    static long leakObjects(int step) {
        SESSIONS.put(step, new byte[400_000]);
        BUS.listeners.add(new Listener());
        SCRATCH.get().add(new byte[100_000]);
        return 700_000;
    }

    static void useAndFree() throws InterruptedException {
        giveBack(take(2 * MIB, false), 0, false);
        giveBack(take(2 * MIB, true), 2 * MIB, true);
        new Deflater().end();
        Thread thread = startThread();
        thread.interrupt();
        thread.join();
    }

    static void fillCache() {
        CACHE.add(take(MIB / 2, false));
        if (CACHE.size() > 20) giveBack((Long) CACHE.remove(), 0, false);
    }

    static long anonymousBytes() throws IOException {
        String[] pages = Files.readAllLines(Paths.get("/proc/self/statm")).get(0).split(" ");
        return (Long.parseLong(pages[1]) - Long.parseLong(pages[2])) * 4096;
    }

    static long leak(String kind, int step) throws Exception {
        switch (kind) {
            case "buffers": return leakBuffers();
            case "deflaters": return leakDeflaters();
            case "malloc": return leakMalloc();
            case "mappings": return leakMappings();
            case "loaders": return leakLoaders();
            case "threads": return leakThreads();
            case "objects": return leakObjects(step);
            default: return (Long) Class.forName("Arenas").getMethod(kind).invoke(null);
        }
    }

    public static void main(String[] args) throws Exception {
        System.loadLibrary("leaking");
        try (InputStream in = Leaking.class.getResourceAsStream("Allocating.class")) {
            classFile = new byte[in.available()];
            if (in.read(classFile) != classFile.length) throw new IOException("cut short");
        }
        if (args.length > 1) {
            System.out.println("ready");
            System.in.read();
        }
        long before = anonymousBytes();
        long leaked = 0;
        for (int step = 0; step < STEPS; step++) {
            leaked += leak(args[0], step);
            useAndFree();
            fillCache();
            Thread.sleep(12);
            if (args[0].equals("objects") && step % 10 == 9) System.gc();
        }
        plugin = new Loader().define();
        java.lang.reflect.Field held = plugin.getDeclaredField("held");
        held.setAccessible(true);
        held.set(null, new short[MIB]);
        weak = new WeakReference<>(new int[5 * MIB]);
        soft = new SoftReference<>(new char[MIB]);
        System.out.println("leaked=" + leaked);
        System.out.println("grown=" + (anonymousBytes() - before));
        if (args.length > 1) System.in.read();
        // The main thread's locals would end with it.
        System.exit(0);
    }
}
