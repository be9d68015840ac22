package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/stream"
)

var sumSteps = steps{
	"fill": fillSumEvents, "maps": sumIntoMaps, "sum": durableSum.step(),
	"one-worker": durableSum.step(stream.Workers(1)), "two-workers": durableSum.step(stream.Workers(2)),
}

// durableSum is the workload that other stream workloads are compared with.
var durableSum topology = func(e env, b *stream.Builder) func(context.Context, *stream.App) error {
	sums := b.Stream(eventsTopic, serde.String(), serde.Int64()).GroupByKey().
		Aggregate("sums", func(sum, v int64) (int64, bool) { return sum + v, true })
	return addsUpTo(sums, sumEvents(e).total)
}

func runSum(ctx context.Context, e env) ([]result, error) {
	runs, err := race(ctx, e, "fill", "maps", "sum", "one-worker", "two-workers")
	if err != nil {
		return nil, err
	}
	maps, sum, one, two, n := runs[0], runs[1], runs[2], runs[3], sumEvents(e).count
	return []result{
		atLeast("sum", 100*maps.Took.Seconds()/sum.Took.Seconds(), 60,
			"%% of plain maps: %.1f against %.1f M events a second", millionsPerSecond(n, sum), millionsPerSecond(n, maps)),
		atMost("sum-memory", sum.peakMB(), 300, "MB resident"),
		atMost("sum-allocations", sum.Values["allocations"]/float64(n), 0.1, "for each record, with the serde's, and those for each new key and each commit"),
		atLeast("sum-workers", one.Took.Seconds()/two.Took.Seconds(), 1.6,
			"times the rate with two workers as with one: %.1f against %.1f M events a second", millionsPerSecond(n, two), millionsPerSecond(n, one)),
	}, nil
}

// sumIntoMaps is the baseline: the same reads and serdes, a goroutine and a Go
// map for each partition, and nothing stored.
func sumIntoMaps(ctx context.Context, e env) (sample, error) {
	return withLog(e, func(log *changelog.Log) (sample, error) {
		var total atomic.Int64
		s, err := timed(func() error {
			var readers sync.WaitGroup
			errs := make([]error, eventsPartitions)
			for p := range errs {
				readers.Go(func() { errs[p] = sumPartition(ctx, log, eventsTopic, p, &total) })
			}
			readers.Wait()
			return errors.Join(errs...)
		})
		if want := sumEvents(e).total(); err == nil && total.Load() != want {
			err = fmt.Errorf("the maps add up to %d, not %d", total.Load(), want)
		}
		return s, err
	})
}

func sumPartition(ctx context.Context, log *changelog.Log, topic string, partition int, total *atomic.Int64) error {
	keys, values, sums := serde.String(), serde.Int64(), map[string]int64{}
	p, from := driver.Partition{Topic: topic, Index: partition}, driver.Position{Offset: driver.Oldest}
	_, err := driver.ReadToEnd(ctx, (*core.Log)(log).Driver(), p, from, false, func(records []batch.Record) error {
		for i := range records {
			key, err := keys.Decode(records[i].Key)
			if err != nil {
				return err
			}
			value, err := values.Decode(records[i].Value)
			if err != nil {
				return err
			}
			sums[key] += value
		}
		return nil
	})
	for _, sum := range sums {
		total.Add(sum)
	}
	return err
}
