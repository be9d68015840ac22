package stream_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/driver/drivertest"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/stream"
	"github.com/weir/weir/stream/streamtest"
)

// counting returns records of some keys, in which each key's values count from one.
func counting(keys, from, to int64) (records []changelog.Record) {
	for v := from; v <= to; v++ {
		for k := range keys {
			records = append(records, record("in", fmt.Sprint(k), v, v))
		}
	}
	return records
}

func countsUpTo(t *testing.T, got map[string][]int64, keys int, last int64) {
	t.Helper()
	for key, values := range got {
		for i, v := range values {
			if v != int64(i+1) || len(values) != int(last) {
				t.Fatalf("key %s has %v, want 1 to %d", key, values, last)
			}
		}
	}
	if len(got) != keys {
		t.Fatalf("there are %d keys, want %d", len(got), keys)
	}
}

func TestCallsRunSideBySideUpToTheLimitAndInTurnForAKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := newLog(t, 3, []string{"in"})
		check(log.Append(t.Context(), counting(40, 1, 5)...))
		var mu sync.Mutex
		busy, most, last := map[string]bool{}, 0, map[string]int64{}
		b := stream.NewBuilder("app")
		b.Stream("in", text, number).Call("slow", func(_ context.Context, k string, v int64) (int64, error) {
			mu.Lock()
			if busy[k] || last[k] != v-1 {
				t.Errorf("key %s: call %d began out of turn", k, v)
			}
			busy[k], last[k] = true, v
			most = max(most, len(busy))
			mu.Unlock()
			time.Sleep(time.Duration(10-v) * time.Second) // of the bubble's time
			mu.Lock()
			defer mu.Unlock()
			delete(busy, k)
			return v, nil
		}, stream.Concurrency(16)).To("out", text, number)
		caughtUp(t, b, log, stream.Workers(1))
		if countsUpTo(t, numbersOf(t, log, "out"), 40, 5); most != 16 {
			t.Fatalf("at most %d calls ran at once, want 16", most)
		}
	})
}

func TestCallsWithNoKeyDoNotWaitForOneAnother(t *testing.T) {
	log := newLog(t, 1, []string{"in"})
	check(log.Append(t.Context(), changelog.Record{Topic: "in", Value: []byte("a")}, changelog.Record{Topic: "in", Value: []byte("b")}))
	meet := make(chan struct{})
	b := stream.NewBuilder("app")
	b.Stream("in", serde.Nullable(text), text).ForEach("meet", func(ctx context.Context, _ *string, _ string) error {
		select {
		case meet <- struct{}{}:
		case <-meet:
		case <-ctx.Done():
		}
		return ctx.Err()
	}, stream.Timeout(2*time.Minute), stream.Retries(0, 0))
	caughtUp(t, b, log)
}

func TestAFailingCallIsRetriedAndThenABadRecord(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := newLog(t, 1, []string{"in"})
		for _, key := range []string{"flaky", "hangs", "hopeless", "panics"} {
			check(log.Append(t.Context(), record("in", key, 1, 1)))
		}
		var mu sync.Mutex
		tries := map[string]int{}
		b := stream.NewBuilder("app")
		b.Stream("in", text, number).Call("slow", func(ctx context.Context, k string, v int64) (int64, error) {
			mu.Lock()
			tries[k]++
			n := tries[k]
			mu.Unlock()
			switch {
			case k == "hangs":
				<-ctx.Done()
				return 0, ctx.Err()
			case k == "hopeless":
				return 0, stream.Permanent(errors.New("no such card"))
			case k == "panics":
				panic("oh")
			case n < 3:
				return 0, errors.New("busy")
			}
			return v, nil
		}, stream.Retries(3, time.Second), stream.Timeout(time.Second)).To("out", text, number)
		app := caughtUp(t, b, log, stream.SkipBadRecords())
		sameRows(t, tries, map[string]int{"flaky": 3, "hangs": 4, "hopeless": 1, "panics": 1})
		if countsUpTo(t, numbersOf(t, log, "out"), 1, 1); app.Stats().Skipped != 3 {
			t.Fatalf("stats: %+v", app.Stats())
		}
	})
}

