package stream_test

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/stream"
	"github.com/weir/weir/stream/streamtest"
)

// The types below all have one shape to the compiler, so it builds their
// topology once.
func versionWith[T any]() *stream.Builder {
	b := stream.NewBuilder("app")
	b.Stream("in", text, number).GroupByKey().Aggregate("rows", func(row *T, _ int64) (*T, bool) { return new(T), true })
	return b
}

func sumsVersion(opts ...stream.Option) (*stream.Builder, stream.Stream[string, int64], stream.Table[string, int64]) {
	b := stream.NewBuilder("app")
	in := b.Stream("in", text, number)
	sums := in.GroupByKey().Aggregate("sums", add, opts...)
	sums.To("out", text, number)
	return b, in, sums
}

func tryStart(t *testing.T, b *stream.Builder, log *changelog.Log, opts ...stream.AppOption) error {
	app, err := b.Start(patient(t), log, opts...)
	if err != nil {
		return err
	}
	return errors.Join(app.CatchUp(patient(t)), app.Close())
}

func TestAChangeThatWouldMisreadStateIsRefused(t *testing.T) {
	log := newLog(t, 2, []string{"in"})
	check(log.Append(t.Context(), counting(3, 1, 1)...))
	check(tryStart(t, versionWith[struct{ Cents int64 }](), log))
	mentions(t, tryStart(t, versionWith[struct{ Total int64 }](), log), "upgrade_test.go:", `table "rows"`, "Cents")
	mentions(t, tryStart(t, versionWith[struct{ Cents string }](), log), "Cents")
	check(tryStart(t, versionWith[struct{ Cents, Items int64 }](), log))

	b, _, _ := sumsVersion()
	mentions(t, tryStart(t, b, log), `table "rows" is gone`, `DropTables("rows")`, `StartEmpty("sums")`)
	check(tryStart(t, b, log, stream.DropTables("rows"), stream.StartEmpty("sums")))
	if _, err := log.Topic(t.Context(), "app-rows-changelog"); !errors.Is(err, changelog.ErrNoTopic) {
		t.Fatalf("the dropped table's changelog: %v", err)
	}
	b, _, _ = sumsVersion(stream.KeySerde(serde.JSON[string]()))
	mentions(t, tryStart(t, b, log), "its key has changed")

	b, _, sums := sumsVersion()
	sums.Sink("ledger", newLedger())
	mentions(t, tryStart(t, b, log, stream.StartFromHistory("ledger")), `sink "ledger" is new`, "reset the app")

	b, in, sums := sumsVersion()
	in.Filter(func(string, int64) bool { return true }).To("more", text, number)
	check(log.Append(t.Context(), counting(1, 5, 5)...))
	sameRows(t, rowsOf(t, caughtUp(t, b, log), sums), map[string]int64{"0": 5})
}

func TestANewTableFromHistoryIsAsIfItHadAlwaysBeenThere(t *testing.T) {
	log := newLog(t, 3, []string{"in"})
	check(log.Append(t.Context(), counting(6, 1, 3)...))
	b, _, _ := sumsVersion()
	check(tryStart(t, b, log))
	check(log.Append(t.Context(), counting(6, 4, 4)...)) // for the app itself, not the replay

	b, in, sums := sumsVersion()
	var peeks, failAt atomic.Int64
	in.Peek(func(string, int64) { peeks.Add(1) })
	byValue := in.TryMapValues(func(_ context.Context, _ string, v int64) (int64, error) {
		if v == failAt.Load() {
			return 0, errors.New("the replay is cut short")
		}
		return v, nil
	}).GroupBy(func(_ string, v int64) string { return fmt.Sprint(v) }).Count("by-value")
	bySum := sums.GroupBy(func(_ string, sum int64) string { return fmt.Sprint(sum) }).Count("by-sum")
	fresh := in.GroupByKey().Count("fresh")
	opts := []stream.AppOption{stream.StartFromHistory("by-value", "by-sum"), stream.StartEmpty("fresh")}
	failAt.Store(3)
	mentions(t, tryStart(t, b, log, opts...), "from history", "cut short")
	failAt.Store(0)
	check(tryStart(t, b, log, opts...))

	app := caughtUp(t, b, log, opts...)
	sameRows(t, rowsOf(t, app, byValue), map[string]int64{"1": 6, "2": 6, "3": 6, "4": 6})
	sameRows(t, rowsOf(t, app, bySum), map[string]int64{"10": 6})
	if n, out := rowsOf(t, app, fresh)["0"], numbersOf(t, log, "out")["0"]; n != 1 || peeks.Load() != 6 || fmt.Sprint(out) != "[1 3 6 10]" {
		t.Fatalf("the empty table counts %d, Peek saw %d, and the output is %v", n, peeks.Load(), out)
	}
	if topics := fmt.Sprint(must(log.Topics(t.Context()))); len(must(log.Cursors(t.Context(), "app-replay1"))) > 0 || strings.Contains(topics, "replay") {
		t.Fatalf("the replay has left cursors or topics: %s", topics)
	}
}

