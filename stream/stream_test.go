package stream_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/internal/placement"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/stream"
	"github.com/weir/weir/stream/streamtest"
)

func TestAZeroIsAValueAndOnlyFalseDeletes(t *testing.T) {
	b := stream.NewBuilder("app")
	sums := b.Stream("in", text, number).GroupByKey().Aggregate("sums", func(sum, v int64) (int64, bool) { return sum + v, v != 99 })
	sums.To("out", text, number)
	sums.ToStream().To("updates", text, number)
	d := streamtest.New(t, b)
	in := d.Input("in", text, number)
	for _, v := range []int64{0, 2, -2, 99, 5} {
		in.Pipe("", v)
	}
	emits(t, d.Output("out", text, number), "=0 =2 =0 =∅ =5")
	emits(t, d.Output("updates", text, number), "=0 =2 =0 =5")
	d.RestartCold()
	sameRows(t, d.Map(sums), map[string]int64{"": 5})
}

func TestStateSurvivesRestartsAcrossARepartition(t *testing.T) {
	b := stream.NewBuilder("app")
	counts := b.Stream("in", text, number).GroupBy(func(_ string, v int64) string { return fmt.Sprint(v % 3) }).Count("counts")
	d := streamtest.New(t, b, streamtest.Partitions(3))
	for round, restart := range []func(){d.Restart, d.RestartCold, d.Restart} {
		for v := range int64(6) {
			d.Input("in", text, number).Pipe(fmt.Sprint("k", v), v)
		}
		restart()
		n := int64(2*round + 2)
		sameRows(t, d.Map(counts), map[string]int64{"0": n, "1": n, "2": n})
		if restored := d.App().Stats().Restored; (restored > 0) != (round == 1) {
			t.Fatalf("round %d replayed %d changelog records", round, restored)
		}
	}
}

func TestAViewFindsKeysThatTheTopicEncodesInAnotherWay(t *testing.T) {
	b := stream.NewBuilder("app")
	table := b.Table("in", number, number)
	d := streamtest.New(t, b, streamtest.Partitions(5))
	for k := range int64(20) {
		d.Input("in", number, number).Pipe(k-10, k)
		if v, ok := d.Get(table, k-10); !ok || v != k {
			t.Fatalf("key %d is %d, %v", k-10, v, ok)
		}
	}
	if rows := d.Rows(table); len(rows) != 20 || rows[0].Key != -10 || rows[19].Key != 9 {
		t.Fatalf("rows are not in key order: %v", rows)
	}
}

func TestNulls(t *testing.T) {
	b := stream.NewBuilder("app")
	b.Stream("in", text, number).To("out", text, number)
	d := streamtest.New(t, b, streamtest.LogOptions(quiet))
	d.Input("in", text, number).Delete("a")
	if stats := d.App().Stats(); stats.Null != 1 || stats.Written != 0 {
		t.Fatalf("after a null value: %+v", stats)
	}
	err := d.Input("in", serde.Nullable(text), number).Try(streamtest.Record[*string, int64]{})
	if bad, ok := errors.AsType[*stream.RecordError](err); !ok || bad.Topic != "in" || bad.Offset != 1 {
		t.Fatalf("after a null key: %v", err)
	}
	mentions(t, err, "serde.Nullable")
}

func TestStartReportsEveryMistakeWithItsLine(t *testing.T) {
	type hidden struct{ n int }
	b := stream.NewBuilder("app")
	in := b.Stream("in", text, number, stream.Partitions(2))
	in.GroupByKey().Count("n")
	in.GroupByKey().Count("n", stream.ValueSerde(text))
	in.Filter(nil).To("../out", text, number)
	in.GroupByKey().Aggregate("h", func(h hidden, _ int64) (hidden, bool) { return hidden{h.n + 1}, true })
	in.Filter(func(string, int64) bool { return true }).EventTime(func(string, int64) time.Time { return time.Now() })
	_, err := b.Start(t.Context(), newLog(t, 1, []string{"in"}), stream.Workers(0))
	mentions(t, err, "stream_test.go:", "no use for Partitions", `"n" is already used`, "stores nothing that ValueSerde",
		"a function is nil", "../out", "cannot be stored", "follow the source directly", "Workers is 0")
}

