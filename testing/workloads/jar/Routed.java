package trial;

import io.opentelemetry.javaagent.shaded.instrumentation.api.semconv.http.HttpServerRoute;
import io.opentelemetry.javaagent.shaded.instrumentation.api.semconv.http.HttpServerRouteSource;
import io.opentelemetry.javaagent.shaded.io.opentelemetry.api.trace.Span;
import io.opentelemetry.javaagent.shaded.io.opentelemetry.context.Context;
import jakarta.servlet.http.HttpServlet;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.net.URI;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.locks.LockSupport;
import org.apache.catalina.connector.Connector;
import org.apache.catalina.startup.Tomcat;
import stacktick.Recording;

/** Tomcat under OpenTelemetry's agent, with one port on platform threads and one on virtual threads. */
public final class Routed extends HttpServlet {
    private static final long serialVersionUID = 1;
    private static final long STEPS = 5_000_000;
    private static final ExecutorService POOL = Executors.newFixedThreadPool(1);

    public static void main(String[] arguments) throws Exception {
        Tomcat tomcat = new Tomcat();
        Connector[] connectors = {new Connector(), new Connector()};
        connectors[1].getProtocolHandler().setExecutor(Executors.newVirtualThreadPerTaskExecutor());
        for (Connector connector : connectors) {
            connector.setPort(0);
            connector.setProperty("address", "127.0.0.1");
            tomcat.getService().addConnector(connector);
        }
        Tomcat.addServlet(tomcat.addContext("", null), "routed", new Routed()).addMapping("/*");
        tomcat.start();
        load(connectors[0], 2);
        load(connectors[1], 2);
        for (Connector connector : connectors) {
            String name = connector == connectors[0] ? "platform" : "virtual";
            Recording recording = Recording.start("event=cpu,event=wall,interval=4ms,output=" + name + ".tick");
            load(connector, 20);
            System.out.println(name + " " + get(connector, "/slow/1"));
            // A span ends a moment after its answer has been sent.
            load(connector, 1);
            recording.stop();
        }
        System.exit(0);
    }

    private static void load(Connector connector, int rounds) throws Exception {
        for (int round = 0; round < rounds; round++) {
            get(connector, "/cart/" + round);
            get(connector, "/pay/" + round);
            POOL.submit(Routed::chore).get();
        }
    }

    private static String get(Connector connector, String path) throws Exception {
        try (var in = URI.create("http://127.0.0.1:" + connector.getLocalPort() + path).toURL().openStream()) {
            return new String(in.readAllBytes());
        }
    }

    @Override
    protected void doGet(HttpServletRequest request, HttpServletResponse response) throws java.io.IOException {
        String name = request.getRequestURI().split("/")[1];
        // The agent makes this call for Spring MVC: within the request's scope, and opening no other.
        HttpServerRoute.update(Context.current(), HttpServerRouteSource.CONTROLLER, "/" + name + "/{id}");
        switch (name) {
            case "cart" -> cart();
            case "pay" -> CompletableFuture.runAsync(Routed::pay, POOL).join();
            default -> slow();
        }
        response.getWriter().print(Span.current().getSpanContext().getTraceId());
    }

    private static void cart() {
        Burn.steps(STEPS);
        // A virtual thread may come back on another carrier.
        LockSupport.parkNanos(1_000_000);
        Burn.steps(STEPS);
    }

    private static void pay() {
        Burn.steps(STEPS);
    }

    private static void chore() {
        Burn.steps(STEPS);
    }

    private static void slow() {
        for (long end = System.nanoTime() + 2_000_000_000L; System.nanoTime() < end; ) {
            LockSupport.parkNanos(end - System.nanoTime());
        }
    }
}
