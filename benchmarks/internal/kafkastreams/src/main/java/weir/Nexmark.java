package weir;

import static java.nio.charset.StandardCharsets.UTF_8;
import static weir.Topologies.NUMBER;
import static weir.Topologies.TEXT;
import static weir.Topologies.table;
import static weir.Topologies.windows;

import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.Set;
import java.util.function.Function;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.KTable;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.kstream.TimeWindows;
import org.apache.kafka.streams.kstream.Windowed;

/** The events and queries of the Go package nexmark, step for step. */
final class Nexmark {
  record Person(String name, String email, String city, String state, String extra) {}

  record Auction(long seller, long category, long reserve, String item, String extra) {}

  record Bid(long bidder, long price, String extra) {}

  record Score(long auction, long points) {
    static Score best(Score a, Score b) {
      return a.points > b.points || a.points == b.points && a.auction < b.auction ? a : b;
    }
  }

  private static final Serde<Score> SCORES =
      Serdes.serdeFrom(
          (topic, s) -> s == null ? null : ByteBuffer.allocate(16).putLong(s.auction).putLong(s.points).array(),
          (topic, data) -> {
            var b = data == null ? null : ByteBuffer.wrap(data);
            return b == null ? null : new Score(b.getLong(), b.getLong());
          });
  private static final Duration WINDOW = Duration.ofSeconds(10);
  private static final Set<String> STATES = Set.of("OR", "ID", "CA");

  static void localItems(StreamsBuilder b, String prefix) {
    KTable<Long, String> locals =
        persons(b, prefix)
            .filter((id, p) -> STATES.contains(p.state))
            .mapValues(p -> p.name + ", " + p.city + ", " + p.state)
            .toTable(table("locals", NUMBER, TEXT));
    auctions(b, prefix)
        .filter((id, a) -> a.category == 10)
        .mapValues(Auction::seller)
        .toTable(table("sellers", NUMBER, NUMBER))
        .join(locals, (Long seller) -> seller, (seller, local) -> local, table("result", NUMBER, TEXT));
  }

  static void hotItems(StreamsBuilder b, String prefix) {
    bestOfEachWindow(
        bids(b, prefix)
            .groupByKey()
            .windowedBy(TimeWindows.ofSizeWithNoGrace(WINDOW).advanceBy(WINDOW.dividedBy(5)))
            .count(windows("counts", NUMBER, NUMBER)));
  }

  static void highestBids(StreamsBuilder b, String prefix) {
    bestOfEachWindow(
        bids(b, prefix)
            .mapValues(Bid::price)
            .groupByKey(Grouped.with(NUMBER, NUMBER))
            .windowedBy(TimeWindows.ofSizeWithNoGrace(WINDOW))
            .reduce(Math::max, windows("prices", NUMBER, NUMBER)));
  }

  private static void bestOfEachWindow(KTable<Windowed<Long>, Long> points) {
    points
        .toStream()
        .map((w, n) -> KeyValue.pair(w.window().start(), new Score(w.key(), n)))
        .groupByKey(Grouped.with(NUMBER, SCORES))
        .reduce(Score::best, table("result", NUMBER, SCORES));
  }

  static void newSellers(StreamsBuilder b, String prefix, String out) {
    var windows = TimeWindows.ofSizeAndGrace(WINDOW, Duration.ofHours(1));
    var joined =
        persons(b, prefix)
            .mapValues(Person::name)
            .groupByKey(Grouped.with(NUMBER, TEXT))
            .windowedBy(windows)
            .reduce((first, again) -> first, windows("joined", NUMBER, TEXT));
    var selling =
        auctions(b, prefix)
            .map((id, a) -> KeyValue.pair(a.seller, id))
            .groupByKey(Grouped.with(NUMBER, NUMBER))
            .windowedBy(windows)
            .count(windows("selling", NUMBER, NUMBER));
    joined
        .join(selling, (name, auctions) -> name)
        .toStream((w, name) -> w.key())
        .filter((id, name) -> name != null)
        .to(out, Produced.with(NUMBER, TEXT));
  }

  private static KStream<Long, Person> persons(StreamsBuilder b, String prefix) {
    return source(b, prefix + "persons", in -> new Person(text(in), text(in), text(in), text(in), text(in)));
  }

  private static KStream<Long, Auction> auctions(StreamsBuilder b, String prefix) {
    return source(b, prefix + "auctions", in -> new Auction(in.getLong(), in.getLong(), in.getLong(), text(in), text(in)));
  }

  private static KStream<Long, Bid> bids(StreamsBuilder b, String prefix) {
    return source(b, prefix + "bids", in -> new Bid(in.getLong(), in.getLong(), text(in)));
  }

  private static <V> KStream<Long, V> source(StreamsBuilder b, String topic, Function<ByteBuffer, V> decode) {
    Serde<V> values =
        Serdes.serdeFrom(
            (name, value) -> {
              throw new UnsupportedOperationException("events are only read");
            },
            (name, data) -> decode.apply(ByteBuffer.wrap(data)));
    return b.stream(topic, Consumed.with(NUMBER, values));
  }

  private static String text(ByteBuffer in) {
    int length = in.getShort(), from = in.position();
    in.position(from + length);
    return new String(in.array(), from, length, UTF_8);
  }
}
