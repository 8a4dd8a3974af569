import static java.util.concurrent.CompletableFuture.allOf;
import static java.util.concurrent.CompletableFuture.runAsync;
import static java.util.concurrent.CompletableFuture.supplyAsync;

import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.function.Function;

/**
 * Tasks with dependent stages. Each task's method says which stages wait for it.
 *
 * <p>Arguments: "all", "shares" or "buried", milliseconds of CPU time, rounds in a task, and
 * whether to make garbage.
 */
public class Futures {
    /** Tasks start only once their dependents are in place. */
    static final List<Runnable> HELD = new ArrayList<>();
    static final Object[] KEPT = new Object[4096];
    static ExecutorService pool;
    static boolean makesGarbage;
    static int rounds;
    static int sink;

    static int work() {
        int x = sink;
        for (int i = 0; i < rounds; i++) {
            x = x * 31 + (x >>> 7) + i;
            if (makesGarbage && i % 16 == 0) {
                KEPT[x & 4095] = new int[60];
            }
        }
        return sink = x;
    }

    static Integer shared() { return work(); }
    static Integer supplied() { return work(); }
    static void ran() { work(); }
    static Integer applied(Object value) { return work(); }
    static Integer handled(Object value, Throwable failure) { return work(); }
    static Integer composed() { return work(); }
    static Integer combined() { return work(); }
    static Integer gathered() { return work(); }
    static Integer alone() { return work(); }
    static Integer crowded() { return work(); }
    static Integer deep() { return work(); }
    static Integer circular() { return work(); }

    /** Outlasts collections far above its future, whose old place other futures soon take. */
    static Integer buried(int depth) {
        if (depth > 0) {
            return buried(depth - 1) + 1;
        }
        for (int i = 0; i < rounds; i++) {
            CompletableFuture<Integer> other = new CompletableFuture<>();
            other.thenApply(Futures::decoy);
            KEPT[i & 63] = other;
        }
        return 0;
    }

    static int decoy(int value) { return value; }
    static int heavy(int value) { return value; }
    static int light(int value) { return value; }
    static int parse(int value) { return value; }
    static int merge(int left, int right) { return left + right; }
    static void reply(Object value) {}
    static void finish() {}

    static class Render implements Function<Integer, Integer> {
        @Override
        public Integer apply(Integer value) { return value; }
    }

    static void shares(List<CompletableFuture<?>> ends) {
        for (int i = 0; i < 4; i++) {
            CompletableFuture<Integer> task = supplyAsync(Futures::shared, HELD::add);
            ends.add(task.thenApply(i < 3 ? Futures::heavy : Futures::light));
        }
    }

    static void constructs(List<CompletableFuture<?>> ends) {
        ends.add(supplyAsync(Futures::supplied, HELD::add)
            .thenApply(Futures::parse)
            .thenApply(new Render())
            .thenAccept(value -> reply(value)));
        ends.add(runAsync(Futures::ran, HELD::add).thenRun(Futures::finish));
        ends.add(runAsync(Futures::finish, HELD::add)
            .thenApplyAsync(Futures::applied, pool)
            .thenApply(Futures::parse)
            .handle(Futures::handled)
            .thenAccept(Futures::reply));
        CompletableFuture<Integer> inner = supplyAsync(Futures::composed, HELD::add);
        ends.add(CompletableFuture.completedFuture(0)
            .thenCompose(value -> inner)
            .thenAccept(Futures::reply));
        ends.add(supplyAsync(Futures::combined, HELD::add)
            .thenCombine(supplyAsync(Futures::combined, HELD::add), Futures::merge)
            .thenAccept(Futures::reply));
        ends.add(allOf(
                supplyAsync(Futures::gathered, HELD::add), supplyAsync(Futures::gathered, HELD::add))
            .thenRun(Futures::finish));
        supplyAsync(Futures::alone, HELD::add);

        CompletableFuture<Integer> crowded = supplyAsync(Futures::crowded, HELD::add);
        ends.add(crowded.thenApply(Futures::parse));
        ends.add(crowded.thenAccept(Futures::reply));

        CompletableFuture<Integer> deep = supplyAsync(Futures::deep, HELD::add);
        for (int i = 0; i < 300; i++) {
            deep = deep.thenApply(Futures::parse);
        }
        ends.add(deep);

        // It waits for itself, and so never completes.
        List<CompletableFuture<Integer>> last = new ArrayList<>();
        CompletableFuture<Integer> gate = new CompletableFuture<>();
        CompletableFuture<Integer> circle = gate.thenCompose(value -> last.get(0));
        last.add(circle.thenCombine(supplyAsync(Futures::circular, HELD::add), Futures::merge));
        gate.complete(0);
    }

    static void repeat(String thread, String mode, long millis) throws Exception {
        pool = Executors.newSingleThreadExecutor(task -> new Thread(task, thread));
        ThreadMXBean threads = ManagementFactory.getThreadMXBean();
        long worker = pool.submit(() -> Thread.currentThread().getId()).get();
        while (threads.getThreadCpuTime(worker) < millis * 1_000_000) {
            List<CompletableFuture<?>> ends = new ArrayList<>();
            if (mode.equals("all")) {
                shares(ends);
                constructs(ends);
            } else if (mode.equals("shares")) {
                for (int i = 0; i < 50; i++) {
                    shares(ends);
                }
            } else {
                pool.submit(() -> ends.add(
                    supplyAsync(() -> buried(20), HELD::add).thenApply(Futures::parse))).get();
            }
            pool.submit(() -> HELD.forEach(Runnable::run)).get();
            HELD.clear();
            ends.forEach(CompletableFuture::join);
        }
        pool.shutdown();
    }

    public static void main(String[] arguments) throws Exception {
        rounds = Integer.parseInt(arguments[2]);
        makesGarbage = Boolean.parseBoolean(arguments[3]);
        repeat("early", arguments[0], 400);
        System.out.println("warm");
        repeat("late", arguments[0], Long.parseLong(arguments[1]));
    }
}
