package stream_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/stream"
	"github.com/weir/weir/table"
)

func TestFromFollowsAPlainTablesPartitioning(t *testing.T) {
	log := newLog(t, 2, []string{"in"})
	prices := must(table.Open(t.Context(), log, "prices", text, number, table.Partitions(5), table.PartitionBySeparator('/')))
	want := map[string]int64{}
	for i := range int64(20) {
		key := fmt.Sprint("shop", i%7, "/", i)
		check(prices.Put(t.Context(), key, i))
		check(log.Append(t.Context(), record("in", key, 100, time.Now().Add(time.Minute).UnixMilli())))
		want[key] = 100 + i
	}
	b := stream.NewBuilder("app")
	from := b.From(prices)
	joined := b.Stream("in", text, number).JoinTable(from, func(a, b int64) int64 { return a + b }).ToTable("joined")
	app := caughtUp(t, b, log)
	sameRows(t, rowsOf(t, app, joined), want)

	check(errors.Join(prices.Delete(t.Context(), "shop0/0"), app.CatchUp(patient(t))))
	for key := range want {
		if _, ok, err := app.View(from).Get(t.Context(), key); ok == (key == "shop0/0") || err != nil {
			t.Fatalf("%s: found is %v: %v", key, ok, err)
		}
	}
}

func TestARunningAppForgetsAnErasedRow(t *testing.T) {
	log := newLog(t, 1, []string{"in"})
	b, _, sums := sumsVersion()
	check(log.Append(t.Context(), counting(2, 5, 5)...))
	app := caughtUp(t, b, log)
	check(log.Erase(patient(t), "app-sums-changelog", []byte("0")))
	check(errors.Join(log.Append(t.Context(), counting(2, 1, 1)...), app.CatchUp(patient(t))))
	sameRows(t, rowsOf(t, app, sums), map[string]int64{"0": 1, "1": 6})
}

func TestAStreamOfChangesThatMissedDeletesStops(t *testing.T) {
	log := newLog(t, 0, nil, changelog.ManualCompaction(), changelog.TombstoneHold(time.Nanosecond))
	check(log.CreateTopic(t.Context(), "in", changelog.TopicConfig{Policy: changelog.Compact, Settings: map[string]string{"delete.retention.ms": "0"}}))
	check(log.Append(t.Context(), record("in", "gone", 1, 1)))
	b := stream.NewBuilder("app")
	b.Changes("in", text, number)
	check(caughtUp(t, b, log).Close())
	check(log.Append(t.Context(), changelog.Record{Topic: "in", Key: []byte("gone"), Tombstone: true}))
	for ctx := patient(t); must(log.Compact(ctx, "in"))[0].RecordsAfter > 0; {
	}
	if err := must(b.Start(t.Context(), log)).Wait(patient(t)); !errors.Is(err, changelog.ErrMissedDeletes) {
		t.Fatalf("the app ended with %v", err)
	}
}
