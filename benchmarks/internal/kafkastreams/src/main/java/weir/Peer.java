package weir;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Map;
import org.apache.kafka.clients.admin.Admin;

/**
 * Takes one request from each line of its input, and answers with a line of JSON. It stays up
 * between them, so that the JVM stays warm.
 *
 * <p>A request is {@code VERB TOPOLOGY PREFIX APP MEMORY}. The names of input topics start with
 * the prefix, and the memory is in bytes.
 */
public final class Peer {
  private static final Duration WARM_UP = Duration.ofSeconds(10);
  private static final Duration PATIENCE = Duration.ofHours(1);

  public static void main(String[] args) throws Exception {
    String brokers = args[0];
    Path stateRoot = Path.of(args[1]);
    var requests = new BufferedReader(new InputStreamReader(System.in));
    try (Admin admin = Admin.create(Map.of("bootstrap.servers", brokers))) {
      for (String line; (line = requests.readLine()) != null; ) {
        String[] words = line.split(" ");
        String verb = words[0], prefix = words[2], name = words[3];
        var settings = Tuning.settings(brokers, name, stateRoot, Long.parseLong(words[4]));
        try (App app = new App(Topologies.named(words[1], prefix, name), settings)) {
          switch (verb) {
            case "warm" -> answer(app.start(), app.catchUp(admin, WARM_UP), 0);
            case "run" -> answer(app.start(), app.catchUp(admin, PATIENCE), 0);
            case "restore" -> {
              App.Moment running = app.start();
              answer(app.restoreBegan(), running, app.countRows());
            }
            case "serve" -> {
              App.Moment running = app.start();
              answer(running, running, 0);
              requests.readLine(); // any line stops it
            }
            default -> throw new IllegalArgumentException("no verb " + verb);
          }
        }
        System.out.println("closed");
      }
    }
  }

  private static void answer(App.Moment from, App.Moment to, long rows) throws Exception {
    System.out.printf(
        "{\"Took\": %d, \"CPU\": %d, \"Peak\": %d, \"Rows\": %d}%n",
        to.wall() - from.wall(), to.cpu() - from.cpu(), peakMemory(), rows);
  }

  /** The most that this process has had resident, or 0 where there is no /proc. */
  private static long peakMemory() throws Exception {
    Path status = Path.of("/proc/self/status");
    if (!Files.exists(status)) {
      return 0;
    }
    return Files.readAllLines(status).stream()
        .filter(line -> line.startsWith("VmHWM:"))
        .mapToLong(line -> Long.parseLong(line.replaceAll("\\D", "")) << 10)
        .sum();
  }
}
