import java.util.LinkedList;
import java.util.List;

/** Two long collections, and stops that a loop is late for. That takes -XX:+UseSerialGC. */
public class Pausing {
    static volatile long sink;

    static long counted(int rounds) {
        long sum = 0;
        for (int i = 0; i < rounds; i++) sum += (sum ^ i) * 31;
        return sum;
    }

    public static void main(String[] words) throws Exception {
        List<int[]> kept = new LinkedList<>();
        for (int i = 0; i < 1_000_000; i++) kept.add(new int[1]);
        for (int i = 0; i < 20_000; i++) sink = counted(1000);
        for (int i = 0; i < 2; i++) {
            Thread.sleep(150);
            System.gc();
        }
        Thread hog = Threads.start("platform", "hog", () -> {
            for (int i = 0; i < 4; i++) sink = counted(200_000_000);
        });
        while (hog.isAlive()) {
            Thread.sleep(50);
            Thread.getAllStackTraces();
        }
        sink = kept.size();
    }
}
