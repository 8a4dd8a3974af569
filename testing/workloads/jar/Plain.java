package trial;

/** Knows nothing of the profiler. It waits for the end of its input, and works last in a shutdown hook. */
public final class Plain {
    private Plain() {}

    public static void main(String[] arguments) throws Exception {
        Runtime.getRuntime().addShutdownHook(new Thread(Plain::leave));
        Burn.millis(200);
        System.out.println("ran");
        System.in.read();
    }

    private static void leave() {
        Burn.millis(200);
    }
}
