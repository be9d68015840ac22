package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/stream"
	"github.com/weir/weir/table"
)

// These workloads hold far more than the default budget, which is 256 MiB.
const (
	budgetLimitMB  = 512
	largeRows      = 50_000_000
	largeValue     = 20 // bytes
	wideTables     = 20
	widePartitions = 64
	wideKeys       = 250_000
	budgetQueries  = 100_000
)

var (
	largeTableSteps = steps{"run": onLog(largeTable)}
	manyTablesSteps = steps{"run": onLog(manyTables)}
)

// onLog makes a step that builds its state, or else restores it, and queries it.
func onLog(f func(ctx context.Context, e env, log *changelog.Log, build bool) error) func(context.Context, env) (sample, error) {
	return func(ctx context.Context, e env) (sample, error) {
		return withLog(e, func(log *changelog.Log) (sample, error) { return sample{}, f(ctx, e, log, e.Args[0] == "build") })
	}
}

func runBudget(ctx context.Context, e env) ([]result, error) {
	built, err := e.child(ctx, "run", "build")
	if err == nil {
		err = os.RemoveAll(filepath.Join(e.Dir, "log", "state"))
	}
	if err != nil {
		return nil, err
	}
	restored, err := e.child(ctx, "run", "restore")
	if err != nil {
		return nil, err
	}
	return []result{atMost(e.Workload, max(built.peakMB(), restored.peakMB()), budgetLimitMB,
		"MB resident: %.0f to build and query in %.0f s, %.0f to restore and query in %.0f s",
		built.peakMB(), built.Took.Seconds(), restored.peakMB(), restored.Took.Seconds())}, nil
}

func largeTable(ctx context.Context, e env, log *changelog.Log, build bool) error {
	rows := e.scaled(largeRows)
	t, err := table.Open(ctx, log, "rows", serde.Bytes(), serde.Bytes())
	var key, value []byte
	for from := 0; build && from < rows && err == nil; from += historyBatch {
		err = t.Batch(ctx, func(b *table.Batch[[]byte, []byte]) (err error) {
			for i := from; i < min(from+historyBatch, rows) && err == nil; i++ {
				key, value = restoreRow(key, value, i, 0)
				err = b.Put(key, value[:largeValue])
			}
			return err
		})
	}
	if err != nil {
		return err
	}
	for i := 0; i < rows; i += rows/budgetQueries + 1 {
		key, value = restoreRow(key, value, i, 0)
		if got, _, err := t.Get(ctx, key); err != nil || !bytes.Equal(got, value[:largeValue]) {
			return errors.Join(fmt.Errorf("row %d is wrong", i), err)
		}
	}
	for _, err := range t.All(ctx) {
		if rows--; err != nil {
			return err
		}
	}
	if rows != 0 {
		return fmt.Errorf("a scan is %d rows short", rows)
	}
	return nil
}

func manyTables(ctx context.Context, e env, log *changelog.Log, build bool) error {
	input := events{e.scaled(2 * wideKeys), e.scaled(wideKeys)}
	if build {
		if err := log.CreateTopic(ctx, eventsTopic, changelog.TopicConfig{Partitions: max(2, min(widePartitions, e.scaled(widePartitions)))}); err != nil {
			return err
		}
		if err := input.fill(ctx, log, eventsTopic); err != nil {
			return err
		}
	}
	b := stream.NewBuilder("wide")
	grouped := b.Stream(eventsTopic, serde.String(), serde.Int64()).GroupByKey()
	var checks []func(context.Context, *stream.App) error
	for i := range wideTables {
		sums := grouped.Reduce("sums-"+strconv.Itoa(i), func(sum, v int64) int64 { return sum + v })
		checks = append(checks, addsUpTo(sums, input.total))
	}
	app, err := b.Start(ctx, log)
	if err != nil {
		return err
	}
	err = app.CatchUp(ctx)
	for _, check := range checks {
		err = errors.Join(err, check(ctx, app))
	}
	return err
}
