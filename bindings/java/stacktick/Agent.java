// SPDX-License-Identifier: MIT OR Apache-2.0

package stacktick;

import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;

/** The process's one agent. This finds it or loads it, and has its native methods. */
final class Agent {
    /** A literal is one object for all class loaders. Label, which stands alone, has it too. */
    static final Object LOCK = "stacktick agent";

    /** What {@link #load} tells of the options. */
    static final int STARTS = 1;

    static final int ROTATES = 2;

    private static boolean hasLinkedLabels;

    private Agent() {}

    /** Leaves the agent running, and idle unless it was recording. */
    static int load(String options) {
        // The agent learns the JVM's layout from the calling thread, which must not be a virtual one.
        CompletableFuture<Integer> flags = CompletableFuture.supplyAsync(() -> loadHere(options), work -> {
            Thread thread = new Thread(work, "stacktick-load");
            thread.setDaemon(true);
            thread.start();
        });
        try {
            return flags.join();
        } catch (CompletionException failure) {
            if (failure.getCause() instanceof RuntimeException) {
                throw (RuntimeException) failure.getCause().fillInStackTrace();
            }
            throw new IllegalStateException("cannot load stacktick's agent: " + failure.getCause(), failure.getCause());
        }
    }

    private static int loadHere(String options) {
        int flags;
        synchronized (LOCK) {
            if (!isLinked()) {
                link();
            }
            flags = attach(encode(options));
            if (hasLinkedLabels) {
                return flags;
            }
            hasLinkedLabels = true;
        }
        // Outside the lock, for which a Label's initializer may be waiting.
        linkLabels();
        return flags;
    }

    /** The JVM itself finds the methods of an agent that came by -agentpath or was attached. */
    private static boolean isLinked() {
        try {
            probe();
            return true;
        } catch (UnsatisfiedLinkError unlinked) {
            return false;
        }
    }

    private static void link() {
        try {
            Class.forName("stacktick.Linker", true, null).getMethod("link", Class.class).invoke(null, Agent.class);
        } catch (ClassNotFoundException firstLoader) {
            loadLibrary();
        } catch (ReflectiveOperationException failure) {
            throw new IllegalStateException("cannot reach stacktick's agent: " + failure, failure);
        }
    }

    /** Two agents would fight over the signals, so the jar's own is only for a process without one. */
    @SuppressWarnings("restricted")
    private static void loadLibrary() {
        String resource = BundledAgent.forThisMachine();
        String mapped = mappedAgent();
        if (mapped == null) {
            BundledAgent.load(resource);
            share();
            return;
        }
        try {
            System.load(mapped);
            share();
        } catch (UnsatisfiedLinkError failure) {
            throw new IllegalStateException(
                    "cannot use the agent that this process has, " + mapped + "; take it and the jar from one version"
                            + " of stacktick, and replace any older copy of Label.java",
                    failure);
        }
    }

    private static String mappedAgent() {
        try {
            for (String line : decode(Files.readAllBytes(Paths.get("/proc/self/maps"))).split("\n")) {
                if (line.startsWith("/libstacktick", line.lastIndexOf('/'))) {
                    return line.substring(line.indexOf('/'));
                }
            }
            return null;
        } catch (IOException failure) {
            throw new IllegalStateException("stacktick cannot read /proc/self/maps; mount /proc", failure);
        }
    }

    static byte[] encode(String text) {
        return text.getBytes(StandardCharsets.UTF_8);
    }

    static String decode(byte[] text) {
        return new String(text, StandardCharsets.UTF_8);
    }

    // agent/src/jar describes these.

    private static native void probe();

    private static native void share();

    private static native void linkLabels();

    private static native int attach(byte[] options);

    static native long start(byte[] options) throws IOException;

    static native byte[] output(long handle);

    static native void stop(long handle) throws IOException;

    static native byte[] mergeFork(byte[] fork) throws IOException;
}