func TestCloseEndsACallAndItsRecordIsNotCommitted(t *testing.T) {
	log := newLog(t, 1, []string{"in"})
	check(log.Append(t.Context(), counting(1, 1, 3)...))
	stuck := make(chan struct{})
	var hung atomic.Bool
	b := stream.NewBuilder("app")
	b.Stream("in", text, number).Call("slow", func(ctx context.Context, _ string, v int64) (int64, error) {
		if v == 2 && !hung.Swap(true) {
			close(stuck)
			<-ctx.Done()
			return 0, ctx.Err()
		}
		return v, nil
	}, stream.Timeout(time.Hour)).To("out", text, number)
	app := must(b.Start(t.Context(), log, stream.SkipBadRecords()))
	<-stuck
	check(app.Close())
	caughtUp(t, b, log)
	countsUpTo(t, numbersOf(t, log, "out"), 1, 3)
}

func TestCallsKeepTimeOrderAndEventTimeForLaterSteps(t *testing.T) {
	b := stream.NewBuilder("app")
	b.Stream("in", text, number).
		Call("slow", func(_ context.Context, _ string, v int64) (int64, error) { return v, nil }).
		Deduplicate("once", 10*time.Millisecond, func(_ string, v int64) int64 { return v }).
		To("out", text, number)
	d := streamtest.New(t, b, streamtest.Partitions(3))
	for _, at := range []int64{1, 5, 20, 25} {
		d.Input("in", text, number).PipeAt("k", 7, time.UnixMilli(at))
	}
	emits(t, d.Output("out", text, number), "k=7 k=7")
}

// A ledger is a sink that now and then fails, before or after it has written.
type ledger struct {
	sync.Mutex
	values    map[string][]int64
	positions map[int]stream.Position
	writes    int
}

func newLedger() *ledger {
	return &ledger{values: map[string][]int64{}, positions: map[int]stream.Position{}}
}

func (l *ledger) Open(_ context.Context, partition int) (stream.SinkWriter[string, int64], stream.Position, error) {
	l.Lock()
	defer l.Unlock()
	return func(_ context.Context, changes []stream.Pair[string, stream.Change[int64]], after stream.Position) error {
		l.Lock()
		defer l.Unlock()
		if l.writes++; l.writes%7 == 1 {
			return stream.ErrUnavailable
		}
		for _, c := range changes {
			if l.values[c.Key] = append(l.values[c.Key], c.Value.Value); c.Value.Deleted {
				delete(l.values, c.Key)
			}
		}
		if l.positions[partition] = after; l.writes%7 == 3 {
			return stream.ErrUnavailable
		}
		return nil
	}, l.positions[partition], nil
}

func TestEffectsFollowTheCommitThroughFaults(t *testing.T) {
	faults := drivertest.NewFaults(1, drivertest.Rates{Abort: 0.1, Unknown: 0.1, Fence: 0.05, Revoke: 0.05})
	log := newLog(t, 2, []string{"in"}, func(o *core.Options) { o.Wrap = faults.Wrap })
	sink := newLedger()
	var seen sync.Map
	var stamps atomic.Int64
	b := stream.NewBuilder("app")
	in := b.Stream("in", text, number)
	in.Sink("ledger", sink)
	// A record that is processed again gets another stamp.
	stamped := in.MapValues(func(string, int64) int64 { return stamps.Add(1) })
	stamped.To("out", text, number)
	stamped.ForEach("seen", func(_ context.Context, _ string, stamp int64) error {
		seen.Store(stamp, true)
		return nil
	})
	app := must(b.Start(t.Context(), log))
	var last int64
	for faults.Counts().Least() < 3 || last < 20 {
		last++
		check(errors.Join(log.Append(t.Context(), counting(8, last, last)...), app.CatchUp(patient(t))))
	}
	faults.Calm()
	check(errors.Join(app.CatchUp(patient(t)), app.Close()))
	countsUpTo(t, sink.values, 8, last)

	var committed, called []int64
	for _, stamps := range numbersOf(t, log, "out") {
		committed = append(committed, stamps...)
	}
	for stamp := range seen.Range {
		called = append(called, stamp.(int64))
	}
	slices.Sort(committed)
	if slices.Sort(called); !slices.Equal(called, committed) {
		t.Fatalf("ForEach saw %v, and %v are committed", called, committed)
	}
}

