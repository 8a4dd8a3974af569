import java.io.InputStream;
import java.lang.management.ManagementFactory;
import java.util.function.LongUnaryOperator;

/** Loads copies of one class, and calls them in turn: java Classes COUNT MILLISECONDS. */
public class Classes {
    public static void main(String[] args) throws Exception {
        if (args.length == 0) return;
        byte[] code;
        try (InputStream in = Classes.class.getResourceAsStream("Classes$Copy.class")) {
            code = in.readAllBytes();
        }
        LongUnaryOperator[] copies = new LongUnaryOperator[Integer.parseInt(args[0])];
        for (int i = 0; i < copies.length; i++) {
            copies[i] = (LongUnaryOperator) new Loader().define(code).getConstructor().newInstance();
        }
        long x = 1, end = cpuNs() + Long.parseLong(args[1]) * 1_000_000;
        while (cpuNs() < end) {
            for (LongUnaryOperator copy : copies) x = copy.applyAsLong(x);
        }
    }

    static long cpuNs() {
        return ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime();
    }

    static class Loader extends ClassLoader {
        Class<?> define(byte[] code) {
            return defineClass(null, code, 0, code.length);
        }
    }

    public static class Copy implements LongUnaryOperator {
        @Override
        public long applyAsLong(long x) {
            for (int i = 0; i < 500; i++) x = x * 31 ^ x >>> 3;
            return x;
        }
    }
}
