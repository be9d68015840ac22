package stream_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/weir/weir/stream"
	"github.com/weir/weir/stream/streamtest"
	"github.com/weir/weir/table"
)

type textContext = stream.Context[string, string]

func TestEventTimersFireInOrderOnceAndBeforeTheRecord(t *testing.T) {
	b := stream.NewBuilder("app")
	b.Stream("in", text, number).Process("p",
		func(c *textContext, key string, due int64) error {
			if c.Emit(key, "record"); due < 0 {
				c.CancelTimer("t")
			} else {
				c.SetTimer("t", time.UnixMilli(due))
			}
			return nil
		},
		func(c *textContext, key, name string) error {
			if c.Emit(key, fmt.Sprint(name, c.Time().UnixMilli())); key == "again" && c.Time().UnixMilli() < 40 {
				c.SetTimer(name, c.Time().Add(15*time.Millisecond))
			}
			return nil
		}).To("out", text, text)
	d := streamtest.New(t, b)
	in, out := d.Input("in", text, number), d.Output("out", text, text)
	for _, r := range []struct {
		key string
		due int64
	}{{"moved", 20}, {"moved", 30}, {"cancelled", 20}, {"cancelled", -1}, {"again", 10}, {"past", 1}} {
		in.PipeAt(r.key, r.due, time.UnixMilli(5))
	}
	emits(t, out, "moved=record moved=record cancelled=record cancelled=record again=record past=record past=t1")
	d.RestartCold()
	in.PipeAt("x", -1, time.UnixMilli(50))
	emits(t, out, "again=t10 again=t25 moved=t30 again=t40 x=record")
	d.Restart()
	in.PipeAt("x", -1, time.UnixMilli(99))
	emits(t, out, "x=record")
}

// The task with the timer gets no further record: only a survey moves its time.
func TestEventTimeReachesAPartitionWithNoRecords(t *testing.T) {
	b := stream.NewBuilder("app")
	b.Stream("in", text, number).Repartition("one").Filter(func(k string, _ int64) bool { return k == "a" }).Repartition("two").Process("p",
		func(c *textContext, _ string, due int64) error {
			c.SetTimer("t", time.UnixMilli(due))
			return nil
		},
		func(c *textContext, key, name string) error {
			c.Emit(key, name)
			return nil
		}).To("out", text, text)
	d := streamtest.New(t, b, streamtest.Partitions(4))
	in, out := d.Input("in", text, number), d.Output("out", text, text)
	in.PipeAt("a", 100, time.UnixMilli(1))
	in.PipeAt("b", 0, time.UnixMilli(99))
	emits(t, out, "")
	in.PipeAt("c", 0, time.UnixMilli(100))
	emits(t, out, "a=t")
}

func TestStateIsSortedSharedAndViewed(t *testing.T) {
	b := stream.NewBuilder("app")
	words := stream.NewState[string, string]("words")
	b.Stream("in", text, text).Process("keep", func(c *textContext, key, value string) error {
		c.Put(words, value, key)
		return nil
	}, nil, stream.Uses(words))
	take := func(c *textContext, from, to string) error {
		for word, key := range c.Range(words, from, to) {
			c.Emit(word, key)
			c.Delete(words, word)
		}
		return nil
	}
	b.Stream("take", text, text).Process("take", take, nil, stream.Uses(words)).To("out", text, text)
	b.Stream("wrong", text, text).Process("wrong", take, nil)
	d := streamtest.New(t, b, streamtest.LogOptions(quiet))
	for i, word := range []string{"d", "b", "a", "c"} {
		d.Input("in", text, text).Pipe(fmt.Sprint(i), word)
	}
	d.Input("take", text, text).Pipe("b", "d")
	emits(t, d.Output("out", text, text), "b=1 c=3")
	if key, ok, err := d.App().StateView(words).Get(t.Context(), "d"); key != "0" || !ok || err != nil {
		t.Fatalf("the view has %q, %v, %v", key, ok, err)
	}
	mentions(t, d.Input("wrong", text, text).Try(streamtest.Record[string, string]{}), "stream.Uses")
}

// liveRows counts the rows that a store's changelog leaves.
func liveRows(t *testing.T, d *streamtest.Driver, store string) (n int) {
	f := must(table.Follow(t.Context(), d.Log(), "app-"+store+"-changelog", text, text, table.NoCursor()))
	defer f.Close()
	for _, err := range f.All(t.Context()) {
		check(err)
		n++
	}
	return n
}

func TestDeduplicateForgetsAfterItsSpan(t *testing.T) {
	b := stream.NewBuilder("app")
	b.Stream("in", text, number).Deduplicate("once", 10*time.Millisecond, func(_ string, id int64) int64 { return id }).To("out", text, number)
	d := streamtest.New(t, b)
	in := d.Input("in", text, number)
	for _, r := range [][2]int64{{1, 100}, {2, 105}, {1, 95}, {1, 110}, {1, 111}, {2, 115}, {3, 500}} {
		in.PipeAt("k", r[0], time.UnixMilli(r[1]))
		d.RestartCold()
	}
	emits(t, d.Output("out", text, number), "k=1 k=2 k=1 k=3")
	if seen, due := liveRows(t, d, "once"), liveRows(t, d, "once-due"); seen != 1 || due != 1 {
		t.Fatalf("%d IDs and %d timers are kept, want the last alone", seen, due)
	}
}

func TestRollingEqualsAddingUpTheSpan(t *testing.T) {
	const span = 50
	plus, minus := func(a, v int64) int64 { return a + v }, func(a, v int64) int64 { return a - v }
	for seed, subtract := range []func(a, v int64) int64{minus, nil} {
		b := stream.NewBuilder("app")
		b.Stream("in", text, number).Rolling("sum", span*time.Millisecond, plus, subtract).
			MapValues(func(_ string, r stream.Rolled[int64, int64]) int64 { return r.Aggregate }).To("out", text, number)
		d := streamtest.New(t, b)
		rng, history := rand.New(rand.NewPCG(uint64(seed), 0)), map[string][][2]int64{}
		in, out := d.Input("in", text, number), d.Output("out", text, number)
		for i, now := 0, int64(0); i < 300; i++ {
			key, v, at := fmt.Sprint(rng.IntN(4)), rng.Int64N(1000), 1000+int64(i)*5-rng.Int64N(70)
			moved := at > now
			now = max(now, at)
			latest := func() int64 {
				return slices.MaxFunc(history[key], func(a, b [2]int64) int { return int(a[0] - b[0]) })[0]
			}
			for k, records := range history { // keys that time has passed are forgotten
				if moved && !slices.ContainsFunc(records, func(r [2]int64) bool { return r[0]+span > now }) {
					delete(history, k)
				}
			}
			history[key] = append(history[key], [2]int64{at, v})
			var want int64
			for _, r := range history[key] {
				if r[0] > latest()-span {
					want += r[1]
				}
			}
			in.PipeAt(key, v, time.UnixMilli(at))
			if got := out.Read(); len(got) != 1 || got[0].Value != want {
				t.Fatalf("seed %d, record %d: got %v, want %d", seed, i, got, want)
			}
			if i%100 == 50 {
				d.RestartCold()
			}
		}
		in.PipeAt("last", 1, time.UnixMilli(1e6))
		if n := liveRows(t, d, "sum") + liveRows(t, d, "sum-records") + liveRows(t, d, "sum-due"); n != 3 {
			t.Fatalf("%d rows are kept, want the three of the last record", n)
		}
	}
}
