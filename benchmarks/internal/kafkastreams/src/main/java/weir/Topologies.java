package weir;

import java.time.Duration;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.kstream.TimeWindows;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.WindowStore;

/** The counterparts of the benchmark's Go topologies. A result is the table "result", or the topic APP-out. */
final class Topologies {
  static final Serde<String> TEXT = Serdes.String();
  static final Serde<Long> NUMBER = Serdes.Long();

  static StreamsBuilder named(String topology, String prefix, String app) {
    var b = new StreamsBuilder();
    var input = Consumed.with(TEXT, NUMBER);
    String events = prefix + "events", rows = prefix + "rows", out = app + "-out";
    switch (topology) {
      case "sum", "zipf" -> b.stream(events, input).groupByKey().reduce(Long::sum, table("result", TEXT, NUMBER));
      case "rekey" -> b.stream(events, input)
          .groupBy((key, value) -> key.substring(key.length() - 4), Grouped.with(TEXT, NUMBER))
          .count(table("result", TEXT, NUMBER));
      case "tumbling" -> b.stream(events, input)
          .groupByKey()
          .windowedBy(TimeWindows.ofSizeWithNoGrace(Duration.ofSeconds(5)))
          .count(windows("result", TEXT, NUMBER).withRetention(Duration.ofHours(1)));
      case "join" -> b.stream(events, input)
          .join(b.table(rows, input), Long::sum)
          .to(out, Produced.with(TEXT, NUMBER));
      case "foreign-key" -> b.table(events, input)
          .join(b.table(rows, input), (Long to) -> "key-" + to, Long::sum, table("result", TEXT, NUMBER));
      case "latest" -> b.stream(events, input)
          .groupByKey()
          .reduce((old, value) -> value, table("result", TEXT, NUMBER))
          .toStream()
          .to(out, Produced.with(TEXT, NUMBER));
      case "restore" -> b.stream(events, Consumed.with(Serdes.ByteArray(), Serdes.ByteArray()))
          .toTable(table("result", Serdes.ByteArray(), Serdes.ByteArray()));
      case "q3" -> Nexmark.localItems(b, prefix);
      case "q5" -> Nexmark.hotItems(b, prefix);
      case "q7" -> Nexmark.highestBids(b, prefix);
      case "q8" -> Nexmark.newSellers(b, prefix, out);
      default -> throw new IllegalArgumentException("no topology " + topology);
    }
    return b;
  }

  static <K, V> Materialized<K, V, KeyValueStore<Bytes, byte[]>> table(String name, Serde<K> keys, Serde<V> values) {
    return Materialized.<K, V, KeyValueStore<Bytes, byte[]>>as(name).withKeySerde(keys).withValueSerde(values);
  }

  static <K, V> Materialized<K, V, WindowStore<Bytes, byte[]>> windows(String name, Serde<K> keys, Serde<V> values) {
    return Materialized.<K, V, WindowStore<Bytes, byte[]>>as(name).withKeySerde(keys).withValueSerde(values);
  }
}
