package trial;

import java.io.File;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import stacktick.Label;
import stacktick.Recording;

/** Uses the jar from three class loaders at once. The arguments are their class path. */
public final class Loaders {
    private Loaders() {}

    public static void main(String[] arguments) throws Exception {
        URL[] path = {new File(arguments[0]).toURI().toURL(), new File(arguments[1]).toURI().toURL()};
        List<Class<?>> guests = new ArrayList<>();
        for (int count = 0; count < 3; count++) {
            guests.add(new URLClassLoader(path, null).loadClass("trial.Loaders$Guest"));
        }
        inAll(guests, "prepare");
        Object recording = guests.get(1).getMethod("start").invoke(null);
        inAll(guests, "work");
        if (recording != null) {
            ((AutoCloseable) recording).close();
        }
        System.out.println("agents=" + Files.readAllLines(Paths.get("/proc/self/maps")).stream()
                .filter(line -> line.contains("/libstacktick") && line.contains(" r-xp "))
                .count());
    }

    private static void inAll(List<Class<?>> guests, String method) throws Exception {
        List<Callable<Object>> calls = new ArrayList<>();
        for (Class<?> guest : guests) {
            calls.add(() -> guest.getMethod(method, int.class).invoke(null, guests.indexOf(guest)));
        }
        ExecutorService pool = Executors.newCachedThreadPool();
        try {
            for (Future<Object> call : pool.invokeAll(calls)) {
                call.get();
            }
        } finally {
            pool.shutdown();
        }
    }

    /** Each loader has its own. */
    public static final class Guest {
        private static Label label;

        private Guest() {}

        /** The last has only labels. */
        public static void prepare(int number) {
            label = Label.of("loader", "" + number);
            if (number < 2) {
                Recording.prepare();
            }
        }

        public static Object start() throws Exception {
            try {
                return Recording.start("interval=4ms");
            } catch (IllegalStateException refusal) {
                System.out.println(refusal.getMessage());
                return null;
            }
        }

        public static void work(int number) {
            label.enter();
            Burn.millis(200);
            label.close();
        }
    }
}
