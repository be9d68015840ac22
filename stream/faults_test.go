package stream_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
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

func TestExactlyOnceThroughAbortsAndRevocations(t *testing.T) {
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			faults := drivertest.NewFaults(seed, drivertest.Rates{Abort: 0.1, Unknown: 0.1, Fence: 0.05, Revoke: 0.05})
			log := newLog(t, 3, []string{"in"}, func(o *core.Options) { o.Wrap = faults.Wrap })
			b := stream.NewBuilder("app")
			counts := b.Stream("in", text, number).
				GroupBy(func(_ string, v int64) string { return fmt.Sprint(v) }).
				Aggregate("counts", func(n, _ int64) (int64, bool) { return n + 1, true })
			counts.To("out", text, number)
			check(log.CreateTopic(t.Context(), "out", changelog.TopicConfig{Partitions: 2}))
			app := must(b.Start(t.Context(), log))

			rng, want := rand.New(rand.NewPCG(seed, 0)), map[string]int64{}
			for now := int64(0); faults.Counts().Least() < 3; {
				var records []changelog.Record
				for range 50 {
					v := rng.Int64N(20)
					now++
					records = append(records, record("in", fmt.Sprint(rng.IntN(100)), v, now))
					want[fmt.Sprint(v)]++
				}
				if check(log.Append(t.Context(), records...)); rng.IntN(2) == 0 {
					check(app.CatchUp(patient(t)))
				}
			}
			faults.Calm()
			check(app.CatchUp(patient(t)))
			sameRows(t, rowsOf(t, app, counts), want)
			out := numbersOf(t, log, "out")
			for key, n := range want {
				for i, got := range out[key] {
					if got != int64(i+1) || len(out[key]) != int(n) {
						t.Fatalf("the output of %s is %v, want 1 to %d", key, out[key], n)
					}
				}
			}
			if len(out) != len(want) {
				t.Fatalf("%d keys came out, want %d", len(out), len(want))
			}
		})
	}
}

// One partition has nearly all the records, and more than a lane queues.
func TestARepartitionKeepsTimeOrderAcrossUnevenPartitions(t *testing.T) {
	log := newLog(t, 4, []string{"in"}, changelog.MemoryBudget(8<<20))
	const total = 60_000
	rng := rand.New(rand.NewPCG(1, 0))
	var records []changelog.Record
	for i := range int64(total) {
		key := "busy"
		if rng.IntN(10) == 0 && i < total/2 || i%5000 == 0 {
			key = fmt.Sprint(rng.IntN(8))
		}
		records = append(records, record("in", key, i+1, i+1))
	}
	check(log.Append(t.Context(), records...))

	b := stream.NewBuilder("app")
	inOrder := func(last, v int64) (int64, bool) {
		if v != last+1 {
			panic(fmt.Sprint(v, " came after ", last))
		}
		return v, true
	}
	last := b.Stream("in", text, number).
		Repartition("first", stream.Partitions(3)).
		GroupBy(func(string, int64) string { return "all" }).
		Aggregate("last", inOrder)
	// Stopping part-way leaves some lanes ahead of others.
	for range 3 {
		app := must(b.Start(t.Context(), log, stream.CommitInterval(time.Millisecond)))
		for change, err := range app.View(last).Watch(patient(t)) {
			if check(err); !change.Initial || change.Value == total {
				break
			}
		}
		check(app.Close())
	}
	sameRows(t, rowsOf(t, caughtUp(t, b, log), last), map[string]int64{"all": total})
}

func TestConsumedRepartitionRecordsArePurged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := newLog(t, 1, []string{"in"})
		check(log.Append(t.Context(), record("in", "a", 1, 1), record("in", "b", 1, 2)))
		b := stream.NewBuilder("app")
		b.Stream("in", text, number).GroupBy(func(string, int64) string { return "all" }).Count("n")
		caughtUp(t, b, log)
		time.Sleep(time.Minute) // of the bubble's time
		if bounds := must((*core.Log)(log).Driver().Bounds(t.Context(), "app-n-repartition")); bounds[0].Start != 2 || bounds[0].End != 2 {
			t.Fatalf("the repartition holds %+v", bounds)
		}
	})
}

func TestASkippedRecordLeavesNoPartialEffect(t *testing.T) {
	b := stream.NewBuilder("app")
	in := b.Stream("in", text, number)
	in.To("copy", text, number)
	lists := in.GroupByKey().Aggregate("seen", func(seen map[int64]bool, v int64) (map[int64]bool, bool) {
		if seen == nil {
			seen = map[int64]bool{}
		}
		if seen[v] = true; v == 2 {
			panic("after changing the row in place")
		}
		return seen, true
	})
	in.TryMapValues(func(_ context.Context, _ string, v int64) (int64, error) {
		if v == 4 {
			return 0, errors.New("after the other branches")
		}
		return v, nil
	})
	d := streamtest.New(t, b, streamtest.AppOptions(stream.DeadLetters("dead")), streamtest.LogOptions(quiet))
	var records []streamtest.Record[string, int64]
	for v := range int64(6) {
		records = append(records, streamtest.Record[string, int64]{Key: "k", Value: v})
	}
	d.Input("in", text, number).Send(records...)
	d.Input("in", text, serde.Bytes()).Pipe("k", []byte("short"))

	emits(t, d.Output("copy", text, number), "k=0 k=1 k=3 k=5")
	if seen, _ := d.Get(lists, "k"); !slices.Equal(slices.Sorted(maps.Keys(seen)), []int64{0, 1, 3, 5}) {
		t.Fatalf("the row is %v", seen)
	}
	dead := d.Output("dead", text, serde.Bytes()).Read()
	if len(dead) != 3 || string(dead[2].Value) != "short" || string(dead[1].Headers[0].Value) != "after the other branches" || d.App().Stats().Skipped != 3 {
		t.Fatalf("dead letters: %#v", dead)
	}
}

func TestAnInputTableThatMissedDeletesIsReconciled(t *testing.T) {
	log := newLog(t, 0, nil, changelog.ManualCompaction(), changelog.TombstoneHold(time.Nanosecond))
	check(log.CreateTopic(t.Context(), "in", changelog.TopicConfig{Settings: map[string]string{"cleanup.policy": "compact", "delete.retention.ms": "0"}}))
	check(log.CreateTopic(t.Context(), "out", changelog.TopicConfig{}))
	check(log.Append(t.Context(), record("in", "gone", 1, 1), record("in", "same", 2, 2), record("in", "changed", 3, 3)))
	b := stream.NewBuilder("app")
	table := b.Table("in", text, number)
	table.To("out", text, number)
	check(caughtUp(t, b, log).Close())

	check(log.Append(t.Context(), changelog.Record{Topic: "in", Key: []byte("gone"), Tombstone: true}, record("in", "changed", 4, 4)))
	for ctx, left := patient(t), 3; left > 2; {
		must(log.Compact(ctx, "in"))
		left = 0
		for _, err := range log.Read(ctx, "in") {
			check(err)
			left++
		}
	}
	sameRows(t, rowsOf(t, caughtUp(t, b, log), table), map[string]int64{"same": 2, "changed": 4})
	var out []string
	for r, err := range log.Read(t.Context(), "out") {
		check(err)
		out = append(out, fmt.Sprint(string(r.Key), len(r.Value)))
	}
	if want := []string{"gone8", "same8", "changed8", "gone0", "changed8"}; !slices.Equal(out, want) {
		t.Fatalf("output is %v, want %v", out, want)
	}
}
