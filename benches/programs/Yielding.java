/** Prints the least time that a virtual thread takes to yield and go on. */
public final class Yielding {
    private static final int YIELDS = 300_000;

    public static void main(String[] args) throws InterruptedException {
        long least = Long.MAX_VALUE;
        for (int round = 0; round < 8; round++) {
            long start = System.nanoTime();
            Thread.startVirtualThread(Yielding::keepYielding).join();
            least = Math.min(least, System.nanoTime() - start);
        }
        System.out.println(least / (double) YIELDS);
    }

    private static void keepYielding() {
        for (int left = YIELDS; left > 0; left--) {
            Thread.yield();
        }
    }
}
