package main

import (
	"context"
	"encoding/binary"
	"errors"
	"sync/atomic"
	"time"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/stream"
)

func runStandby(ctx context.Context, e env) ([]result, error) {
	runs, err := e.interleave(3,
		func() (sample, error) { return takeOver(ctx, e, 0) },
		func() (sample, error) { return takeOver(ctx, e, 1) })
	if err != nil {
		return nil, err
	}
	cold, warm := runs[0].median().Took, runs[1].median().Took
	return []result{atLeast("standby", cold.Seconds()/warm.Seconds(), 5,
		"times quicker than a cold restore: %v against %v", warm.Round(time.Millisecond), cold.Round(time.Millisecond))}, nil
}

// takeOver has two instances build a million rows each, and stops one. It times
// the other from being given the tasks until it answers queries for their rows.
func takeOver(ctx context.Context, e env, standbys int) (s sample, err error) {
	err = onKafka(ctx, e, func(log *changelog.Log, prefix string) (err error) {
		topic, rows := prefix+eventsTopic, e.scaled(2_000_000)
		if err := log.CreateTopic(ctx, topic, changelog.TopicConfig{Partitions: eventsPartitions}); err != nil {
			return err
		}
		b, sums := kafkaSum(topic)
		var apps [2]*stream.App
		var spies [2]groupSpy
		for i := range apps {
			own, err := openKafka(ctx, e, func(o *core.Options) { o.Wrap = spies[i].wrap })
			if err != nil {
				return err
			}
			defer own.Close()
			if apps[i], err = b.Start(ctx, own, stream.Standbys(standbys)); err != nil {
				return err
			}
		}
		leaver, heir := &spies[0], &spies[1]
		if err := pollUntil(ctx, func() bool { return leaver.has(eventsPartitions/2) && heir.has(eventsPartitions/2) }); err != nil {
			return err
		}
		if err := fillTopic(ctx, log, topic, rows, func(i int, r *batch.Record) {
			r.Key, r.Value, r.Time = appendEventKey(r.Key[:0], i), binary.BigEndian.AppendUint64(r.Value[:0], 1), eventsStart
		}); err != nil {
			return err
		}
		if err := errors.Join(apps[0].CatchUp(ctx), pollUntil(ctx, func() bool { return standbys == 0 || heir.abreastOf(leaver) })); err != nil {
			return err
		}

		if err := errors.Join(apps[0].Close(), pollUntil(ctx, func() bool { return heir.has(eventsPartitions) })); err != nil {
			return err
		}
		for i := range min(rows, 100) { // which covers every partition
			if _, _, err := apps[1].View(sums).Get(ctx, string(appendEventKey(nil, i))); err != nil {
				return err
			}
		}
		s.Took = time.Since(heir.last.Load().at)
		return addsUpTo(sums, func() int64 { return int64(rows) })(ctx, apps[1])
	})
	return s, err
}

func pollUntil(ctx context.Context, done func() bool) (err error) {
	for err == nil && !done() {
		err = clock.Sleep(ctx, clock.System{}, time.Millisecond)
	}
	return err
}

// A groupSpy stands between an instance and its group, and notes the assignments.
type groupSpy struct {
	driver.Driver
	driver.Worker
	last atomic.Pointer[timedAssignment]
}

type timedAssignment struct {
	driver.Assignment
	at time.Time
}

func (g *groupSpy) wrap(d driver.Driver) driver.Driver {
	g.Driver = d
	return g
}

func (g *groupSpy) Join(ctx context.Context, group driver.Group, worker driver.Worker) (driver.Member, error) {
	g.Worker = worker
	return g.Driver.Join(ctx, group, g)
}

func (g *groupSpy) Assign(a driver.Assignment) {
	defer g.last.Store(&timedAssignment{a, time.Now()})
	g.Worker.Assign(a)
}

func (g *groupSpy) has(tasks int) bool {
	last := g.last.Load()
	return last != nil && len(last.Active) == tasks
}

// abreastOf reports whether the instance has all the state of another's tasks.
func (g *groupSpy) abreastOf(other *groupSpy) bool {
	own, others := g.Holds(), other.Holds()
	for _, task := range other.last.Load().Active {
		if own[task] < others[task] {
			return false
		}
	}
	return true
}
