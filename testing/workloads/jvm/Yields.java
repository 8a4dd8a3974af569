/** Virtual threads that do nothing but yield, from a shallow stack and from a deep one. */
public class Yields {
    static int descend(int depth) {
        if (depth == 0) {
            Thread.yield();
            return 0;
        }
        return descend(depth - 1) + 1;
    }

    public static void main(String[] arguments) throws InterruptedException {
        long millis = Long.parseLong(arguments[0]);
        for (int depth : new int[] {0, 300}) {
            long end = System.nanoTime() + millis * 1_000_000;
            Thread.startVirtualThread(() -> {
                while (System.nanoTime() < end) {
                    descend(depth);
                }
            }).join();
        }
    }
}
