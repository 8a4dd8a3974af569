// SPDX-License-Identifier: MIT OR Apache-2.0

package stacktick;

import java.io.IOException;
import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Paths;

/**
 * Tags what a thread is doing, for the stacktick profiler. Depend on stacktick.jar, or copy this
 * file into your project and keep its package. It needs Java 8 or later.
 *
 * <pre>{@code
 * static final Label CART = Label.of("endpoint", "/cart");
 *
 * try (Label entered = CART.enter()) {
 *     handle(request);
 * }
 * }</pre>
 *
 * <p>From {@link #enter} to {@link #close} is a span, whose length is recorded. A virtual thread's
 * labels follow it from carrier to carrier. Without the agent, it does nothing.
 */
public final class Label implements AutoCloseable {
    private static final MethodHandle IS_VIRTUAL = findIsVirtual();
    private static final Label NOTHING = new Label(new byte[0], 0);

    private static volatile boolean hasAgent;

    static {
        findAgent();
    }

    private final byte[] text;
    private final int keySize;

    private Label(byte[] text, int keySize) {
        this.text = text;
        this.keySize = keySize;
    }

    /** A label, which any threads may share. A null or empty value hides an outer one. */
    public static Label of(String key, String value) {
        if (key == null) {
            return NOTHING;
        }
        byte[] text = (value == null ? key : key.concat(value)).getBytes(StandardCharsets.UTF_8);
        return new Label(text, key.getBytes(StandardCharsets.UTF_8).length);
    }

    /** Labels this thread's samples until {@link #close}. It does not allocate. */
    public Label enter() {
        if (!hasAgent) {
            return this;
        }
        long thread = virtualThread();
        if (thread == 0) {
            push(text, keySize, text.length);
        } else {
            pushVirtual(thread, text, keySize, text.length);
        }
        return this;
    }

    /** Takes off the label that this thread entered last. */
    @Override
    public void close() {
        if (!hasAgent) {
            return;
        }
        long thread = virtualThread();
        if (thread == 0) {
            pop();
        } else {
            popVirtual(thread);
        }
    }

    /** The current thread's id, or 0 for a platform thread. */
    @SuppressWarnings("deprecation")
    private static long virtualThread() {
        try {
            Thread current = Thread.currentThread();
            return IS_VIRTUAL != null && (boolean) IS_VIRTUAL.invokeExact(current) ? current.getId() : 0;
        } catch (Error error) {
            throw error;
        } catch (Throwable impossible) {
            throw new AssertionError(impossible);
        }
    }

    private static MethodHandle findIsVirtual() {
        try {
            MethodType type = MethodType.methodType(boolean.class);
            return MethodHandles.publicLookup().findVirtual(Thread.class, "isVirtual", type);
        } catch (ReflectiveOperationException olderJava) {
            return null;
        }
    }

    /** An agent that stacktick.jar loads later calls this again. */
    private static void findAgent() {
        // A literal is one object for all class loaders.
        synchronized ("stacktick agent") {
            try {
                if (!hasAgent && (isLinked() || link())) {
                    hasAgent = true;
                }
            } catch (IOException | ReflectiveOperationException | RuntimeException | LinkageError unavailable) {
                // Labels then do nothing.
            }
        }
    }

    /** The JVM finds native methods in an -agentpath library, but not in a preloaded one. */
    @SuppressWarnings("restricted")
    private static boolean link() throws IOException, ReflectiveOperationException {
        try {
            Class.forName("stacktick.Linker", true, null).getMethod("link", Class.class).invoke(null, Label.class);
        } catch (ClassNotFoundException firstLoader) {
            String agent = mappedAgent();
            if (agent == null) {
                return false;
            }
            System.load(agent);
            share();
        }
        return isLinked();
    }

    private static boolean isLinked() {
        try {
            // No thread has this id, so nothing comes off.
            popVirtual(0);
            return true;
        } catch (UnsatisfiedLinkError unlinked) {
            return false;
        }
    }

    private static String mappedAgent() throws IOException {
        byte[] maps = Files.readAllBytes(Paths.get("/proc/self/maps"));
        for (String line : new String(maps, StandardCharsets.UTF_8).split("\n")) {
            if (line.startsWith("/libstacktick", line.lastIndexOf('/'))) {
                return line.substring(line.indexOf('/'));
            }
        }
        return null;
    }

    /** Defines stacktick.Linker, as System.load gives a library to only one class loader. */
    private static native void share();

    private static native void push(byte[] text, int keySize, int size);

    private static native void pop();

    private static native void pushVirtual(long thread, byte[] text, int keySize, int size);

    private static native void popVirtual(long thread);
}
