import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicLong;
import stacktick.Label;

/**
 * Requests platform|virtual MILLISECONDS: eight clients' requests each read from a slow socket, and
 * sleep. One in a hundred also waits in `audit`. It prints how long each of those took in all.
 */
public class Requests {
    static final Label[] ROUTES = {Label.of("route", "/cart"), Label.of("route", "/pay")};
    static final AtomicInteger requests = new AtomicInteger();
    static final AtomicLong reading = new AtomicLong();
    static final AtomicLong cart = new AtomicLong();
    static final AtomicLong paying = new AtomicLong();

    static void timed(AtomicLong total, Threads.Body body) throws Exception {
        long start = System.nanoTime();
        body.run();
        total.addAndGet(System.nanoTime() - start);
    }

    static void fetch(Socket socket) throws Exception {
        socket.getOutputStream().write(1);
        socket.getInputStream().read();
    }

    static void cart() throws Exception {
        Thread.sleep(2);
    }

    static void pay() throws Exception {
        Thread.sleep(6);
    }

    static void audit() throws Exception {
        Thread.sleep(150);
    }

    @SuppressWarnings("try")
    static void handle(Socket socket) throws Exception {
        int number = requests.incrementAndGet();
        timed(reading, () -> fetch(socket));
        try (Label entered = ROUTES[number % 2].enter()) {
            timed(number % 2 == 0 ? cart : paying, number % 2 == 0 ? Requests::cart : Requests::pay);
        }
        if (number % 100 == 0) audit();
    }

    public static void main(String[] words) throws Exception {
        ServerSocket downstream = new ServerSocket(0, 50, InetAddress.getLoopbackAddress());
        long end = System.nanoTime() + Long.parseLong(words[1]) * 1_000_000;
        List<Thread> clients = new ArrayList<>();
        for (int client = 0; client < 8; client++) {
            Socket socket = new Socket(downstream.getInetAddress(), downstream.getLocalPort());
            Socket served = downstream.accept();
            Threads.start("platform", "downstream", () -> {
                while (served.getInputStream().read() >= 0) {
                    Thread.sleep(9);
                    served.getOutputStream().write(2);
                }
            });
            clients.add(Threads.start(words[0], "client-" + client, () -> {
                while (System.nanoTime() < end) handle(socket);
            }));
        }
        for (Thread client : clients) client.join();
        System.out.println("requests=" + requests + "\nfetch_ms=" + reading.get() / 1_000_000);
        System.out.println("cart_ms=" + cart.get() / 1_000_000 + "\npay_ms=" + paying.get() / 1_000_000);
    }
}
