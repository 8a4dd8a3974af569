// SPDX-License-Identifier: MIT OR Apache-2.0

package stacktick;

import java.io.IOException;

/** The entry point of {@code -javaagent:stacktick.jar=OPTIONS}. */
public final class JavaAgent {
    private JavaAgent() {}

    /** As under -agentpath, only a mistake in the options keeps the program from running. */
    public static void premain(String given) {
        String options = given == null ? "" : given;
        try {
            int flags = Agent.load(options);
            if ((flags & Agent.STARTS) == 0) {
                return;
            }
            // The agent writes the last samples as the process exits, after all shutdown hooks.
            Recording recording = Recording.start(options);
            if ((flags & Agent.ROTATES) != 0) {
                Runtime.getRuntime().addShutdownHook(new Thread(() -> finish(recording), "stacktick-stop"));
            }
        } catch (IllegalArgumentException mistake) {
            say("in the options of -javaagent, " + mistake.getMessage());
            // An exception would make the JVM abort, with a core dump.
            System.exit(1);
        } catch (IOException | RuntimeException failure) {
            say("-javaagent is not profiling: " + failure.getMessage());
        }
    }

    /** Only a finished file is pushed. */
    private static void finish(Recording recording) {
        try {
            recording.stop();
        } catch (IOException failure) {
            say(failure.getMessage());
        }
    }

    private static void say(String text) {
        System.err.println("stacktick: " + text);
    }
}