func TestResetReprocessesFromTheStartOrATime(t *testing.T) {
	log := newLog(t, 2, []string{"in"})
	check(log.Append(t.Context(), counting(2, 1, 4)...))
	b := stream.NewBuilder("app")
	total := b.Stream("in", text, number, stream.FromEnd()).GroupBy(func(string, int64) string { return "all" }).Aggregate("total", add)
	mentions(t, stream.Reset(t.Context(), log, "app", time.Time{}), "no app of that name")
	app := caughtUp(t, b, log)
	mentions(t, stream.Reset(t.Context(), log, "app", time.Time{}), "close the app first")
	for from, want := range map[time.Time]int64{{}: 20, time.UnixMilli(3): 14} {
		check(errors.Join(app.Close(), stream.Reset(t.Context(), log, "app", from)))
		app = caughtUp(t, b, log)
		sameRows(t, rowsOf(t, app, total), map[string]int64{"all": want})
	}
}

func TestATableIsSeededOnce(t *testing.T) {
	log := newLog(t, 3, []string{"in"})
	check(log.CreateTopic(t.Context(), "old", changelog.TopicConfig{Partitions: 2, Policy: changelog.Compact}))
	check(log.Append(t.Context(), record("old", "0", 100, 1), record("old", "1", 200, 1), record("old", "9", 900, 1),
		changelog.Record{Topic: "old", Key: []byte("1"), Tombstone: true}))
	b, _, sums := sumsVersion()
	mentions(t, tryStart(t, b, log, stream.Seed(sums, "app-sums-changelog", text, number)), "own changelog")
	for round := int64(1); round <= 2; round++ {
		check(log.Append(t.Context(), counting(2, 1, 1)...))
		app := caughtUp(t, b, log, stream.Seed(sums, "old", text, number))
		sameRows(t, rowsOf(t, app, sums), map[string]int64{"0": 100 + round, "1": round, "9": 900})
		check(app.Close())
	}
}

// A verdict is a test that only notes its failure.
type verdict struct {
	example
	err error
}

func (v *verdict) Fatal(args ...any) { v.err = errors.New(fmt.Sprint(args...)) }

func TestATestChecksAnUpgradeAgainstAFile(t *testing.T) {
	file := filepath.Join(t.TempDir(), "testdata", "topology.json")
	judge := func(b *stream.Builder) error {
		var v verdict
		streamtest.CheckUpgrade(&v, b, file)
		return v.err
	}
	t.Setenv("WEIR_UPDATE", "1")
	check(judge(versionWith[struct{ Cents int64 }]()))
	mentions(t, judge(versionWith[struct{ Total int64 }]()), "Cents")
	t.Setenv("WEIR_UPDATE", "")
	check(judge(versionWith[struct{ Cents int64 }]()))
	mentions(t, judge(versionWith[struct{ Cents, Items int64 }]()), "WEIR_UPDATE=1")
}
