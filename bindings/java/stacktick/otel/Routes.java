// SPDX-License-Identifier: MIT OR Apache-2.0

package stacktick.otel;

import io.opentelemetry.api.trace.Span;
import io.opentelemetry.context.Context;
import io.opentelemetry.instrumentation.api.internal.HttpRouteState;
import java.lang.reflect.Field;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.lang.reflect.Proxy;

/**
 * A request's route. The span gets it as an attribute only as it ends, so this reads the agent's
 * internal state. With an agent that lacks that, there are ids and no routes.
 */
final class Routes {
    private static volatile boolean isUnknownAgent;
    private static volatile Field spanField;

    private Routes() {}

    /** Gives the context's request or null, and has its later routes go to {@link LabelledScope#routeFound}. */
    static Object watch(Context context) {
        if (isUnknownAgent) {
            return null;
        }
        try {
            HttpRouteState request = HttpRouteState.fromContextOrNull(context);
            Span span = request == null ? null : request.getSpan();
            if (span != null && !Proxy.isProxyClass(span.getClass())) {
                spanField().set(request, listening(request, span));
            }
            // Here, and not in the program's later calls, is where a missing method must fail.
            of(request);
            return request;
        } catch (ReflectiveOperationException | RuntimeException | LinkageError changed) {
            isUnknownAgent = true;
            Extension.say("samples get no routes, as this OpenTelemetry agent is unknown; try version 2.34");
            return null;
        }
    }

    /** Empty while there is none. */
    static String of(Object request) {
        String route = request == null ? null : ((HttpRouteState) request).getRoute();
        return route == null ? "" : route;
    }

    /** The state's own method sets it only once. */
    private static Field spanField() throws NoSuchFieldException {
        if (spanField == null) {
            Field field = HttpRouteState.class.getDeclaredField("span");
            field.setAccessible(true);
            spanField = field;
        }
        return spanField;
    }

    /** The only sign of a new route is that the state's span is renamed, to "GET /route". */
    private static Span listening(Object request, Span span) {
        Class<?>[] types = {Span.class};
        return (Span) Proxy.newProxyInstance(Routes.class.getClassLoader(), types, (proxy, method, arguments) -> {
            if (method.getName().equals("updateName") && arguments[0] instanceof String) {
                String name = (String) arguments[0];
                LabelledScope.routeFound(request, name.substring(name.indexOf(' ') + 1));
            }
            return forward(span, method, arguments);
        });
    }

    private static Object forward(Span span, Method method, Object[] arguments) throws Throwable {
        try {
            return method.invoke(span, arguments);
        } catch (InvocationTargetException thrown) {
            throw thrown.getCause();
        }
    }
}
