import java.nio.file.Paths;
import java.util.ArrayDeque;
import jdk.jfr.consumer.RecordedEvent;
import jdk.jfr.consumer.RecordedFrame;
import jdk.jfr.consumer.RecordingFile;

/** Prints what the JDK's own parser finds in a JFR file: "TYPE\tSTACK AMOUNT" for each event. */
public class Totals {
    public static void main(String[] args) throws Exception {
        StringBuilder out = new StringBuilder();
        for (RecordedEvent event : RecordingFile.readAllEvents(Paths.get(args[0]))) {
            if (event.getStackTrace() == null || event.getStackTrace().getFrames().isEmpty()) continue;
            ArrayDeque<String> names = new ArrayDeque<>();
            for (RecordedFrame frame : event.getStackTrace().getFrames()) {
                names.addFirst(frame.getMethod().getType().getName() + "." + frame.getMethod().getName());
            }
            if (event.getStackTrace().isTruncated()) names.addFirst("[truncated]");
            out.append(event.getEventType().getName()).append('\t').append(String.join(";", names));
            out.append(' ').append(amount(event)).append('\n');
        }
        System.out.write(out.toString().getBytes("UTF-8"));
        System.out.flush();
    }

    static long amount(RecordedEvent event) {
        for (String field : new String[] {"weight", "tlabSize", "allocationSize"}) {
            if (event.hasField(field)) return event.getLong(field);
        }
        // A CPU-time sample whose timer overran stands for several intervals of 10 ms.
        if (event.hasField("samplingPeriod")) return Math.round(event.getDuration("samplingPeriod").toNanos() / 1e7);
        return event.hasField("monitorClass") ? event.getDuration().toNanos() : 1;
    }
}
