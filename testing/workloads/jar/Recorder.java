package trial;

import java.io.IOException;
import java.nio.file.Paths;
import stacktick.Label;
import stacktick.Recording;

/** Records itself, and prints what it is refused. */
public final class Recorder {
    /** It is older than the agent. */
    private static final Label EARLY = Label.of("made", "early");

    private static volatile byte[] kept;

    private Recorder() {}

    public static void main(String[] arguments) throws IOException {
        refused("interval=10");
        refused("start=no");
        refused("output=no/such/folder.tick");
        outside();
        try (Recording first = Recording.start(Paths.get("fir,st.tick"), "interval=4ms")) {
            refused("output=kept.tick");
            EARLY.enter();
            first();
            EARLY.close();
            System.out.println("file " + first.stop());
        }
        outside();
        Recording second = Recording.start("output=second.tick,event=alloc,event=cpu");
        second();
        second.stop();
        Recording.start("output=unstopped.tick");
        first();
    }

    private static void refused(String options) {
        try {
            Recording.start(options).stop();
        } catch (IOException | RuntimeException refusal) {
            System.out.println(refusal);
        }
    }

    private static void outside() {
        Burn.millis(100);
    }

    private static void first() {
        Burn.millis(300);
    }

    private static void second() {
        for (int count = 0; count < 400; count++) {
            kept = new byte[1 << 20];
        }
    }
}
