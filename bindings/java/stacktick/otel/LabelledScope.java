// SPDX-License-Identifier: MIT OR Apache-2.0

package stacktick.otel;

import io.opentelemetry.api.trace.Span;
import io.opentelemetry.api.trace.SpanContext;
import io.opentelemetry.context.Context;
import io.opentelemetry.context.Scope;
import stacktick.Label;

/**
 * A scope, with the labels that it has put on its thread. It adds only those that differ from the outer
 * scope's, so that a request is one span of {@code trace_id} however many scopes it opens.
 */
final class LabelledScope implements Scope {
    /** Scopes that a program leaves open must not pile up. So many span ids still fit a thread's labels. */
    private static final int DEEPEST = 24;

    private static final ThreadLocal<LabelledScope> INNERMOST = new ThreadLocal<>();
    /** Any label takes off the one that was entered last. */
    private static final Label LAST = Label.of(null, null);

    private final Scope scope;
    private final LabelledScope outer;
    private final int depth;
    private final String traceId;
    private final String spanId;
    /** What {@link Routes} knows the request by, or null. */
    private final Object request;

    private String route;
    private int labels;

    private LabelledScope(Scope scope, LabelledScope outer, String traceId, String spanId, Object request) {
        this.scope = scope;
        this.outer = outer;
        this.depth = outer == null ? 1 : outer.depth + 1;
        this.traceId = traceId;
        this.spanId = spanId;
        this.request = request;
        this.route = outer == null ? "" : outer.route;
    }

    /** An empty id or route hides the outer scope's. */
    static Scope open(Context context, Scope scope) {
        SpanContext span = Span.fromContext(context).getSpanContext();
        String traceId = span.isValid() ? span.getTraceId() : "";
        String spanId = span.isValid() ? span.getSpanId() : "";
        Object request = Routes.watch(context);
        LabelledScope outer = INNERMOST.get();
        if (outer == null ? traceId.isEmpty() : outer.spanId.equals(spanId) && outer.request == request) {
            showRoute(outer);
            return scope;
        }
        if (outer != null && outer.depth == DEEPEST) {
            if (outer.traceId.equals(traceId)) {
                return scope;
            }
            unwindTo(outer, null);
            outer = null;
        }
        LabelledScope opened = new LabelledScope(scope, outer, traceId, spanId, request);
        if (outer == null || !outer.traceId.equals(traceId)) {
            opened.put("trace_id", traceId);
        }
        showRoute(opened);
        opened.put("span_id", spanId);
        INNERMOST.set(opened);
        return opened;
    }

    /** A framework finds the route some time after the request's scope has opened. */
    static void routeFound(Object request, String route) {
        LabelledScope innermost = INNERMOST.get();
        if (innermost != null && innermost.request == request) {
            innermost.setRoute(route);
        }
    }

    private static void showRoute(LabelledScope scope) {
        if (scope != null) {
            scope.setRoute(Routes.of(scope.request));
        }
    }

    /** An earlier route stays beneath the new one, since the program's own labels may lie between. */
    private void setRoute(String found) {
        // The servlet container's stand-in, until a framework knows better.
        String shown = found.equals("/*") ? "" : found;
        if (!shown.equals(route)) {
            route = shown;
            put("http.route", shown);
        }
    }

    private void put(String key, String value) {
        Label.of(key, value).enter();
        labels++;
    }

    /** A scope that is closed twice, or on another thread, is not in this thread's chain. */
    @Override
    public void close() {
        scope.close();
        LabelledScope innermost = INNERMOST.get();
        for (LabelledScope open = innermost; open != null; open = open.outer) {
            if (open == this) {
                unwindTo(innermost, outer);
                INNERMOST.set(outer);
                showRoute(outer);
                return;
            }
        }
    }

    private static void unwindTo(LabelledScope innermost, LabelledScope kept) {
        for (LabelledScope open = innermost; open != kept; open = open.outer) {
            for (; open.labels > 0; open.labels--) {
                LAST.close();
            }
        }
    }
}
