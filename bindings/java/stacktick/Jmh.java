// SPDX-License-Identifier: MIT OR Apache-2.0

package stacktick;

import java.io.File;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.ArrayList;
import java.util.Collection;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.openjdk.jmh.infra.BenchmarkParams;
import org.openjdk.jmh.infra.IterationParams;
import org.openjdk.jmh.profile.ExternalProfiler;
import org.openjdk.jmh.profile.InternalProfiler;
import org.openjdk.jmh.profile.ProfilerException;
import org.openjdk.jmh.results.BenchmarkResult;
import org.openjdk.jmh.results.IterationResult;
import org.openjdk.jmh.results.Result;
import org.openjdk.jmh.runner.IterationType;

/**
 * A profiler for JMH: {@code -prof stacktick.Jmh:dir=DIR}. It writes one recording for each benchmark.
 *
 * <p>JMH makes one instance in its own JVM, which numbers the forks, and one in each fork, which records.
 */
public final class Jmh implements InternalProfiler, ExternalProfiler {
    /** From 0, and below that for a warm-up fork. */
    private static final String FORK_PROPERTY = "stacktick.jmh.fork";

    private final JmhOptions options;
    private final Map<String, Integer> finishedForks = new HashMap<>();
    private JmhFork fork;

    /** It loads the agent, so that a bad option is refused before any benchmark runs. */
    public Jmh(String line) throws ProfilerException {
        try {
            options = new JmhOptions(line);
            Agent.load(options.forAgent);
        } catch (RuntimeException failure) {
            throw new ProfilerException("stacktick: " + failure.getMessage());
        }
    }

    @Override
    public String getDescription() {
        return "stacktick: a recording of each benchmark, and its hottest methods";
    }

    @Override
    public void beforeIteration(BenchmarkParams benchmark, IterationParams iteration) {
        int number = Integer.getInteger(FORK_PROPERTY, 0);
        if (iteration.getType() != IterationType.MEASUREMENT || number < 0) {
            return;
        }
        try {
            if (fork == null) {
                fork = new JmhFork(benchmark, options, number == 0);
            }
            fork.beginIteration();
        } catch (IOException failure) {
            throw new UncheckedIOException("stacktick: " + failure.getMessage(), failure);
        }
    }

    @Override
    public Collection<? extends Result<?>> afterIteration(
            BenchmarkParams benchmark, IterationParams iteration, IterationResult result) {
        if (fork == null || fork.endIteration() < iteration.getCount()) {
            return Collections.emptyList();
        }
        try {
            return Collections.singletonList(fork.finish());
        } catch (IOException failure) {
            throw new UncheckedIOException("stacktick: " + failure.getMessage(), failure);
        } finally {
            fork = null;
        }
    }

    @Override
    public Collection<String> addJVMOptions(BenchmarkParams benchmark) {
        int number = finishedForks.getOrDefault(benchmark.id(), 0) - benchmark.getWarmupForks();
        List<String> flags = new ArrayList<>();
        flags.add("-D" + FORK_PROPERTY + "=" + number);
        // Exact lines and inlined methods, in code that is compiled before the agent is loaded too.
        flags.add("-XX:+UnlockDiagnosticVMOptions");
        flags.add("-XX:+DebugNonSafepoints");
        if (benchmark.getJdkVersion().matches("(2[4-9]|[3-9][0-9])\\b.*")) {
            flags.add("--enable-native-access=ALL-UNNAMED");
        }
        return flags;
    }

    @Override
    public Collection<? extends Result<?>> afterTrial(BenchmarkResult result, long pid, File out, File err) {
        finishedForks.merge(result.getParams().id(), 1, Integer::sum);
        return Collections.emptyList();
    }

    @Override
    public void beforeTrial(BenchmarkParams benchmark) {}

    @Override
    public Collection<String> addJVMInvokeOptions(BenchmarkParams benchmark) {
        return Collections.emptyList();
    }

    @Override
    public boolean allowPrintOut() {
        return true;
    }

    @Override
    public boolean allowPrintErr() {
        return true;
    }
}
