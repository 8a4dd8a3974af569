// SPDX-License-Identifier: MIT OR Apache-2.0

package stacktick;

import java.io.IOException;
import java.net.URI;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.util.Objects;

/**
 * A recording of all of this JVM's threads, for {@code stacktick report} and {@code stacktick view}.
 * A process makes one at a time.
 *
 * <pre>{@code
 * Recording recording = Recording.start("output=import.tick,event=cpu,event=alloc");
 * try {
 *     runImport();
 * } finally {
 *     recording.stop();
 * }
 * }</pre>
 *
 * <p>One that is never stopped lasts until the JVM ends, and can be read all the same.
 */
public final class Recording implements AutoCloseable {
    private final Path file;
    /** 0 once it is stopped. */
    private long handle;

    private Recording(long handle) {
        this.handle = handle;
        this.file = pathOf(Agent.output(handle));
    }

    /** A URI carries any bytes, while a string would have to fit the locale's character set. */
    private static Path pathOf(byte[] absolute) {
        StringBuilder uri = new StringBuilder("file://");
        for (byte each : absolute) {
            uri.append(each == '/' ? "/" : "%" + Integer.toHexString(0x100 | each & 0xff).substring(1));
        }
        return Paths.get(URI.create(uri.toString()));
    }

    /**
     * Loads the agent without recording. Call it early: code that is compiled from then on has exact
     * lines, and {@code stacktick record --pid} sees labels.
     *
     * @throws IllegalStateException if the agent cannot be loaded
     * @throws UnsupportedOperationException if this is not Linux on x86-64 or AArch64
     */
    public static void prepare() {
        Agent.load("");
    }

    /**
     * Starts sampling, with the agent's options, such as {@code output=app.tick,interval=5ms}.
     *
     * @throws IOException if the output cannot be written
     * @throws IllegalArgumentException if an option is wrong
     * @throws IllegalStateException if the process is already being recorded, or the agent cannot be loaded
     * @throws UnsupportedOperationException if this is not Linux on x86-64 or AArch64
     */
    public static Recording start(String options) throws IOException {
        if ((Agent.load(Objects.requireNonNull(options, "options")) & Agent.STARTS) == 0) {
            throw new IllegalArgumentException("start=no would record nothing; call Recording.prepare() for that");
        }
        // Otherwise two could both move an earlier file aside, before one of them is refused.
        synchronized (Agent.LOCK) {
            return new Recording(Agent.start(Agent.encode(options)));
        }
    }

    /** As {@link #start(String)}, into {@code file}. The options may be empty. */
    public static Recording start(Path file, String options) throws IOException {
        // A space keeps a comma at the end of the options from pairing with ours.
        String output = " ,output=" + file.toAbsolutePath().toString().replace(",", ",,");
        return start(Objects.requireNonNull(options, "options") + output);
    }

    /** Its absolute path. The name has a number in it if another run was using the one that was asked for. */
    public Path file() {
        return file;
    }

    /**
     * Stops sampling, and returns the finished file. A second call does nothing more.
     *
     * @throws IOException if sampling stopped early, as on a full disk
     */
    public synchronized Path stop() throws IOException {
        long stopped = handle;
        handle = 0;
        if (stopped != 0) {
            Agent.stop(stopped);
        }
        return file;
    }

    /** As {@link #stop}. */
    @Override
    public void close() throws IOException {
        stop();
    }
}
