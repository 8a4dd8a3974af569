import java.lang.reflect.Method;

/** Starts platform or virtual threads, from code that Java 8 can compile. */
final class Threads {
    interface Body {
        void run() throws Exception;
    }

    private Threads() {}

    /** `kind` is platform or virtual. */
    static Thread start(String kind, String name, Body body) throws Exception {
        Runnable task = () -> {
            try {
                body.run();
            } catch (Exception error) {
                throw new IllegalStateException(error);
            }
        };
        Thread thread;
        if (kind.equals("virtual")) {
            Object builder = Thread.class.getMethod("ofVirtual").invoke(null);
            Method unstarted = Class.forName("java.lang.Thread$Builder").getMethod("unstarted", Runnable.class);
            thread = (Thread) unstarted.invoke(builder, task);
        } else {
            thread = new Thread(task);
        }
        thread.setName(name);
        thread.setDaemon(true);
        thread.start();
        return thread;
    }
}
