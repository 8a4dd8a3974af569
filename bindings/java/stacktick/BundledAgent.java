// SPDX-License-Identifier: MIT OR Apache-2.0

package stacktick;

import java.io.FileOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.nio.file.Files;
import java.nio.file.InvalidPathException;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.LinkedHashSet;
import java.util.List;

/** Loads the jar's own agent, from a file that no other user can reach and that is deleted at once. */
final class BundledAgent {
    private static final String FILE = "libstacktick.so";
    private static final String FOLDER_PROPERTY = "stacktick.tmpdir";
    private static final int WRITABLE_BY_OTHERS = 0022;
    private static final int STICKY = 01000;

    private BundledAgent() {}

    /** The name of the resource. */
    static String forThisMachine() {
        String system = System.getProperty("os.name");
        String cpu = System.getProperty("os.arch").replace("amd64", "x86_64");
        if (!system.equals("Linux") || !cpu.equals("x86_64") && !cpu.equals("aarch64")) {
            throw new UnsupportedOperationException(
                    "stacktick runs on Linux, on x86-64 or AArch64, and this is " + system + " on " + cpu);
        }
        return "linux/" + cpu + "/" + FILE;
    }

    static void load(String resource) {
        if (BundledAgent.class.getResource(resource) == null) {
            throw new IllegalStateException("the jar lacks stacktick/" + resource + "; use the one that ./dist builds");
        }
        String chosen = System.getProperty(FOLDER_PROPERTY);
        List<String> parents = chosen != null
                ? Arrays.asList(chosen)
                : Arrays.asList(System.getProperty("java.io.tmpdir"), "/tmp", "/var/tmp", "/dev/shm");
        List<String> refusals = new ArrayList<>();
        for (String parent : new LinkedHashSet<>(parents)) {
            try {
                loadIn(Paths.get(parent).toRealPath(), resource, chosen != null);
                return;
            } catch (IOException | InvalidPathException | UnsatisfiedLinkError failure) {
                refusals.add(parent + " (" + failure + ")");
            }
        }
        throw new IllegalStateException("stacktick's agent cannot be loaded from " + String.join(", ", refusals)
                + "; set -D" + FOLDER_PROPERTY + " to a folder of your own that is not mounted noexec");
    }

    @SuppressWarnings("restricted")
    private static void loadIn(Path parent, String resource, boolean isTrusted) throws IOException {
        // It has a random name, and is open to its owner alone.
        Path folder = Files.createTempDirectory(parent, "stacktick-");
        Path library = folder.resolve(FILE);
        try {
            if (!isTrusted) {
                checkAncestors(folder);
            }
            try (InputStream in = BundledAgent.class.getResourceAsStream(resource);
                    OutputStream out = new FileOutputStream(library.toFile())) {
                byte[] buffer = new byte[1 << 16];
                for (int count = in.read(buffer); count >= 0; count = in.read(buffer)) {
                    out.write(buffer, 0, count);
                }
            }
            System.load(library.toString());
        } finally {
            // These throw nothing, which after a load would have the next folder load a second agent.
            library.toFile().delete();
            folder.toFile().delete();
        }
    }

    /** Whoever can rename a folder on the way can put another library in the place of ours. */
    private static void checkAncestors(Path folder) throws IOException {
        Object user = Files.getAttribute(folder, "unix:uid");
        for (Path above = folder.getParent(); above != null; above = above.getParent()) {
            Object owner = Files.getAttribute(above, "unix:uid");
            int mode = (Integer) Files.getAttribute(above, "unix:mode");
            boolean isOpen = (mode & WRITABLE_BY_OTHERS) != 0 && (mode & STICKY) == 0;
            if (isOpen || !owner.equals(user) && !owner.equals(0)) {
                throw new IOException("another user could replace files in " + above);
            }
        }
    }
}
