import java.io.InputStream;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.function.IntUnaryOperator;

/** Generating SECONDS: threads that come and go define new classes, run them under a lock, and drop them. */
public class Generating {
    static final Deque<Object> RECENT = new ArrayDeque<>();
    static String template;
    static int count;

    static final class Loader extends ClassLoader {
        Class<?> define(byte[] bytes) {
            return defineClass(null, bytes, 0, bytes.length);
        }
    }

    static synchronized void generate() throws ReflectiveOperationException {
        String named = template.replace("Generated00000000", String.format("Generated%08d", ++count));
        Class<?> generated = new Loader().define(named.getBytes(StandardCharsets.ISO_8859_1));
        var constructor = generated.getDeclaredConstructor();
        constructor.setAccessible(true);
        int size = ((IntUnaryOperator) constructor.newInstance()).applyAsInt(count);
        RECENT.add(new Object[] {generated, new byte[size], ByteBuffer.allocateDirect(size / 8)});
        if (RECENT.size() > 500) RECENT.remove();
    }

    static void work() {
        try {
            for (int i = 0; i < 50; i++) {
                generate();
                Thread.sleep(10);
            }
        } catch (ReflectiveOperationException | InterruptedException e) {
            throw new IllegalStateException(e);
        }
    }

    public static void main(String[] args) throws Exception {
        try (InputStream in = Generating.class.getResourceAsStream("Generated00000000.class")) {
            template = new String(in.readAllBytes(), StandardCharsets.ISO_8859_1);
        }
        for (long end = System.nanoTime() + Long.parseLong(args[0]) * 1_000_000_000; System.nanoTime() < end; ) {
            Thread[] threads = {Thread.ofPlatform().start(Generating::work), Thread.startVirtualThread(Generating::work), Thread.startVirtualThread(Generating::work)};
            for (Thread thread : threads) thread.join();
        }
        System.out.println("classes=" + count);
    }
}

class Generated00000000 implements IntUnaryOperator {
    @Override
    public int applyAsInt(int seed) {
        long[] numbers = new long[20_000];
        for (int i = 1; i < numbers.length; i++) numbers[i] = numbers[i - 1] * 31 + seed;
        return 60_000 + (int) (numbers[numbers.length - 1] & 1023);
    }
}
