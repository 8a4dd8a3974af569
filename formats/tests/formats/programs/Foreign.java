import java.nio.file.Paths;
import jdk.jfr.Event;
import jdk.jfr.Name;
import jdk.jfr.Recording;

/** Has the JDK write events under the names that other recorders use, in a file for each argument. */
public class Foreign {
    @Name("com.oracle.jdk.ExecutionSample")
    static class OfJdk9 extends Event {}

    @Name("datadog.ExecutionSample")
    static class OfDatadog extends Event {
        long weight = 2;
    }

    @Name("shop.Order")
    static class Order extends Event {}

    static void nine() {
        new OfJdk9().commit();
    }

    static void datadog() {
        new OfDatadog().commit();
    }

    public static void main(String[] args) throws Exception {
        for (String kinds : args) {
            try (Recording recording = new Recording()) {
                recording.start();
                for (int i = 0; i < 3; i++) {
                    if (kinds.contains("nine")) nine();
                    if (kinds.contains("datadog")) datadog();
                    new Order().commit();
                }
                recording.dump(Paths.get(kinds));
            }
        }
    }
}
