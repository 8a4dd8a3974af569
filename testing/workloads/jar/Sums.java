package trial;

import java.util.concurrent.TimeUnit;
import org.openjdk.jmh.annotations.Benchmark;
import org.openjdk.jmh.annotations.Fork;
import org.openjdk.jmh.annotations.Level;
import org.openjdk.jmh.annotations.Measurement;
import org.openjdk.jmh.annotations.Param;
import org.openjdk.jmh.annotations.Scope;
import org.openjdk.jmh.annotations.Setup;
import org.openjdk.jmh.annotations.State;
import org.openjdk.jmh.annotations.TearDown;
import org.openjdk.jmh.annotations.Warmup;
import org.openjdk.jmh.infra.IterationParams;
import org.openjdk.jmh.runner.IterationType;

/** Benchmarks that work hard in each part that JMH does not measure. */
@State(Scope.Benchmark)
@Warmup(iterations = 1, time = 100, timeUnit = TimeUnit.MILLISECONDS)
@Measurement(iterations = 2, time = 250, timeUnit = TimeUnit.MILLISECONDS)
public class Sums {
    private boolean isWarm;

    @Setup(Level.Iteration)
    public void prepare(IterationParams iteration) {
        isWarm = iteration.getType() == IterationType.MEASUREMENT;
        Burn.millis(60);
    }

    @TearDown
    public void dispose() {
        Burn.millis(60);
    }

    @Benchmark
    @Fork(value = 2, warmups = 1)
    public void add(Input input) {
        if (isWarm) {
            Burn.millis(20);
        } else {
            cold();
        }
    }

    @Benchmark
    @Fork(1)
    public byte[] allocate(Size size) {
        return new byte[size.text.length() << 10];
    }

    private static void cold() {
        Burn.millis(20);
    }

    @State(Scope.Thread)
    public static class Input {
        @Setup(Level.Invocation)
        public void refill() {
            Burn.millis(20);
        }
    }

    @State(Scope.Thread)
    public static class Size {
        @Param({"small", "../a b"})
        public String text;
    }
}
