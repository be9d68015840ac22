package weir;

import static java.time.Duration.ofMillis;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.function.Function;
import java.util.stream.LongStream;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Aggregator;
import org.apache.kafka.streams.kstream.GlobalKTable;
import org.apache.kafka.streams.kstream.Joined;
import org.apache.kafka.streams.kstream.KGroupedTable;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.KTable;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.ValueJoiner;
import org.apache.kafka.streams.state.Stores;

/**
 * The peers of the scenarios in tables_test.go. The first parameter, where there is one, is the
 * history of the tables, which are not versioned if it is zero.
 */
final class Tables {
    private static final ValueJoiner<String, String, String> PAIR = (l, r) -> l + "+" + r;
    private static final Function<String, String> REFERENCE =
            value -> value == null || value.startsWith("/") ? null : value.substring(0, value.indexOf('/'));

    private Tables() {}

    /** The second parameter is the grace, or zero for none. */
    static void streamJoins(StreamsBuilder b, long[] p) {
        KTable<String, String> table = table(b, "table", p[0]);
        KStream<String, String> events = b.stream("stream");
        events.join(table, PAIR, joined("first", p[1])).to("inner");
        events.leftJoin(table, PAIR, joined("second", p[1])).to("left-join");
    }

    static void globalJoins(StreamsBuilder b, long[] p) {
        GlobalKTable<String, String> table = b.globalTable("global");
        KStream<String, String> events = b.stream("stream");
        events.join(table, (key, value) -> REFERENCE.apply(value), PAIR).to("inner");
        events.leftJoin(table, (key, value) -> REFERENCE.apply(value), PAIR).to("left-join");
    }

    static void tableJoins(StreamsBuilder b, long[] p) {
        KTable<String, String> left = table(b, "left", p[0]);
        KTable<String, String> right = table(b, "right", p[0]);
        left.join(right, PAIR).toStream().to("inner");
        left.leftJoin(right, PAIR).toStream().to("left-join");
        left.outerJoin(right, PAIR).toStream().to("outer");
    }

    static void foreignJoins(StreamsBuilder b, long[] p) {
        KTable<String, String> left = table(b, "left", p[0]);
        KTable<String, String> right = table(b, "right", p[0]);
        left.join(right, REFERENCE, PAIR).toStream().to("inner");
        left.leftJoin(right, REFERENCE, PAIR).toStream().to("left-join");
    }

    /** A group's aggregate lists its rows, and every other result is computed afresh from that list. */
    static void regroup(StreamsBuilder b, long[] p) {
        KGroupedTable<String, String> groups =
                table(b, "in", p[0]).groupBy((key, value) -> KeyValue.pair("g" + value.charAt(0) % 3, key + "=" + value));
        groups.count().toStream().mapValues(n -> n.toString()).to("own-count");
        KTable<String, String> lists =
                groups.aggregate(() -> "", (group, row, all) -> edit(all, row, true), (group, row, all) -> edit(all, row, false));
        lists.toStream().to("collect");
        summarize(lists, "count", LongStream::count);
        summarize(lists, "sum", LongStream::sum);
        summarize(lists, "min", amounts -> amounts.min().orElseThrow());
        summarize(lists, "max", amounts -> amounts.max().orElseThrow());
        summarize(lists, "squares", amounts -> amounts.map(n -> n * n).sum());
    }

    static void cogroup(StreamsBuilder b, long[] p) {
        KStream<String, String> left = b.stream("left");
        KStream<String, String> right = b.stream("right");
        left.groupByKey().cogroup(fold("<")).cogroup(right.groupByKey(), fold(">")).aggregate(() -> "").toStream().to("out");
    }

    private static KTable<String, String> table(StreamsBuilder b, String topic, long history) {
        if (history == 0) {
            return b.table(topic, Materialized.as(topic + "-rows"));
        }
        var store = Stores.persistentVersionedKeyValueStore(topic + "-rows", ofMillis(history), ofMillis(1000));
        return b.table(topic, Materialized.<String, String>as(store).withLoggingDisabled());
    }

    private static Joined<String, String, String> joined(String name, long grace) {
        return Joined.with(Serdes.String(), Serdes.String(), Serdes.String(), name, grace == 0 ? null : ofMillis(grace));
    }

    /** Returns null for a list that has become empty. */
    private static String edit(String all, String row, boolean add) {
        List<String> rows = new ArrayList<>(all.isEmpty() ? List.of() : List.of(all.split(" ")));
        if (add) {
            rows.add(row);
        } else {
            rows.remove(row);
        }
        rows.sort(null);
        return rows.isEmpty() ? null : String.join(" ", rows);
    }

    private static void summarize(KTable<String, String> lists, String topic, Function<LongStream, Long> summary) {
        lists.mapValues(all -> summary.apply(Arrays.stream(all.split(" ")).mapToLong(Tables::amount)).toString())
                .toStream()
                .to(topic);
    }

    private static Aggregator<String, String, String> fold(String mark) {
        return (key, value, all) -> amount(value) % 5 == 0 ? null : all + mark + value;
    }

    private static long amount(String value) {
        return Long.parseLong(value.substring(value.indexOf('/') + 1));
    }
}
