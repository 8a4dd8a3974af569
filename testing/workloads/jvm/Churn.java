import java.io.IOException;
import java.io.InputStream;
import java.lang.instrument.ClassDefinition;
import java.lang.instrument.Instrumentation;
import java.lang.management.ManagementFactory;
import java.nio.charset.StandardCharsets;
import java.util.function.LongUnaryOperator;

/**
 * Unloads, redefines, deoptimizes and collects all at once: java -javaagent:JAR Churn MILLISECONDS.
 * Copies of one class take turns at the same addresses. Copy A is only ever called by viaA, and
 * copy B by viaB, so a stale name shows as an impossible caller.
 */
public class Churn {
    static Instrumentation instrumentation;
    static volatile Object kept;

    public static void premain(String options, Instrumentation given) {
        instrumentation = given;
    }

    public static void main(String[] args) throws Exception {
        long deadline = ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime() + Long.parseLong(args[0]) * 1_000_000;
        byte[] template = new byte[1 << 16];
        int length = 0;
        try (InputStream in = Churn.class.getResourceAsStream("Churn$CopyX.class")) {
            for (int n; (n = in.read(template, length, template.length - length)) > 0; ) length += n;
        }
        String text = new String(template, 0, length, StandardCharsets.ISO_8859_1);
        for (int round = 0; ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime() < deadline; round++) {
            byte[] code = text.replace("CopyX", round % 2 == 0 ? "CopyA" : "CopyB").getBytes(StandardCharsets.ISO_8859_1);
            Class<?> type = new Throwaway().define(code);
            LongUnaryOperator copy = (LongUnaryOperator) type.getConstructor().newInstance();
            for (int phase = 0; phase < 3; phase++) {
                if (round % 2 == 0) viaA(copy, phase); else viaB(copy, phase);
                if (round % 7 == phase) instrumentation.redefineClasses(new ClassDefinition(type, code));
            }
            if (round % 5 == 0) System.gc();
        }
        System.out.println("unloaded=" + ManagementFactory.getClassLoadingMXBean().getUnloadedClassCount());
    }

    static void viaA(LongUnaryOperator copy, int phase) {
        for (int i = 0; i < 3000; i++) kept = new long[(int) copy.applyAsLong(phase) & 63];
    }

    static void viaB(LongUnaryOperator copy, int phase) {
        for (int i = 0; i < 3000; i++) kept = new long[(int) copy.applyAsLong(phase) & 63];
    }

    static class Throwaway extends ClassLoader {
        Class<?> define(byte[] code) throws IOException {
            return defineClass(null, code, 0, code.length);
        }
    }

    public static class CopyX implements LongUnaryOperator {
        @Override
        public long applyAsLong(long phase) {
            long sum = 0;
            for (int i = 0; i < 100; i++) sum += phase == 0 ? step(sum) : phase == 1 ? step(i) : step(-sum);
            return sum;
        }

        static long step(long x) {
            return x * 31 ^ x >>> 3;
        }
    }
}
