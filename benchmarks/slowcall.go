package main

import (
	"context"
	"time"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/stream"
)

func runSlowCall(ctx context.Context, e env) ([]result, error) {
	const latency, limit = 50 * time.Millisecond, 256
	input := events{e.scaled(50_000), 100_000}
	var calls topology = func(_ env, b *stream.Builder) func(context.Context, *stream.App) error {
		sums := b.Stream(eventsTopic, serde.String(), serde.Int64()).
			Call("service", func(_ context.Context, _ string, v int64) (int64, error) {
				time.Sleep(latency)
				return v, nil
			}, stream.Concurrency(limit)).
			GroupByKey().Aggregate("sums", func(sum, v int64) (int64, bool) { return sum + v, true })
		return addsUpTo(sums, input.total)
	}
	s, err := withLog(e, func(log *changelog.Log) (sample, error) {
		if err := input.fill(ctx, log, eventsTopic); err != nil {
			return sample{}, err
		}
		return calls.run(ctx, e, log)
	})
	if err != nil {
		return nil, err
	}
	rate, ideal := float64(input.count)/s.Took.Seconds(), limit/latency.Seconds()
	return []result{atLeast("slow-call", 100*rate/ideal, 80, "%% of the ideal: %.0f against %.0f records a second", rate, ideal)}, nil
}
