package stream_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/weir/weir/stream"
	"github.com/weir/weir/stream/streamtest"
)

func outerJoinOf(w stream.JoinWindow) *stream.Builder {
	b := stream.NewBuilder("app")
	b.Stream("L", text, text).
		OuterJoin("j", b.Stream("R", text, text), w, func(l, r stream.Maybe[string]) string { return l.Value + "+" + r.Value }).
		To("out", text, text)
	return b
}

// The expected output is Kafka Streams' for the same input.
func TestALeftJoinOfStreamsGivesTheKnownOutput(t *testing.T) {
	b := stream.NewBuilder("app")
	b.Stream("L", text, text).
		LeftJoin("j", b.Stream("R", text, text), stream.Within(100*milli).Grace(10*milli), func(l string, r stream.Maybe[string]) string {
			return l + "+" + r.Or("null")
		}).To("out", text, text)
	d := streamtest.New(t, b)
	out := d.Output("out", text, text)
	pipeTo(d, "L:0=A0@0", "L:0=A0-0@0", "R:1=a0@111", "R:2=dummy@500")
	emitsAt(t, out, "0=A0+null@0 0=A0-0+null@0")
	pipeTo(d, "L:2=A2@1000", "L:2=A2-0@1000", "R:2=a2@1001")
	emitsAt(t, out, "2=A2+a2@1001 2=A2-0+a2@1001")
}

func TestUnmatchedRecordsLeaveOnTimeThroughRestores(t *testing.T) {
	d := streamtest.New(t, outerJoinOf(stream.Within(0).After(10*milli).Grace(5*milli)))
	out := d.Output("out", text, text)
	for _, step := range [][2]string{
		{"L:a=1@100", ""},
		{"L:a=2@100", ""},
		{"L:b=3@100", ""},
		{"R:c=4@105", ""},
		{"L:d=5@110", ""},
		{"R:a=6@110", "a=1+6@110 a=2+6@110"},
		{"R:e=7@111", "c=+4@105"},
		{"R:e=8@115", ""},
		{"L:f=9@116", "b=3+@100"},
		{"L:g=0@105", "g=0+@105"}, // its window has passed
		{"L:z=z@999", "e=+7@111 e=+8@115 d=5+@110 f=9+@116"},
	} {
		pipeTo(d, step[0])
		emitsAt(t, out, step[1])
		d.RestartCold()
	}
}

func TestRecordsOfEqualTimeMatchInAWindowOfNoLength(t *testing.T) {
	d := streamtest.New(t, outerJoinOf(stream.Within(0)))
	pipeTo(d, "L:a=1@5", "R:a=2@5", "L:a=3@5", "L:a=4@6", "R:a=5@7")
	emits(t, d.Output("out", text, text), "a=1+2 a=3+2 a=4+")
}

func TestAJoinOfStreamsKeepsOnlyItsWindow(t *testing.T) {
	d := streamtest.New(t, outerJoinOf(stream.Within(10*milli).IdleTimeout(time.Second)))
	for i := range 30 {
		pipeTo(d, fmt.Sprintf("L:%d=l@%d", i, 100*i), fmt.Sprintf("R:%d=r@%d", i%2*i, 100*i+1))
	}
	d.Advance(time.Second)
	if out := d.Output("out", text, text).Read(); len(out) != 16+2*14 {
		t.Fatalf("the output is %v, want 16 matches and 14 of each side alone", out)
	}
	pipeTo(d, "L:old=l@1", "L:last=l@9000", "R:last=r@9000")
	// The timers are one for each record, each side's time, and the count of records.
	if left, right, timers := liveRows(t, d, "j-left"), liveRows(t, d, "j-right"), liveRows(t, d, "j-timers"); left != 1 || right != 1 || timers != 5 {
		t.Fatalf("%d left and %d right records are kept, and %d timers", left, right, timers)
	}
	if late := d.App().Stats().Late; late != 1 {
		t.Fatalf("%d records were late, want the old one", late)
	}
}

func TestAnIdleTimeoutLetsUnmatchedRecordsGo(t *testing.T) {
	d := streamtest.New(t, outerJoinOf(stream.Within(10*milli).IdleTimeout(time.Second)))
	out := d.Output("out", text, text)
	pipeTo(d, "L:a=1@5", "R:b=2@6")
	emits(t, out, "")
	d.Advance(time.Second)
	emitsAt(t, out, "a=1+@5 b=+2@6")
}

func TestRekeyedStreamsJoinOnAReplayAsTheyDidLive(t *testing.T) {
	const pairs = 3000
	log := newLog(t, 3, []string{"L", "R"})
	check(log.Append(t.Context(), recordsOf(2*pairs, func(i int64) (topic, key string, value, millis int64) {
		return []string{"L", "R"}[i%2], fmt.Sprint(i * i % 11), i / 2, 1 + 7*i
	})...))
	b := stream.NewBuilder("app")
	side := func(topic string) stream.Stream[string, int64] {
		return b.Stream(topic, text, number).SelectKey(func(_ string, id int64) string { return fmt.Sprint(id) })
	}
	matches := side("L").OuterJoin("j", side("R"), stream.Within(7*milli), func(l, r stream.Maybe[int64]) string { return fmt.Sprint(l.OK, r.OK) }).
		GroupBy(func(_, sides string) string { return sides }).Count("matches")
	sameRows(t, rowsOf(t, caughtUp(t, b, log), matches), map[string]int64{"true true": pairs})
}
