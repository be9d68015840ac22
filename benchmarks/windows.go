package main

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/stream"
)

var tumblingSteps = steps{"fill": fillSumEvents, "sum": durableSum.step(), "tumbling": tumblingCount.step()}

// tumblingCount's windows close and expire as the events pass.
var tumblingCount topology = func(e env, b *stream.Builder) func(context.Context, *stream.App) error {
	counts := b.Stream(eventsTopic, serde.String(), serde.Int64()).GroupByKey().Window(stream.Tumbling(time.Minute)).Count("counts")
	return addsUpTo(counts, func() (inLast int64) {
		ev := sumEvents(e)
		for i := ev.count - 1; i >= 0 && ev.time(i)/60_000 == ev.time(ev.count-1)/60_000; i-- {
			inLast++
		}
		return inLast
	})
}

func runTumbling(ctx context.Context, e env) ([]result, error) {
	runs, err := race(ctx, e, "fill", "sum", "tumbling")
	if err != nil {
		return nil, err
	}
	sum, count, n := runs[0], runs[1], sumEvents(e).count
	return []result{atLeast("tumbling", 100*sum.Took.Seconds()/count.Took.Seconds(), 50,
		"%% of the durable sum: %.1f against %.1f M events a second", millionsPerSecond(n, count), millionsPerSecond(n, sum))}, nil
}

var openWindowsSteps = steps{"fill": fillOpenWindows, "few": closeWindows(1), "many": closeWindows(10)}

func openWindowsEvents(e env) events { return events{e.scaled(2_000_000), e.scaled(100_000)} }

// fillOpenWindows writes events of which the last hundred are a day later, so that
// the same windows close whatever the grace.
func fillOpenWindows(ctx context.Context, e env) (sample, error) {
	ev := openWindowsEvents(e)
	return withLog(e, func(log *changelog.Log) (sample, error) {
		return sample{}, fillTopic(ctx, log, eventsTopic, ev.count, func(i int, r *batch.Record) {
			r.Key, r.Value, r.Time = appendEventKey(r.Key[:0], ev.key(i)), append(r.Value[:0], 1), ev.time(i)
			if i >= ev.count-100 {
				r.Time += (24 * time.Hour).Milliseconds()
			}
		})
	})
}

// closeWindows emits the final counts of windows of a millisecond, which nearly
// all have one event. The grace sets how many are open: factor times 100,000. That
// is enough for them to outlive a commit. Far fewer would never reach the
// changelog, and so would cost less for another reason.
func closeWindows(factor int) func(context.Context, env) (sample, error) {
	return func(ctx context.Context, e env) (sample, error) {
		var outputs, closed atomic.Int64
		var finals topology = func(e env, b *stream.Builder) func(context.Context, *stream.App) error {
			windows := stream.Tumbling(time.Millisecond).Grace(time.Duration(factor*e.scaled(1000)) * time.Millisecond)
			counts := b.Stream(eventsTopic, serde.String(), serde.Bytes()).GroupByKey().Window(windows).Count("counts")
			counts.Final().ToStream().
				Peek(func(_ stream.Windowed[string], n int64) {
					outputs.Add(1)
					closed.Add(n)
				}).
				To("finals", stream.WindowedKeys(serde.String()), serde.Int64())
			return addsUpTo(counts, func() int64 { return int64(openWindowsEvents(e).count) - closed.Load() })
		}
		s, err := finals.step()(ctx, e)
		if err == nil && outputs.Load() == 0 {
			err = fmt.Errorf("no window closed in %d events", openWindowsEvents(e).count)
		}
		s.Values = map[string]float64{"outputs": float64(outputs.Load())}
		return s, err
	}
}

func runOpenWindows(ctx context.Context, e env) ([]result, error) {
	if _, err := e.child(ctx, "fill"); err != nil {
		return nil, err
	}
	runs, err := e.interleave(3, func() (sample, error) { return e.child(ctx, "few") }, func() (sample, error) { return e.child(ctx, "many") })
	if err != nil {
		return nil, err
	}
	cost := func(s sample) float64 { return float64(s.Took.Nanoseconds()) / s.Values["outputs"] }
	few, many := cost(runs[0].median()), cost(runs[1].median())
	return []result{atMost("open-windows", many/few, 2, "times the cost of an output, with ten times the windows: %.0f against %.0f ns", many, few)}, nil
}
