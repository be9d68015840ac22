package weir;

import static java.time.Duration.ofMillis;

import java.time.Duration;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.JoinWindows;
import org.apache.kafka.streams.kstream.KGroupedStream;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.KTable;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.SessionWindows;
import org.apache.kafka.streams.kstream.SlidingWindows;
import org.apache.kafka.streams.kstream.StreamJoined;
import org.apache.kafka.streams.kstream.Suppressed;
import org.apache.kafka.streams.kstream.TimeWindowedKStream;
import org.apache.kafka.streams.kstream.TimeWindows;
import org.apache.kafka.streams.kstream.ValueJoiner;
import org.apache.kafka.streams.kstream.Windowed;
import org.apache.kafka.streams.processor.StateStore;
import org.apache.kafka.streams.state.SessionStore;
import org.apache.kafka.streams.state.WindowStore;

/** The peers of the scenarios in windows_test.go. Each aggregate lists its records. */
final class Windows {
    private Windows() {}

    /** The parameters are size, advance and grace. */
    static void hopping(StreamsBuilder b, long[] p) {
        fold(grouped(b).windowedBy(TimeWindows.ofSizeAndGrace(ofMillis(p[0]), ofMillis(p[2])).advanceBy(ofMillis(p[1]))));
    }

    /** The parameters are size and grace. */
    static void sliding(StreamsBuilder b, long[] p) {
        fold(grouped(b).windowedBy(SlidingWindows.ofTimeDifferenceAndGrace(ofMillis(p[0]), ofMillis(p[1]))));
    }

    /** The parameters are gap and grace. The store holds exactly the sessions that are open. */
    static void sessions(StreamsBuilder b, long[] p) {
        write(grouped(b)
                .windowedBy(SessionWindows.ofInactivityGapAndGrace(ofMillis(p[0]), ofMillis(p[1])))
                .aggregate(
                        () -> "",
                        (key, value, all) -> all + value,
                        (key, earlier, later) -> earlier.isEmpty() ? later : "(" + earlier + "|" + later + ")",
                        Windows.<SessionStore<Bytes, byte[]>>store(ofMillis(p[0] + p[1] + 1))));
    }

    /** The parameters are before, after, grace, and whether both sides come in one topic. */
    static void joins(StreamsBuilder b, long[] p) {
        KStream<String, String> left = b.stream("left", Consumed.with(Serdes.String(), Serdes.String()));
        KStream<String, String> right;
        if (p[3] == 1) {
            right = left.filter((key, value) -> value.startsWith("r"));
            left = left.filter((key, value) -> value.startsWith("l"));
        } else {
            right = b.stream("right");
        }
        var window = JoinWindows.ofTimeDifferenceAndGrace(ofMillis(p[0]), ofMillis(p[2])).after(ofMillis(p[1]));
        var stores = StreamJoined.with(Serdes.String(), Serdes.String(), Serdes.String()).withLoggingDisabled();
        ValueJoiner<String, String, String> pair = (l, r) -> (l == null ? "" : l) + "+" + (r == null ? "" : r);
        left.join(right, pair, window, stores).to("inner");
        left.leftJoin(right, pair, window, stores).to("left-join");
        left.outerJoin(right, pair, window, stores).to("outer");
    }

    private static KGroupedStream<String, String> grouped(StreamsBuilder b) {
        return b.stream("in", Consumed.with(Serdes.String(), Serdes.String())).groupByKey();
    }

    private static <S extends StateStore> Materialized<String, String, S> store(Duration retention) {
        return Materialized.<String, String, S>with(Serdes.String(), Serdes.String()).withRetention(retention).withLoggingDisabled();
    }

    private static void fold(TimeWindowedKStream<String, String> windows) {
        write(windows.aggregate(() -> "", (key, value, all) -> all + value, Windows.<WindowStore<Bytes, byte[]>>store(Duration.ofHours(1))));
    }

    private static void write(KTable<Windowed<String>, String> table) {
        table.toStream(Windows::name).to("updates");
        table.suppress(Suppressed.untilWindowCloses(Suppressed.BufferConfig.unbounded().withLoggingDisabled()))
                .toStream(Windows::name)
                .to("final");
    }

    private static String name(Windowed<String> w, String value) {
        return w.key() + "[" + w.window().start() + "," + w.window().end() + "]";
    }
}
