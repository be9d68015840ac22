package weir;

import java.time.Duration;
import java.util.HashMap;
import java.util.Map;
import java.util.Properties;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.OffsetSpec;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.streams.CloseOptions;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StoreQueryParameters;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.errors.StreamsUncaughtExceptionHandler.StreamThreadExceptionResponse;
import org.apache.kafka.streams.processor.StateRestoreListener;
import org.apache.kafka.streams.state.QueryableStoreTypes;

/** One run of a topology, from empty local state. */
final class App implements AutoCloseable, StateRestoreListener {
  /** The wall clock and this process's CPU time, in nanoseconds. */
  record Moment(long wall, long cpu) {
    static Moment now() {
      Duration cpu = ProcessHandle.current().info().totalCpuDuration().orElse(Duration.ZERO);
      return new Moment(System.nanoTime(), cpu.toNanos());
    }
  }

  private static final Duration POLL = Duration.ofMillis(25);
  private static final Duration QUIET = Duration.ofSeconds(1);

  private final String name;
  private final KafkaStreams streams;
  private final CompletableFuture<Moment> running = new CompletableFuture<>();
  private final CompletableFuture<Moment> restoring = new CompletableFuture<>();
  private volatile Throwable failure;

  App(StreamsBuilder builder, Properties settings) {
    name = settings.getProperty("application.id");
    streams = new KafkaStreams(builder.build(settings), settings);
    streams.setGlobalStateRestoreListener(this);
    streams.setStateListener(
        (state, old) -> {
          if (state == KafkaStreams.State.RUNNING) {
            running.complete(Moment.now());
          }
        });
    streams.setUncaughtExceptionHandler(
        cause -> {
          failure = cause;
          running.completeExceptionally(cause);
          return StreamThreadExceptionResponse.SHUTDOWN_CLIENT;
        });
  }

  /** Returns when the first rebalance, and any restore, are over. */
  Moment start() throws Exception {
    streams.start();
    return running.get(30, TimeUnit.MINUTES);
  }

  /**
   * Returns the moment of the last commit. Transaction markers take offsets, so a committed
   * offset may stay just short of the end: the app is done once all are that near, and still.
   */
  Moment catchUp(Admin admin, Duration patience) throws Exception {
    long deadline = System.nanoTime() + patience.toNanos();
    Map<TopicPartition, OffsetAndMetadata> committed = Map.of();
    Moment moved = Moment.now();
    while (System.nanoTime() < deadline) {
      if (failure != null) {
        throw new IllegalStateException(failure);
      }
      var now = admin.listConsumerGroupOffsets(name).partitionsToOffsetAndMetadata().get();
      if (!now.equals(committed)) {
        committed = now;
        moved = Moment.now();
      } else if (System.nanoTime() - moved.wall() > QUIET.toNanos() && nearEnds(admin, committed)) {
        break;
      }
      Thread.sleep(POLL.toMillis());
    }
    return moved;
  }

  private boolean nearEnds(Admin admin, Map<TopicPartition, OffsetAndMetadata> committed) throws Exception {
    Map<TopicPartition, OffsetSpec> inputs = new HashMap<>();
    for (var thread : streams.metadataForLocalThreads()) {
      thread.activeTasks().forEach(task -> task.topicPartitions().forEach(p -> inputs.put(p, OffsetSpec.latest())));
    }
    return admin.listOffsets(inputs).all().get().entrySet().stream()
        .allMatch(
            end -> {
              var at = committed.get(end.getKey());
              return end.getValue().offset() - (at == null ? 0 : at.offset()) <= Tuning.THREADS;
            });
  }

  Moment restoreBegan() {
    return restoring.join();
  }

  long countRows() {
    var query = StoreQueryParameters.fromNameAndType("result", QueryableStoreTypes.keyValueStore());
    long rows = 0;
    try (var all = streams.store(query).all()) {
      for (; all.hasNext(); all.next()) {
        rows++;
      }
    }
    return rows;
  }

  @Override
  public void onRestoreStart(TopicPartition partition, String store, long from, long to) {
    restoring.complete(Moment.now());
  }

  @Override
  public void onBatchRestored(TopicPartition partition, String store, long end, long records) {}

  @Override
  public void onRestoreEnd(TopicPartition partition, String store, long records) {}

  @Override
  public void close() {
    streams.close(CloseOptions.groupMembershipOperation(CloseOptions.GroupMembershipOperation.LEAVE_GROUP));
    streams.cleanUp();
  }
}
