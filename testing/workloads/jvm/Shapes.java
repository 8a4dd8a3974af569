import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.lang.management.ManagementFactory;
import java.util.concurrent.Callable;
import java.util.stream.IntStream;

/** Stacks of known shape, for Java 8 and later: java Shapes CASE MILLISECONDS [LIBRARY]. */
public class Shapes {
    static long budgetNs;
    static long sink;

    public static void main(String[] args) throws Throwable {
        budgetNs = Long.parseLong(args[1]) * 1_000_000;
        switch (args[0]) {
            case "inlined": inlined(); break;
            case "held": held(); break;
            // Deep enough even where the JIT inlines the recursion.
            case "deep": descend(16_000); break;
            case "jni": System.load(args[2]); jni(); break;
            case "faults": System.load(args[2]); handleFaults(); overflow(); inlined(); break;
            default: throw new IllegalArgumentException(args[0]);
        }
    }

    static long cpuNs() {
        return ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime();
    }

    static void inlined() {
        for (int i = 0; i < 20_000; i++) sink += countedLoop(10);
        for (long end = cpuNs() + budgetNs; cpuNs() < end; ) sink += countedLoop(1_000_000);
    }

    // The loop has no safepoint, so a profiler that waits for one blames the caller.
    static long countedLoop(int rounds) {
        long x = sink | 1;
        for (int i = 0; i < rounds; i++) x = scramble(x);
        return x;
    }

    static long scramble(long x) {
        return ((x * x ^ x >>> 7) * x ^ x >>> 11) * x * x | 1; // hot line
    }

    static int descend(int depth) {
        if (depth > 0) return descend(depth - 1) + 1;
        inlined();
        return 0;
    }

    /** Reaches hold() by every kind of call, often enough to be compiled, and then stays there. */
    static void held() throws Exception {
        Thread thread = new Thread(() -> {
            try {
                for (int round = 300; round >= 0; round--) reflectively(round == 0);
            } catch (Throwable e) {
                throw new AssertionError(e);
            }
        }, "a thread with a rather long name \u00e9\u4e16");
        thread.start();
        thread.join();
    }

    static void reflectively(boolean stay) throws Throwable {
        Shapes.class.getDeclaredMethod("byHandle", boolean.class).invoke(null, stay);
    }

    static void byHandle(boolean stay) throws Throwable {
        MethodType type = MethodType.methodType(void.class, boolean.class);
        MethodHandles.lookup().findStatic(Shapes.class, "locked", type).invokeExact(stay);
    }

    static synchronized void locked(boolean stay) throws Exception {
        Callable<Integer> task = () -> IntStream.range(0, 1).map(i -> hold(stay)).sum();
        task.call();
    }

    static int hold(boolean stay) {
        if (!stay) return 0;
        for (StackTraceElement frame : new Throwable().getStackTrace()) {
            String line = frame.isNativeMethod() ? "Native Method" : frame.getFileName() + ":" + frame.getLineNumber();
            System.out.println("frame=" + frame.getClassName() + "." + frame.getMethodName() + " (" + line + ")");
        }
        for (long end = cpuNs() + budgetNs; cpuNs() < end; ) sink += countedLoop(100_000);
        return 1;
    }

    static void jni() {
        for (long end = cpuNs() + budgetNs; cpuNs() < end; ) sink += down(100_000);
    }

    static native void handleFaults();

    // The JVM notices the overflow by a fault.
    static void overflow() {
        try {
            overflow();
        } catch (StackOverflowError expected) {
            sink++;
        }
    }

    static native long down(int rounds);

    static long up(int rounds) {
        return countedLoop(rounds / 2) + leaf(rounds);
    }

    static native long leaf(int rounds);
}
