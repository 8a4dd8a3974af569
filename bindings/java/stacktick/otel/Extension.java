// SPDX-License-Identifier: MIT OR Apache-2.0

package stacktick.otel;

import io.opentelemetry.context.Context;
import io.opentelemetry.context.ContextStorage;
import io.opentelemetry.sdk.autoconfigure.spi.AutoConfigurationCustomizer;
import io.opentelemetry.sdk.autoconfigure.spi.AutoConfigurationCustomizerProvider;
import stacktick.Recording;

/** The entry point of {@code -Dotel.javaagent.extensions=stacktick.jar}. */
public final class Extension implements AutoConfigurationCustomizerProvider {
    /** For the service loader. */
    public Extension() {}

    @Override
    public void customize(AutoConfigurationCustomizer unused) {
        // A program's own SDK finds this too, in a jar that is on the class path for another reason.
        if (!Context.class.getName().contains(".javaagent.shaded.")) {
            return;
        }
        try {
            Recording.prepare();
            ContextStorage.addWrapper(LabellingStorage::new);
            // A wrapper that comes after the first use of a context is ignored.
            ContextStorage.get();
            if (!LabellingStorage.isInstalled) {
                say("samples get no trace ids, as another extension has used a context before this one");
            }
        } catch (RuntimeException | LinkageError failure) {
            say("samples get no trace ids: " + failure.getMessage());
        }
    }

    /** Before other extensions, which may use a context. */
    @Override
    public int order() {
        return Integer.MIN_VALUE;
    }

    static void say(String text) {
        System.err.println("stacktick: " + text);
    }
}