func TestASinkGetsDeletesAndNoticesALoss(t *testing.T) {
	log, sink := newLog(t, 1, []string{"in"}), newLedger()
	b := stream.NewBuilder("app")
	b.Table("in", text, number).Sink("ledger", sink)
	check(log.Append(t.Context(), append(counting(2, 1, 2), changelog.Record{Topic: "in", Key: []byte("0"), Tombstone: true})...))
	check(caughtUp(t, b, log).Close())
	countsUpTo(t, sink.values, 1, 2)

	// After a reset the count starts again, and is not taken for a repeat.
	clear(sink.values)
	check(stream.Reset(t.Context(), log, "app", time.Time{}))
	check(caughtUp(t, b, log).Close())
	countsUpTo(t, sink.values, 1, 2)

	clear(sink.positions)
	check(log.Append(t.Context(), counting(1, 3, 3)...))
	mentions(t, must(b.Start(t.Context(), log, stream.SkipBadRecords())).Wait(patient(t)), `sink "ledger"`, "had taken 5", "reset the app")
}

func TestDeadLettersAreSentAgainOnce(t *testing.T) {
	log := newLog(t, 3, []string{"in"})
	check(log.Append(t.Context(), counting(6, 1, 1)...))
	var mended atomic.Bool
	b := stream.NewBuilder("app")
	b.Stream("in", text, number).TryMapValues(func(_ context.Context, k string, v int64) (int64, error) {
		if k < "4" && !mended.Load() {
			return 0, errors.New("not yet")
		}
		return v, nil
	}).To("out", text, number)
	app := caughtUp(t, b, log, stream.DeadLetters("dead"))
	mended.Store(true)
	for _, want := range []int{4, 0} {
		if sent, err := stream.Resend(t.Context(), log, "dead"); sent != want || err != nil {
			t.Fatalf("sent %d, want %d: %v", sent, want, err)
		}
	}
	check(app.CatchUp(patient(t)))
	countsUpTo(t, numbersOf(t, log, "out"), 6, 1)
	_, err := stream.Resend(t.Context(), log, "out")
	mentions(t, err, "no dead letter")
}

func TestWhatATimerEmitsIsSkippedOnlyOnceItIsARecord(t *testing.T) {
	for _, repartition := range []bool{false, true} {
		log := newLog(t, 1, []string{"in"})
		for _, at := range []int64{1, 10} {
			check(log.Append(t.Context(), changelog.Record{Topic: "in", Key: []byte("k"), Value: []byte("v"), Time: time.UnixMilli(at)}))
		}
		b := stream.NewBuilder("app")
		rung := b.Stream("in", text, text).Process("alarm",
			func(c *stream.Context[string, string], _, _ string) error {
				c.SetTimer("ring", c.Time().Add(5*time.Millisecond))
				return nil
			},
			func(c *stream.Context[string, string], key, name string) error {
				c.Emit(key, name)
				return nil
			})
		if repartition {
			rung = rung.Repartition("rung")
		}
		rung.Peek(func(string, string) { panic("deaf") })
		if !repartition {
			mentions(t, tryStart(t, b, log, stream.DeadLetters("dead")), `timer "ring" of key "k"`, "no record to skip", "Repartition")
		} else if stats := caughtUp(t, b, log, stream.DeadLetters("dead")).Stats(); stats.Skipped != 1 {
			t.Fatalf("stats: %+v", stats)
		}
	}
}
