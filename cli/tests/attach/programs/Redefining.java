import java.io.BufferedReader;
import java.io.InputStreamReader;

/** Runs Churn and 20 busy threads until the input ends: java -javaagent:JAR Redefining. */
public class Redefining {
    static volatile long sink;

    public static void main(String[] args) throws Exception {
        for (int i = 0; i <= 20; i++) {
            Thread thread = new Thread(i == 0 ? Redefining::churn : Redefining::work);
            thread.setDaemon(true);
            thread.start();
        }
        System.out.println("ready");
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) System.out.println(line);
    }

    static void churn() {
        try {
            Churn.main(new String[] {"1000000000"});
        } catch (Exception e) {
            e.printStackTrace();
            System.exit(1);
        }
    }

    static void work() {
        while (true) {
            for (int i = 0; i < 100_000; i++) sink += i;
            synchronized (Redefining.class) {
                sink += new byte[10_000].length;
            }
            java.util.concurrent.locks.LockSupport.parkNanos(20_000_000);
        }
    }
}
