package weir;

import java.nio.file.Path;
import java.time.Duration;
import java.util.Map;
import java.util.Properties;
import org.apache.kafka.streams.state.RocksDBConfigSetter;
import org.rocksdb.BlockBasedTableConfig;
import org.rocksdb.Cache;
import org.rocksdb.LRUCache;
import org.rocksdb.Options;

/** Kafka Streams' settings: exactly once at weir's commit interval, and otherwise for throughput. */
public final class Tuning implements RocksDBConfigSetter {
  static final int THREADS = Integer.getInteger("threads", Runtime.getRuntime().availableProcessors());

  private static final String MEMORY = "weir.memory";
  private static final int PARTITIONS = 4;

  /**
   * The memory is weir's whole budget. Here the record cache gets that much, and so does each of a
   * table's block cache and write buffer. A system property {@code streams.NAME} overrides a setting.
   */
  static Properties settings(String brokers, String app, Path stateRoot, long memory) {
    var p = new Properties();
    p.put("application.id", app);
    p.put("bootstrap.servers", brokers);
    p.put("state.dir", stateRoot.toString());
    p.put("processing.guarantee", "exactly_once_v2");
    p.put("commit.interval.ms", 100);
    // The events are old, and the broker must not expire their windows' changelogs.
    p.put("windowstore.changelog.additional.retention.ms", Duration.ofDays(36_500).toMillis());

    p.put("num.stream.threads", THREADS);
    p.put("topology.optimization", "all");
    p.put("statestore.cache.max.bytes", memory);
    p.put("rocksdb.config.setter", Tuning.class);
    p.put(MEMORY, memory);
    p.put("buffered.records.per.partition", 20_000);
    p.put("consumer.max.poll.records", 10_000);
    p.put("consumer.receive.buffer.bytes", 1 << 20);
    p.put("producer.batch.size", 256 << 10);
    p.put("producer.linger.ms", 100);
    p.put("producer.send.buffer.bytes", 1 << 20);
    p.put("enable.metrics.push", false);
    for (String name : System.getProperties().stringPropertyNames()) {
      if (name.startsWith("streams.")) {
        p.put(name.substring("streams.".length()), System.getProperty(name));
      }
    }
    return p;
  }

  private Cache blocks;

  @Override
  public void setConfig(String store, Options options, Map<String, Object> settings) {
    long share = (Long) settings.get(MEMORY) / PARTITIONS;
    blocks = new LRUCache(share);
    var table = (BlockBasedTableConfig) options.tableFormatConfig(); // it has Bloom filters already
    options.setTableFormatConfig(table.setBlockCache(blocks));
    options.setWriteBufferSize(Math.min(share, options.writeBufferSize()));
  }

  @Override
  public void close(String store, Options options) {
    blocks.close();
  }
}
