package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/stream"
)

var joinSteps = steps{"fill": fillJoin, "sum": durableSum.step(), "join": joinEvents}

func runJoin(ctx context.Context, e env) ([]result, error) {
	runs, err := race(ctx, e, "fill", "sum", "join")
	if err != nil {
		return nil, err
	}
	sum, join, n := runs[0], runs[1], sumEvents(e).count
	return []result{atLeast("join", 100*sum.Took.Seconds()/join.Took.Seconds(), 50,
		"%% of the durable sum: %.1f against %.1f M events a second", millionsPerSecond(n, join), millionsPerSecond(n, sum))}, nil
}

// fillJoin writes the events, and before them a row for each key, whose value is
// the key's number.
func fillJoin(ctx context.Context, e env) (sample, error) {
	return withLog(e, func(log *changelog.Log) (sample, error) {
		ev := sumEvents(e)
		return sample{}, errors.Join(ev.fill(ctx, log, eventsTopic), fillNumbers(ctx, log, "rows", ev.keys, func(i int) int { return i }))
	})
}

// fillNumbers writes a topic with a value for each of the first n event keys.
func fillNumbers(ctx context.Context, log *changelog.Log, topic string, n int, value func(i int) int) error {
	return fillTopic(ctx, log, topic, n, func(i int, r *batch.Record) {
		r.Key, r.Time = appendEventKey(r.Key[:0], i), eventsStart-1
		r.Value, _ = serde.Int64().Append(r.Value[:0], int64(value(i))) // it cannot fail
	})
}

// joinEvents loads the table, joins every event to it, and writes every result.
func joinEvents(ctx context.Context, e env) (sample, error) {
	return withLog(e, func(log *changelog.Log) (sample, error) {
		keys, number := serde.String(), serde.Int64()
		var join topology = func(_ env, b *stream.Builder) func(context.Context, *stream.App) error {
			b.Stream(eventsTopic, keys, number).
				JoinTable(b.Table("rows", keys, number), func(v, row int64) int64 { return v + row }).
				To("joined", keys, number)
			return func(ctx context.Context, _ *stream.App) error { return checkJoined(ctx, sumEvents(e), log) }
		}
		s, err := join.run(ctx, e, log)
		return s, errors.Join(err, log.DeleteTopic(ctx, "joined"))
	})
}

func checkJoined(ctx context.Context, ev events, log *changelog.Log) error {
	var total atomic.Int64
	for p := range eventsPartitions {
		if err := sumPartition(ctx, log, "joined", p, &total); err != nil {
			return err
		}
	}
	want := ev.total()
	for i := range ev.count {
		want += int64(ev.key(i))
	}
	if total.Load() != want {
		return fmt.Errorf("the results add up to %d, not %d", total.Load(), want)
	}
	return nil
}

// runForeignKey compares two joins with equal tables and equally many outputs. In
// one, the left rows share a tenth as many foreign keys.
func runForeignKey(ctx context.Context, e env) ([]result, error) {
	const fewKeys = 4
	rows := 10 * fewKeys * e.scaled(5000)
	runs, err := e.interleave(3,
		func() (sample, error) { return foreignKeyCosts(ctx, e, rows, 10*fewKeys) },
		func() (sample, error) { return foreignKeyCosts(ctx, e, rows, fewKeys) })
	if err != nil {
		return nil, err
	}
	var results []result
	for _, side := range []string{"left", "right"} {
		small, large := runs[0].median().Values[side], runs[1].median().Values[side]
		results = append(results, atMost("foreign-key-"+side, large/small, 2,
			"times the cost of an output of a %s change: %.2f µs with %d rows under each key, %.2f µs with %d", side, large, rows/fewKeys, small, rows/fewKeys/10))
	}
	return results, nil
}

// foreignKeyCosts moves every left row to another foreign key, and then changes
// every right row. It gives the microseconds for each output of both.
func foreignKeyCosts(ctx context.Context, e env, rows, foreignKeys int) (sample, error) {
	e.Dir = filepath.Join(e.Dir, fmt.Sprint("keys-", foreignKeys))
	s, err := withLog(e, func(log *changelog.Log) (s sample, err error) {
		keys, number := serde.String(), serde.Int64()
		b := stream.NewBuilder("app")
		joined := b.Table("left", keys, number).JoinForeign("joined", b.Table("right", keys, number),
			func(_ string, to int64) (string, bool) { return "key-" + strconv.FormatInt(to, 10), true },
			func(_, right int64) int64 { return right })

		// change times what follows from writing one side. The app is stopped while
		// that is written, and its start is not timed.
		change := func(side string, n int, value func(int) int, each int64) error {
			if err := fillNumbers(ctx, log, side, n, value); err != nil {
				return err
			}
			app, err := b.Start(ctx, log)
			if err != nil {
				return err
			}
			run, err := timed(func() error { return app.CatchUp(ctx) })
			if err == nil {
				err = addsUpTo(joined, func() int64 { return each * int64(rows) })(ctx, app)
			}
			s.Took, s.Values[side] = s.Took+run.Took, float64(run.Took)/float64(time.Microsecond)/float64(rows)
			return errors.Join(err, app.Close())
		}
		s.Values = map[string]float64{}
		err = fillNumbers(ctx, log, "right", foreignKeys, func(int) int { return 1 })
		for round := 0; round < 2 && err == nil; round++ {
			err = change("left", rows, func(i int) int { return (i + round) % foreignKeys }, 1)
		}
		if err == nil {
			err = change("right", foreignKeys, func(int) int { return 2 }, 2)
		}
		return s, err
	})
	return s, errors.Join(err, os.RemoveAll(e.Dir))
}
