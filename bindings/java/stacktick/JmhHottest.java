// SPDX-License-Identifier: MIT OR Apache-2.0

package stacktick;

import java.nio.file.Path;
import java.util.Collection;
import java.util.Collections;
import java.util.LinkedHashSet;
import java.util.Locale;
import java.util.Map;
import java.util.TreeMap;
import org.openjdk.jmh.results.AggregationPolicy;
import org.openjdk.jmh.results.Aggregator;
import org.openjdk.jmh.results.Result;
import org.openjdk.jmh.results.ResultRole;

/** A benchmark's hottest methods, which JMH adds up over the forks and prints with its results. */
final class JmhHottest extends Result<JmhHottest> {
    private static final long serialVersionUID = 1;

    private final String event;
    private final boolean isBytes;
    private final String file;
    private final int top;
    /** In nanoseconds or bytes. */
    private final TreeMap<String, Long> weights = new TreeMap<>();

    private final LinkedHashSet<String> warnings = new LinkedHashSet<>();

    private JmhHottest(String event, boolean isBytes, String file, int top) {
        super(ResultRole.SECONDARY, "stacktick", of(Double.NaN), "---", AggregationPolicy.AVG);
        this.event = event;
        this.isBytes = isBytes;
        this.file = file;
        this.top = top;
    }

    /** The text is the agent's: the event, its unit, and then a line for each method and warning. */
    static JmhHottest parse(String text, Path file, int top) {
        String[] lines = text.split("\n");
        JmhHottest hottest = new JmhHottest(lines[0], lines[1].equals("B"), file.toString(), top);
        for (int at = 2; at < lines.length; at++) {
            if (lines[at].startsWith("!")) {
                hottest.warnings.add(lines[at].substring(1));
            } else {
                String[] row = lines[at].split(" ", 2);
                hottest.weights.put(row[1], Long.valueOf(row[0]));
            }
        }
        return hottest;
    }

    private JmhHottest sum(Collection<JmhHottest> forks) {
        JmhHottest sum = new JmhHottest(event, isBytes, file, top);
        for (JmhHottest fork : forks) {
            fork.weights.forEach((method, weight) -> sum.weights.merge(method, weight, Long::sum));
            sum.warnings.addAll(fork.warnings);
        }
        return sum;
    }

    @Override
    protected Aggregator<JmhHottest> getThreadAggregator() {
        return this::sum;
    }

    @Override
    protected Aggregator<JmhHottest> getIterationAggregator() {
        return this::sum;
    }

    @Override
    public String toString() {
        return file;
    }

    @Override
    public String extendedInfo() {
        double total = weights.values().stream().mapToLong(Long::longValue).sum();
        StringBuilder text = new StringBuilder();
        if (weights.isEmpty()) {
            text.append("  No samples of ").append(event).append("; measure for longer, or choose another event\n");
        } else {
            text.append("  Hottest methods by ").append(event).append(", of ").append(amount(total)).append(":\n");
        }
        weights.entrySet().stream()
                .sorted(Collections.reverseOrder(Map.Entry.comparingByValue()))
                .limit(top)
                .forEach(row -> text.append(line(row.getKey(), row.getValue(), total)));
        warnings.forEach(warning -> text.append("  Warning: ").append(warning).append('\n'));
        return text.append("  Next: stacktick report ").append(file).append('\n').toString();
    }

    private String line(String method, long weight, double total) {
        return String.format(Locale.ROOT, "  %5.1f%%  %10s  %s\n", 100 * weight / total, amount(weight), method);
    }

    private String amount(double weight) {
        return String.format(Locale.ROOT, isBytes ? "%,.1f MB" : "%,.0f ms", weight / 1e6);
    }
}
