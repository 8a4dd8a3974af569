import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.io.InputStream;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.URI;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.atomic.AtomicLong;

/**
 * An HTTP server on loopback over an H2 database, with its clients: java Server REQUESTS [SECONDS
 * [PAUSE_MS]]. It ends after that many requests or seconds.
 */
public class Server {
    static final String DATABASE = "jdbc:h2:mem:shop;DB_CLOSE_DELAY=-1;LOCK_TIMEOUT=60000";
    static final int ROWS = 5000;

    public static void main(String[] args) throws Exception {
        AtomicLong left = new AtomicLong(Long.parseLong(args[0]));
        long end = System.nanoTime() + (args.length > 1 ? Long.parseLong(args[1]) : 3600) * 1_000_000_000L;
        long pause = args.length > 2 ? Long.parseLong(args[2]) : 0;
        try (Connection connection = DriverManager.getConnection(DATABASE); Statement setup = connection.createStatement()) {
            setup.execute("create table item(id int primary key, shelf int, name varchar, stock int)");
            setup.execute("insert into item select x, mod(x, 50), 'item ' || x, 0 from system_range(1, " + ROWS + ")");
            setup.execute("create index on item(shelf)");
        }
        System.setProperty("sun.net.httpserver.nodelay", "true");
        HttpServer server = HttpServer.create(new InetSocketAddress(InetAddress.getLoopbackAddress(), 0), 0);
        ExecutorService workers = Executors.newFixedThreadPool(8);
        server.setExecutor(workers);
        server.createContext("/", Server::handle);
        server.start();
        Thread[] clients = new Thread[4];
        for (int i = 0; i < clients.length; i++) {
            clients[i] = new Thread(() -> {
                for (long n; (n = left.decrementAndGet()) >= 0 && System.nanoTime() < end; ) {
                    URI item = URI.create("http://127.0.0.1:" + server.getAddress().getPort() + "/" + n % ROWS);
                    try (InputStream in = item.toURL().openStream()) {
                        in.readAllBytes();
                        Thread.sleep(pause);
                    } catch (IOException | InterruptedException e) {
                        e.printStackTrace();
                        Runtime.getRuntime().halt(1);
                    }
                }
            }, "client " + i);
            clients[i].start();
        }
        for (Thread client : clients) client.join();
        server.stop(0);
        workers.shutdown();
    }

    static void handle(HttpExchange exchange) throws IOException {
        int id = Integer.parseInt(exchange.getRequestURI().getPath().substring(1));
        StringBuilder page = new StringBuilder();
        try (Connection connection = DriverManager.getConnection(DATABASE);
                PreparedStatement update = connection.prepareStatement("update item set stock = stock + 1 where id = ?");
                PreparedStatement query = connection.prepareStatement("select name, stock from item where shelf = ? order by name")) {
            update.setInt(1, id);
            update.executeUpdate();
            query.setInt(1, id % 50);
            ResultSet rows = query.executeQuery();
            while (rows.next()) page.append(rows.getString(1)).append(' ').append(rows.getInt(2)).append('\n');
        } catch (SQLException e) {
            throw new IOException(e);
        }
        byte[] body = page.toString().getBytes("UTF-8");
        exchange.sendResponseHeaders(200, body.length);
        exchange.getResponseBody().write(body);
        exchange.close();
    }
}
