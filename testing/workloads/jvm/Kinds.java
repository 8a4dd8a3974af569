import java.nio.file.Files;
import java.nio.file.Paths;

/**
 * Runs for ever in one known stack, which has a frame of each kind. It prints its thread's path in
 * /proc once the compilers are done. The argument says what the innermost frame does.
 */
public class Kinds {
    static final int COMPUTE = 0, COPY = 1, SLEEP = 2, YIELD = 3;
    static final byte[] FROM = new byte[1 << 20], TO = new byte[1 << 20];
    static volatile long sink;

    static void leaf(int work, int size) throws Exception {
        if (work == COPY) {
            System.arraycopy(FROM, 0, TO, 0, size);
        } else if (work == SLEEP) {
            Thread.sleep(size >> 16);
        } else {
            if (work == YIELD) Thread.yield();
            for (int i = 0; i < size; i++) sink += i;
        }
    }

    static void inlined(int work, int size) throws Exception {
        leaf(work, size);
    }

    static void compiled(int work, int size) throws Exception {
        inlined(work, size);
        sink++;
    }

    static void interpreted(int work) {
        try {
            for (int i = 0; i < 30_000; i++) compiled(work, 8);
            System.out.println(Files.readSymbolicLink(Paths.get("/proc/thread-self")));
            while (true) compiled(work, 1 << 20);
        } catch (Exception error) {
            throw new IllegalStateException(error);
        }
    }

    public static void main(String[] arguments) throws Exception {
        int work = Integer.parseInt(arguments[0]);
        if (work != YIELD) interpreted(work);
        Runnable task = () -> interpreted(work);
        ((Thread) Thread.class.getMethod("startVirtualThread", Runnable.class).invoke(null, task)).join();
    }
}
