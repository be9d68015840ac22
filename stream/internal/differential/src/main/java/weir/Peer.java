package weir;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintWriter;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.HashMap;
import java.util.Map;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.TestInputTopic;
import org.apache.kafka.streams.TopologyConfig;
import org.apache.kafka.streams.TopologyTestDriver;
import org.apache.kafka.streams.state.BuiltInDslStoreSuppliers;

/**
 * Answers runs from standard input. Fields are separated by tabs.
 *
 * <p>A run is a line with a class, a method and parameters, then a line with the output topics,
 * then records, and then an empty line. The answer is records and an empty line. A record is a
 * topic, a key, a time and, unless it is a tombstone, a value.
 */
public final class Peer {
    private Peer() {}

    /** The argument is a folder for state. */
    public static void main(String[] args) throws Exception {
        var in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        var out = new PrintWriter(System.out, false, StandardCharsets.UTF_8);
        var settings = settings(args[0]);
        var config = new TopologyConfig(new StreamsConfig(settings));
        for (String head; (head = in.readLine()) != null; ) {
            String[] words = head.split("\t");
            long[] parameters = Arrays.stream(words, 2, words.length).mapToLong(Long::parseLong).toArray();
            var builder = new StreamsBuilder(config);
            Class.forName("weir." + words[0])
                    .getDeclaredMethod(words[1], StreamsBuilder.class, long[].class)
                    .invoke(null, builder, parameters);
            try (var driver = new TopologyTestDriver(builder.build(), settings)) {
                String[] outputs = in.readLine().split("\t");
                pipe(in, driver);
                for (String topic : outputs) {
                    print(driver, topic, out);
                }
            }
            out.print('\n');
            out.flush();
        }
    }

    private static Properties settings(String stateDir) {
        var settings = new Properties();
        settings.put(StreamsConfig.APPLICATION_ID_CONFIG, "peer");
        settings.put(StreamsConfig.BOOTSTRAP_SERVERS_CONFIG, "127.0.0.1:1"); // never dialled
        settings.put(StreamsConfig.STATE_DIR_CONFIG, stateDir);
        settings.put(StreamsConfig.STATESTORE_CACHE_MAX_BYTES_CONFIG, 0);
        settings.put(StreamsConfig.DEFAULT_KEY_SERDE_CLASS_CONFIG, Serdes.StringSerde.class);
        settings.put(StreamsConfig.DEFAULT_VALUE_SERDE_CLASS_CONFIG, Serdes.StringSerde.class);
        settings.put(StreamsConfig.DSL_STORE_SUPPLIERS_CLASS_CONFIG, BuiltInDslStoreSuppliers.InMemoryDslStoreSuppliers.class);
        return settings;
    }

    private static void pipe(BufferedReader in, TopologyTestDriver driver) throws Exception {
        Map<String, TestInputTopic<String, String>> inputs = new HashMap<>();
        for (String line; !(line = in.readLine()).isEmpty(); ) {
            String[] fields = line.split("\t", -1);
            inputs.computeIfAbsent(fields[0], topic -> driver.createInputTopic(topic, new StringSerializer(), new StringSerializer()))
                    .pipeInput(fields[1], fields.length > 3 ? fields[3] : null, Long.parseLong(fields[2]));
        }
    }

    private static void print(TopologyTestDriver driver, String topic, PrintWriter out) {
        var output = driver.createOutputTopic(topic, new StringDeserializer(), new StringDeserializer());
        for (var record : output.readRecordsToList()) {
            out.print(topic + "\t" + record.key() + "\t" + record.timestamp());
            out.print(record.value() == null ? "\n" : "\t" + record.value() + "\n");
        }
    }
}
