import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.util.function.LongUnaryOperator;

/**
 * Runs a program's two parts, inlined in one loop, on the thread "measured". In between it times
 * each part alone, and at the end prints the CPU nanoseconds for a step of each of the three loops.
 *
 * <p>The property "program" names a class in {@link Programs}. The argument is in milliseconds.
 */
public class Split {
    /** Each part needs the other's result, so that the CPU cannot overlap them and their times add up. */
    interface Program {
        long first(long x);

        long second(long x);
    }

    /** A constant, so the JIT needs no check to inline its methods. */
    static final Program PROGRAM = load(System.getProperty("program"));
    static final ThreadMXBean THREADS = ManagementFactory.getThreadMXBean();
    static final int TURNS = 10;
    static int steps = 16;
    static long state = 0x2545F4914F6CDD1DL;

    static Program load(String name) {
        try {
            return (Program) Class.forName("Programs$" + name).getDeclaredConstructor().newInstance();
        } catch (ReflectiveOperationException error) {
            throw new IllegalArgumentException(name, error);
        }
    }

    static long loopOfBoth(long x) {
        for (int i = 0; i < steps; i++) {
            x = PROGRAM.second(PROGRAM.first(x));
        }
        return x;
    }

    static long loopOfFirst(long x) {
        for (int i = 0; i < steps; i++) {
            x = PROGRAM.first(x);
        }
        return x;
    }

    static long loopOfSecond(long x) {
        for (int i = 0; i < steps; i++) {
            x = PROGRAM.second(x);
        }
        return x;
    }

    static final class Timed {
        final LongUnaryOperator loop;
        long nanos;
        long done;

        Timed(LongUnaryOperator loop) {
            this.loop = loop;
        }

        void call() {
            state = loop.applyAsLong(state) * 0x9E3779B97F4A7C15L + 1;
        }

        /** Until C2 has compiled the loop, and not just replaced it on the stack. */
        void warmUp() {
            for (int i = 0; i < 20_000; i++) {
                call();
            }
        }

        void run(long millis) {
            long start = THREADS.getCurrentThreadCpuTime();
            long now = start;
            for (int calls = 1; now - start < millis * 1_000_000; ) {
                long before = now;
                for (int i = 0; i < calls; i++) {
                    call();
                }
                done += (long) calls * steps;
                now = THREADS.getCurrentThreadCpuTime();
                // The clock is a system call, which must stay a small part.
                calls *= now - before < 1_000_000 ? 2 : 1;
            }
            nanos += now - start;
        }

        double perStep() {
            return (double) nanos / done;
        }
    }

    public static void main(String[] arguments) throws InterruptedException {
        long turn = Long.parseLong(arguments[0]) / TURNS;
        Timed both = new Timed(Split::loopOfBoth);
        Timed first = new Timed(Split::loopOfFirst);
        Timed second = new Timed(Split::loopOfSecond);
        for (Timed timed : new Timed[] {both, first, second}) {
            timed.warmUp();
        }
        steps = 2000;
        for (int i = 0; i < TURNS; i++) {
            first.run(turn / 6);
            second.run(turn / 6);
            Thread measured = new Thread(() -> both.run(turn), "measured");
            measured.start();
            measured.join();
        }
        System.out.printf("first=%s second=%s both=%s%n", first.perStep(), second.perStep(), both.perStep());
    }
}