func TestTopicsThatDoNotFitAreRefused(t *testing.T) {
	log := newLog(t, 2, []string{"two"})
	check(log.CreateTopic(t.Context(), "three", changelog.TopicConfig{Partitions: 3}))
	start := func(topics ...string) error {
		b := stream.NewBuilder("app")
		in := b.Stream(topics[0], text, number)
		for _, topic := range topics[1:] {
			in = in.Merge(b.Stream(topic, text, number))
		}
		in.GroupByKey().Count("n")
		app, err := b.Start(patient(t), log)
		if err == nil {
			err = errors.Join(app.CatchUp(patient(t)), app.Close())
		}
		return err
	}
	mentions(t, start("tow"), "tow", "create it")
	mentions(t, start("two", "three"), `"two" has 2 partitions`, "Repartition")
	check(start("two"))
	mentions(t, start("three"), "app-n-changelog", "partitions")
}

func TestAnotherHashIsNoticedAndSaramasCanBeRead(t *testing.T) {
	log := newLog(t, 4, []string{"in"})
	write := stream.NewBuilder("write")
	write.Stream("in", text, number).To("sarama", text, number, stream.SaramaPartitioning())
	for i := range int64(40) {
		check(log.Append(t.Context(), record("in", fmt.Sprint("k", i), i, i)))
	}
	caughtUp(t, write, log)
	for r, err := range log.Read(t.Context(), "sarama") {
		if err != nil || r.Partition != placement.Sarama(r.Key, 4) {
			t.Fatalf("%s is in partition %d: %v", r.Key, r.Partition, err)
		}
	}

	wrong := stream.NewBuilder("wrong")
	wrong.Table("sarama", text, number)
	mentions(t, must(wrong.Start(t.Context(), log)).Wait(patient(t)), "another hash", "SaramaPartitioning")

	right := stream.NewBuilder("right")
	table := right.Table("sarama", text, number, stream.SaramaPartitioning())
	view := caughtUp(t, right, log).View(table)
	for i := range int64(40) {
		if v, ok, err := view.Get(t.Context(), fmt.Sprint("k", i)); v != i || !ok || err != nil {
			t.Fatalf("k%d is %d, %v, %v", i, v, ok, err)
		}
	}
}

func TestWhereANewAppStarts(t *testing.T) {
	for name, c := range map[string]struct {
		opts []stream.Option
		want int64
	}{
		"oldest": {nil, 1111}, "end": {[]stream.Option{stream.FromEnd()}, 1100}, "time": {[]stream.Option{stream.FromTime(time.UnixMilli(15))}, 1110},
	} {
		t.Run(name, func(t *testing.T) {
			log := newLog(t, 2, []string{"in"})
			check(log.Append(t.Context(), record("in", "k", 1, 10), record("in", "k", 10, 20)))
			b := stream.NewBuilder("app")
			sums := b.Stream("in", text, number, c.opts...).GroupByKey().Aggregate("sums", add)
			app := must(b.Start(t.Context(), log))
			check(log.Append(t.Context(), record("in", "k", 100, 30)))
			check(errors.Join(app.CatchUp(patient(t)), app.Close()))
			check(log.Append(t.Context(), record("in", "k", 1000, 5)))
			sameRows(t, rowsOf(t, caughtUp(t, b, log), sums), map[string]int64{"k": c.want})
		})
	}
}

func TestAClosedAppSaysSo(t *testing.T) {
	b := stream.NewBuilder("app")
	table := b.Table("in", text, number)
	app := caughtUp(t, b, newLog(t, 1, []string{"in"}))
	_, _, err := app.View(table.Filter(func(string, int64) bool { return true })).Get(t.Context(), "k")
	mentions(t, err, "Materialize")
	check(errors.Join(app.Close(), app.Close(), app.Wait(t.Context())))
	_, _, err = app.View(table).Get(t.Context(), "k")
	if !errors.Is(err, changelog.ErrClosed) || !errors.Is(app.CatchUp(t.Context()), changelog.ErrClosed) {
		t.Fatalf("a read after Close: %v", err)
	}
}
