package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/stream"
)

var deadLettersSteps = steps{"fill": fillSpoiledEvents, "sum": durableSum.step(), "spoiled": sumSpoiledEvents}

// spoiledTopic has the durable sum's input, with one value in a hundred cut short.
const spoiledTopic = "spoiled"

func spoiled(i int) bool { return i%100 == 37 }

func runDeadLetters(ctx context.Context, e env) ([]result, error) {
	runs, err := race(ctx, e, "fill", "sum", "spoiled")
	if err != nil {
		return nil, err
	}
	sound, bad, n := runs[0], runs[1], sumEvents(e).count
	return []result{atLeast("dead-letters", 100*sound.Took.Seconds()/bad.Took.Seconds(), 50,
		"%% of the durable sum: %.1f against %.1f M events a second", millionsPerSecond(n, bad), millionsPerSecond(n, sound))}, nil
}

func fillSpoiledEvents(ctx context.Context, e env) (sample, error) {
	ev, number := sumEvents(e), serde.Int64()
	return withLog(e, func(log *changelog.Log) (sample, error) {
		return sample{}, errors.Join(ev.fill(ctx, log, eventsTopic), fillTopic(ctx, log, spoiledTopic, ev.count, func(i int, r *batch.Record) {
			r.Key, r.Time = appendEventKey(r.Key[:0], ev.key(i)), ev.time(i)
			if r.Value, _ = number.Append(r.Value[:0], ev.value(i)); spoiled(i) { // it cannot fail
				r.Value = r.Value[:7]
			}
		}))
	})
}

func sumSpoiledEvents(ctx context.Context, e env) (sample, error) {
	var total, bad int64
	for ev, i := sumEvents(e), 0; i < ev.count; i++ {
		if spoiled(i) {
			bad++
		} else {
			total += ev.value(i)
		}
	}
	var sum topology = func(_ env, b *stream.Builder) func(context.Context, *stream.App) error {
		sums := b.Stream(spoiledTopic, serde.String(), serde.Int64()).GroupByKey().
			Aggregate("sums", func(sum, v int64) (int64, bool) { return sum + v, true })
		return addsUpTo(sums, func() int64 { return total })
	}
	log, err := changelog.Open(filepath.Join(e.Dir, "log"), changelog.Logger(slog.New(slog.DiscardHandler)))
	if err != nil {
		return sample{}, err
	}
	defer log.Close()
	s, err := sum.run(ctx, e, log, stream.DeadLetters("dead"))
	if err != nil {
		return s, err
	}
	dead, err := log.Topic(ctx, "dead")
	if err == nil && dead.Extents[0].End != bad {
		err = fmt.Errorf("there are %d dead letters, not %d", dead.Extents[0].End, bad)
	}
	return s, errors.Join(err, log.DeleteTopic(ctx, "dead"), log.Close())
}
