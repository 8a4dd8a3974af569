// SPDX-License-Identifier: MIT OR Apache-2.0

package stacktick.otel;

import io.opentelemetry.context.Context;
import io.opentelemetry.context.ContextStorage;
import io.opentelemetry.context.Scope;

/** Sees each context that becomes current. OpenTelemetry's agent takes them to pools and virtual threads. */
final class LabellingStorage implements ContextStorage {
    static volatile boolean isInstalled;

    private final ContextStorage storage;

    LabellingStorage(ContextStorage storage) {
        this.storage = storage;
        isInstalled = true;
    }

    @Override
    public Scope attach(Context context) {
        Scope scope = storage.attach(context);
        return context == null ? scope : LabelledScope.open(context, scope);
    }

    @Override
    public Context current() {
        return storage.current();
    }

    @Override
    public Context root() {
        return storage.root();
    }
}
