package stream_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/driver/drivertest"
	"github.com/weir/weir/stream"
)

func recordsOf(n int64, f func(i int64) (topic, key string, value, millis int64)) (records []changelog.Record) {
	for i := range n {
		records = append(records, record(f(i)))
	}
	return records
}

// aYear returns ordered history, in bursts. Each of its sources has about half the
// records of the one before, and falls silent earlier in the year.
func aYear(n int64) []changelog.Record {
	const start, year = 1_600_000_000_000, 365 * 24 * 3600 * 1000
	random, now := rand.New(rand.NewPCG(1, 0)), int64(start)
	return recordsOf(n, func(i int64) (string, string, int64, int64) {
		source := 0
		for source < 7 && random.IntN(2) == 0 && i < n-int64(source)*n/10 {
			source++
		}
		now = max(now+random.Int64N(9000), start+year*(i/20*20)/n)
		return "in", fmt.Sprint(source), random.Int64N(5), now
	})
}

// finalsOf returns each window of the topic "out", which must be there once.
func finalsOf(t *testing.T, log *changelog.Log) map[string]int64 {
	finals := map[string]int64{}
	for window, values := range numbersOf(t, log, "out") {
		if finals[window] = values[0]; len(values) > 1 {
			t.Fatalf("%s came out as %v", window, values)
		}
	}
	return finals
}

func TestAYearOfHistoryHasNoLateRecord(t *testing.T) {
	history := aYear(20_000)
	want, end := map[string]int64{}, history[len(history)-1].Time
	for _, r := range history {
		if start := r.Time.Truncate(time.Minute); !start.Add(70 * time.Second).After(end) {
			want[fmt.Sprintf("%d[%d,%d]", must(number.Decode(r.Value)), start.UnixMilli(), start.UnixMilli()+60_000)]++
		}
	}
	for _, c := range []struct {
		partitions int
		live       bool // the input is appended while the app runs
	}{{1, false}, {8, false}, {8, true}} {
		for _, kind := range []string{"Count", "Aggregate"} { // the second merges its input in time order
			t.Run(fmt.Sprintf("%+v %s", c, kind), func(t *testing.T) {
				log, records := newLog(t, c.partitions, []string{"in"}), slices.Clone(history)
				for i, r := range records {
					records[i].Pinned, records[i].Partition = true, int(r.Key[0]-'0')%c.partitions
				}
				b := stream.NewBuilder("app")
				minutes := b.Stream("in", text, number).GroupBy(func(_ string, v int64) string { return fmt.Sprint(v) }).
					Window(stream.Tumbling(time.Minute).Grace(10 * time.Second))
				if kind == "Count" {
					minutes.Count("n").Final().To("out", spans{}, number)
				} else {
					minutes.Aggregate("n", func(n, _ int64) (int64, bool) { return n + 1, true }).Final().To("out", spans{}, number)
				}
				if !c.live {
					check(log.Append(t.Context(), records...))
					records = nil
				}
				app := must(b.Start(t.Context(), log, stream.CommitInterval(time.Millisecond)))
				for i, chunk := range slices.Collect(slices.Chunk(records, 199)) {
					if check(log.Append(t.Context(), chunk...)); i%5 == 0 {
						check(app.CatchUp(patient(t)))
					}
				}
				if check(app.CatchUp(patient(t))); app.Stats().Late != 0 {
					t.Fatalf("%d records were late", app.Stats().Late)
				}
				sameRows(t, finalsOf(t, log), want)
			})
		}
	}
}

// One input has nothing for the window's partition but its first record, so only
// its writers' word moves its time, and moves it far.
func TestOneInputsTimeDoesNotOvertakeAnothersRecords(t *testing.T) {
	const total = 30_000
	log := newLog(t, 2, []string{"sparse", "dense"})
	check(log.Append(t.Context(), record("sparse", "a", 1, 1), record("sparse", "a", 0, 10*total)))
	check(log.Append(t.Context(), recordsOf(total, func(i int64) (string, string, int64, int64) { return "dense", "a", 1, 1 + i })...))
	for i, dense := range []func(stream.Stream[string, int64]) stream.Stream[string, int64]{
		func(s stream.Stream[string, int64]) stream.Stream[string, int64] { return s },
		func(s stream.Stream[string, int64]) stream.Stream[string, int64] { return s.Repartition("dense") },
	} {
		b := stream.NewBuilder(fmt.Sprint("app", i))
		b.Stream("sparse", text, number).Filter(func(_ string, v int64) bool { return v > 0 }).Repartition("sparse").
			Merge(dense(b.Stream("dense", text, number))).GroupByKey().Window(stream.Tumbling(100 * milli)).Count("n")
		if late := caughtUp(t, b, log).Stats().Late; late != 0 {
			t.Fatalf("%d records were late", late)
		}
	}
}

// windowsUnder returns the final windows of every kind, for input in time order.
func windowsUnder(t *testing.T, log *changelog.Log, done func()) map[string]int64 {
	b := stream.NewBuilder("app")
	in := b.Stream("in", text, number)
	group := func(kind string) stream.Grouped[string, int64] {
		return in.GroupBy(func(_ string, v int64) string { return fmt.Sprint(kind, v) })
	}
	group("hopping").Window(stream.Hopping(30*milli, 20*milli)).Aggregate("h", add).Final().To("out", spans{}, number)
	group("sliding").Window(stream.Sliding(30*milli)).Aggregate("l", add).Final().To("out", spans{}, number)
	group("session").Sessions(stream.Session(15*milli)).Count("s").Final().To("out", spans{}, number)
	app := must(b.Start(t.Context(), log, stream.CommitInterval(time.Millisecond)))
	random := rand.New(rand.NewPCG(1, 0))
	records := recordsOf(1500, func(i int64) (string, string, int64, int64) {
		return "in", fmt.Sprint(random.IntN(50)), random.Int64N(5), 1 + 3*i + random.Int64N(3)
	})
	for chunk := range slices.Chunk(records, 100) {
		check(log.Append(t.Context(), chunk...))
		check(app.CatchUp(patient(t)))
	}
	done()
	check(app.CatchUp(patient(t)))
	return finalsOf(t, log)
}

func TestFinalEmitsEachWindowOnceThroughFaults(t *testing.T) {
	want := windowsUnder(t, newLog(t, 1, []string{"in"}), func() {})
	if len(want) < 1000 {
		t.Fatalf("only %d windows closed", len(want))
	}
	faults := drivertest.NewFaults(1, drivertest.Rates{Abort: 0.1, Unknown: 0.1, Fence: 0.03, Revoke: 0.03})
	log := newLog(t, 3, []string{"in"}, changelog.MemoryBudget(8<<20), func(o *core.Options) { o.Wrap = faults.Wrap })
	sameRows(t, windowsUnder(t, log, faults.Calm), want)
}

func TestOneLongSessionIsExtendedInPlace(t *testing.T) {
	const total = 30_000
	log := newLog(t, 1, []string{"in"})
	check(log.Append(t.Context(), recordsOf(total, func(i int64) (string, string, int64, int64) { return "in", "hot", 1, 1 + i })...))
	b := stream.NewBuilder("app")
	sessions := b.Stream("in", text, number).GroupByKey().Sessions(stream.Session(time.Hour)).
		Aggregate("s", add, func(int64, int64) int64 { panic("one session was merged with itself") })
	whole := windowKey{Key: "hot", Start: time.UnixMilli(1).UTC(), End: time.UnixMilli(total).UTC()}
	sameRows(t, rowsOf(t, caughtUp(t, b, log), sessions), map[windowKey]int64{whole: total})
}
