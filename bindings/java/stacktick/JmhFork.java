// SPDX-License-Identifier: MIT OR Apache-2.0

package stacktick;

import java.io.IOException;
import java.lang.reflect.Method;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.util.HashSet;
import java.util.Set;
import org.openjdk.jmh.annotations.Benchmark;
import org.openjdk.jmh.annotations.Setup;
import org.openjdk.jmh.annotations.TearDown;
import org.openjdk.jmh.infra.BenchmarkParams;

/** Records one fork's measurement iterations, and has the agent add them to the benchmark's file. */
final class JmhFork {
    /** A file's name may have 255 bytes. */
    private static final int LONGEST_NAME = 230;

    /** JMH tells a profiler nothing when a benchmark throws, and under -f 0 the next runs in this JVM. */
    private static Recording latest;

    private final BenchmarkParams benchmark;
    private final JmhOptions options;
    private final boolean isFirst;
    private final Recording recording;
    private final StringBuilder times = new StringBuilder();
    private int iterations;

    JmhFork(BenchmarkParams benchmark, JmhOptions options, boolean isFirst) throws IOException {
        this.benchmark = benchmark;
        this.options = options;
        this.isFirst = isFirst;
        if (latest != null) {
            Files.deleteIfExists(latest.stop());
        }
        recording = Recording.start(options.dir.resolve(".fork-" + System.nanoTime()), options.forAgent);
        recording.file().toFile().deleteOnExit();
        latest = recording;
    }

    void beginIteration() {
        times.append(System.currentTimeMillis()).append(' ');
    }

    /** Returns how many have ended. */
    int endIteration() {
        times.append(System.currentTimeMillis()).append(' ');
        return ++iterations;
    }

    JmhHottest finish() throws IOException {
        try {
            Path own = recording.stop();
            Path merged = options.dir.resolve(name() + ".tick");
            if (isFirst && Files.exists(merged)) {
                Files.move(merged, options.dir.resolve(name() + ".tick.old"), StandardCopyOption.REPLACE_EXISTING);
            }
            String fork = own + "\0" + merged + "\0" + times + "\0" + String.join(" ", fixtures());
            return JmhHottest.parse(Agent.decode(Agent.mergeFork(Agent.encode(fork))), merged, options.top);
        } finally {
            Files.deleteIfExists(recording.file());
        }
    }

    /** Such as {@code shop.Carts.total-avgt-size=10}. A name that had to be changed ends in a hash. */
    private String name() {
        StringBuilder whole = new StringBuilder(benchmark.getBenchmark());
        whole.append('-').append(benchmark.getMode().shortLabel());
        for (String key : benchmark.getParamsKeys()) {
            whole.append('-').append(key).append('=').append(benchmark.getParam(key));
        }
        String name = whole.toString().replaceAll("[^A-Za-z0-9._=+-]", "_");
        name = name.substring(0, Math.min(name.length(), LONGEST_NAME));
        return name.contentEquals(whole) ? name : String.format("%s-%08x", name, whole.toString().hashCode());
    }

    /** The set-up and tear-down methods of the benchmark's class, and of the states that it takes. */
    private Set<String> fixtures() {
        Set<String> fixtures = new HashSet<>();
        // JMH writes a nested class's name with dots.
        for (String name = benchmark.getBenchmark().replaceFirst("\\.[^.]*$", ""); ; ) {
            try {
                ClassLoader loader = Thread.currentThread().getContextClassLoader();
                addFixtures(Class.forName(name, false, loader), new HashSet<>(), fixtures);
                return fixtures;
            } catch (ClassNotFoundException perhapsNested) {
                if (!name.contains(".")) {
                    return fixtures;
                }
                name = name.replaceFirst("\\.([^.]*)$", "\\$$1");
            }
        }
    }

    private static void addFixtures(Class<?> state, Set<Class<?>> seen, Set<String> fixtures) {
        if (state == null || !seen.add(state)) {
            return;
        }
        addFixtures(state.getSuperclass(), seen, fixtures);
        for (Method method : state.getDeclaredMethods()) {
            boolean isFixture = method.isAnnotationPresent(Setup.class) || method.isAnnotationPresent(TearDown.class);
            if (isFixture) {
                fixtures.add(state.getName() + "." + method.getName());
            }
            if (isFixture || method.isAnnotationPresent(Benchmark.class)) {
                for (Class<?> other : method.getParameterTypes()) {
                    addFixtures(other, seen, fixtures);
                }
            }
        }
    }
}
