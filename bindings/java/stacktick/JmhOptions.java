// SPDX-License-Identifier: MIT OR Apache-2.0

package stacktick;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;

/** What follows {@code -prof stacktick.Jmh:}. JMH's semicolons and the agent's commas both separate. */
final class JmhOptions {
    private static final String HELP = "the options are dir=DIR (stacktick), top=N (10), and the agent's:"
            + " event, interval, live, alloc-interval, retainers, trace, walker and so on";

    final Path dir;
    final int top;
    final String forAgent;

    JmhOptions(String line) {
        String dir = "stacktick";
        String top = "10";
        List<String> others = new ArrayList<>();
        for (String item : split(line == null ? "" : line)) {
            String[] parts = item.split("=", 2);
            String name = parts[0].trim().toLowerCase(Locale.ROOT);
            String value = parts.length == 2 ? parts[1].trim() : "";
            switch (name) {
                case "dir":
                    dir = value;
                    break;
                case "top":
                    top = value;
                    break;
                case "help":
                    throw new IllegalArgumentException(HELP);
                case "output":
                    throw new IllegalArgumentException("each benchmark has its own output; name their folder with dir=");
                case "delay":
                case "duration":
                case "rotate":
                case "keep":
                case "start":
                    throw new IllegalArgumentException("JMH's iterations say when to record; leave out " + name);
                default:
                    others.add(item.replace(",", ",,"));
            }
        }
        if (!top.matches("[0-9]{1,9}")) {
            throw new IllegalArgumentException("top cannot be \"" + top + "\"; give a number of methods, such as 20");
        }
        this.top = Integer.parseInt(top);
        this.forAgent = String.join(" ,", others);
        this.dir = create(dir);
    }

    private static List<String> split(String line) {
        List<String> items = new ArrayList<>();
        boolean listsEvents = false;
        for (String escaped : line.replace(",,", "\0").split("[;,]")) {
            String item = escaped.replace('\0', ',').trim();
            // As in event=cpu,alloc.
            if (listsEvents && item.matches("(?i)(?!live$|retainers$|help$)[a-z]+")) {
                item = "event=" + item;
            }
            listsEvents = item.matches("(?i)event *=.*");
            if (!item.isEmpty()) {
                items.add(item);
            }
        }
        return items;
    }

    private static Path create(String dir) {
        if (dir.isEmpty()) {
            throw new IllegalArgumentException("dir is empty; name a folder");
        }
        try {
            Path path = Paths.get(dir).toAbsolutePath();
            return Files.isDirectory(path) ? path : Files.createDirectories(path);
        } catch (IOException failure) {
            throw new IllegalArgumentException("cannot create " + dir + " (" + failure + "); choose another dir");
        }
    }
}
