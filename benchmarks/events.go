package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"strconv"
	"time"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/placement"
	"github.com/weir/weir/stream"
)

// The input that stream workloads share.
const (
	eventsTopic      = "events"
	eventsPartitions = 4
	eventsStart      = 1_700_000_000_000 // the first event's time
)

// events are String keys with Int64 values, in random order of key, one every
// 10 µs of event time.
type events struct{ count, keys int }

// sumEvents is the input of the durable sum.
func sumEvents(e env) events { return events{e.scaled(10_000_000), e.scaled(100_000)} }

func (ev events) key(i int) int     { return int(scramble(uint64(i)) % uint64(ev.keys)) }
func (ev events) value(i int) int64 { return int64(i % 100) }
func (ev events) time(i int) int64  { return eventsStart + int64(i/100) }

// total is the sum of the values.
func (ev events) total() (sum int64) {
	for i := range ev.count {
		sum += ev.value(i)
	}
	return sum
}

func scramble(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

func appendEventKey(dst []byte, key int) []byte {
	return strconv.AppendInt(append(dst, "key-"...), int64(key), 10)
}

// fill writes the events to a new topic.
func (ev events) fill(ctx context.Context, log *changelog.Log, topic string) error {
	return fillTopic(ctx, log, topic, ev.count, ev.set)
}

func (ev events) set(i int, r *batch.Record) {
	r.Key, r.Value, r.Time = appendEventKey(r.Key[:0], ev.key(i)), appendNumber(r.Value[:0], ev.value(i)), ev.time(i)
}

// appendNumber encodes as serde.Int64 does.
func appendNumber(dst []byte, n int64) []byte { return binary.BigEndian.AppendUint64(dst, uint64(n)) }

// fillTopic writes n records to a topic, which it creates if need be. set may reuse the record's bytes.
func fillTopic(ctx context.Context, log *changelog.Log, topic string, n int, set func(i int, r *batch.Record)) error {
	inner := (*core.Log)(log)
	t, err := inner.Driver().Topic(ctx, topic)
	if errors.Is(err, driver.ErrNoTopic) {
		t, err = inner.Ensure(ctx, topic, eventsPartitions, driver.Plain, nil)
	}
	if err != nil {
		return err
	}
	const perCommit = 200_000
	builders := make([]batch.Builder, t.Partitions)
	var r batch.Record
	for from := 0; from < n; from += perCommit {
		for i := from; i < min(n, from+perCommit); i++ {
			set(i, &r)
			b := &builders[placement.Murmur2(r.Key, len(builders))]
			b.Limit = inner.Driver().Traits().BatchBytes
			b.Add(r.Time, r.Key, r.Value, nil)
		}
		var commit driver.Commit
		for p := range builders {
			if builders[p].Size() > 0 {
				commit.Appends = append(commit.Appends, driver.Append{Partition: driver.Partition{Topic: topic, Index: p}, Run: builders[p].Take(nil)})
			}
		}
		if _, err := inner.Commit(ctx, commit); err != nil {
			return err
		}
	}
	return nil
}

// withLog runs f on the workload's embedded log.
func withLog(e env, f func(*changelog.Log) (sample, error)) (sample, error) {
	log, err := changelog.Open(filepath.Join(e.Dir, "log"))
	if err != nil {
		return sample{}, err
	}
	s, err := f(log)
	return s, errors.Join(err, log.Close())
}

// fillSumEvents is the step that writes the durable sum's input.
func fillSumEvents(ctx context.Context, e env) (sample, error) {
	return withLog(e, func(log *changelog.Log) (sample, error) { return sample{}, sumEvents(e).fill(ctx, log, eventsTopic) })
}

// A topology adds its steps to a builder, and returns the check of its answer.
type topology func(e env, b *stream.Builder) (check func(context.Context, *stream.App) error)

// run times a new app of the topology, from its start until all its input is
// committed.
func (build topology) run(ctx context.Context, e env, log *changelog.Log, opts ...stream.AppOption) (sample, error) {
	b := stream.NewBuilder(fmt.Sprint("app", time.Now().UnixNano()))
	check := build(e, b)
	var app *stream.App
	before := allocations()
	s, err := timed(func() (err error) {
		if app, err = b.Start(ctx, log, opts...); err != nil {
			return err
		}
		return app.CatchUp(ctx)
	})
	if err != nil {
		return s, err
	}
	s.Values = map[string]float64{"allocations": allocations() - before}
	return s, errors.Join(check(ctx, app), app.Close())
}

// allocations counts this process's heap allocations so far.
func allocations() float64 {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.Mallocs)
}

// step runs the topology on the workload's embedded log.
func (build topology) step(opts ...stream.AppOption) func(context.Context, env) (sample, error) {
	return func(ctx context.Context, e env) (sample, error) {
		return withLog(e, func(log *changelog.Log) (sample, error) { return build.run(ctx, e, log, opts...) })
	}
}

// addsUpTo returns the check that a table's values add up to want.
func addsUpTo[K any](t stream.Table[K, int64], want func() int64) func(context.Context, *stream.App) error {
	return func(ctx context.Context, app *stream.App) error {
		var got int64
		for row, err := range app.View(t).All(ctx) {
			if err != nil {
				return err
			}
			got += row.Value
		}
		if want := want(); got != want {
			return fmt.Errorf("the table adds up to %d, not %d", got, want)
		}
		return nil
	}
}

// race runs a step that fills the input, and then the named steps in turn, and
// returns the median run of each.
func race(ctx context.Context, e env, fill string, names ...string) ([]sample, error) {
	if _, err := e.child(ctx, fill); err != nil {
		return nil, err
	}
	var sides []func() (sample, error)
	for _, name := range names {
		sides = append(sides, func() (sample, error) { return e.child(ctx, name) })
	}
	runs, err := e.interleave(5, sides...)
	if err != nil {
		return nil, err
	}
	medians := make([]sample, len(runs))
	for i := range runs {
		medians[i] = runs[i].median()
	}
	return medians, nil
}

// millionsPerSecond is the rate of a sample that handled n things.
func millionsPerSecond(n int, s sample) float64 { return float64(n) / s.Took.Seconds() / 1e6 }
