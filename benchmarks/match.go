package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/weir/weir/benchmarks/internal/kafkastreams"
	"github.com/weir/weir/changelog"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/status"
	"github.com/weir/weir/stream"
)

const defaultBudget = 256 << 20

// warmUps is how many runs the JVM gets before one counts. After a single one its
// compiler is still at work, on cores that the app needs.
const warmUps = 2

// A match is a contest at one size, with the answer that every side must give.
type match struct {
	contest
	env     env
	size    int
	records int // that the app reads from its inputs
	want    digest
}

func (c contest) at(e env, size int) *match {
	m := &match{contest: c, env: e, size: size}
	for _, in := range c.inputs(size) {
		m.records += in.records
	}
	c.model(size, func(key, value []byte) { m.want.add(c.answer.hash(key, value)) })
	return m
}

func (c contest) budget() int64 {
	if c.memory > 0 {
		return c.memory
	}
	return defaultBudget
}

func (m *match) fill(ctx context.Context, log *changelog.Log, prefix string) error {
	for _, in := range m.inputs(m.size) {
		if err := fillTopic(ctx, log, prefix+in.topic, in.records, in.set); err != nil {
			return err
		}
	}
	return nil
}

// judge checks an app's answer, and deletes its topics.
func (m *match) judge(ctx context.Context, log *changelog.Log, side, app string) error {
	got, err := m.answer.read(ctx, log, app)
	if err == nil && got != m.want {
		err = fmt.Errorf("%s, %s: its %d rows are not the %d that a plain loop gives", m.name, side, got.rows, m.want.rows)
	}
	return errors.Join(err, deleteTopics(ctx, log, app+"-"))
}

func newAppName(prefix string) string { return fmt.Sprint(prefix, "app", time.Now().UnixNano()) }

// embedded fills a new embedded log, and returns the side that runs on it.
func (m *match) embedded(ctx context.Context) (side, error) {
	e := m.env
	e.Dir = filepath.Join(e.Dir, fmt.Sprint(m.name, "-", m.size))
	_, err := withLog(e, func(log *changelog.Log) (sample, error) { return sample{}, m.fill(ctx, log, "") })
	return func() (sample, error) {
		app := newAppName("")
		s, err := e.child(ctx, m.name+"-embedded", "", app)
		if err != nil {
			return s, err
		}
		return withLog(e, func(log *changelog.Log) (sample, error) { return s, m.judge(ctx, log, weirEmbedded, app) })
	}, err
}

func (m *match) onKafka(ctx context.Context, log *changelog.Log, prefix string) side {
	return func() (sample, error) {
		app := newAppName(prefix)
		s, err := m.env.child(ctx, m.name+"-kafka", prefix, app)
		if err != nil {
			return s, err
		}
		return s, m.judge(ctx, log, weirOnKafka, app)
	}
}

// onPeer warms the peer up, and returns the side that runs on it.
func (m *match) onPeer(ctx context.Context, peer *kafkastreams.Peer, log *changelog.Log, prefix string) (side, error) {
	for range warmUps {
		app, err := newPeerApp(ctx, log, m.name, prefix, m.budget())
		if err != nil {
			return nil, err
		}
		if err := errors.Join(peer.Warm(app), deleteTopics(ctx, log, app.Name+"-")); err != nil {
			return nil, err
		}
	}
	return func() (sample, error) {
		app, err := newPeerApp(ctx, log, m.name, prefix, m.budget())
		if err != nil {
			return sample{}, err
		}
		cost, err := peer.Run(app)
		if err != nil {
			return sample{}, err
		}
		return sampleOf(cost), m.judge(ctx, log, kafkaStreams, app.Name)
	}, nil
}

// newPeerApp creates the app's output topic, which Kafka Streams does not.
func newPeerApp(ctx context.Context, log *changelog.Log, topology, prefix string, memory int64) (kafkastreams.App, error) {
	app := kafkastreams.App{Topology: topology, Prefix: prefix, Name: newAppName(prefix), Memory: memory}
	_, err := (*core.Log)(log).Ensure(ctx, outputOf(app.Name), eventsPartitions, driver.Plain, nil)
	return app, err
}

func sampleOf(c kafkastreams.Cost) sample { return sample{Took: c.Took, CPU: c.CPU, Peak: c.Peak} }

// contestSteps run weir's side of each contest. They are given the inputs' prefix and the app's name.
func contestSteps(contests ...contest) steps {
	all := steps{}
	for _, c := range contests {
		all[c.name+"-kafka"] = func(ctx context.Context, e env) (sample, error) {
			log, err := openKafka(ctx, e, changelog.MemoryBudget(c.budget()))
			if err != nil {
				return sample{}, err
			}
			s, err := c.run(ctx, log, e.Args[0], e.Args[1])
			return s, errors.Join(err, log.Close())
		}
		all[c.name+"-embedded"] = func(ctx context.Context, e env) (sample, error) {
			state := filepath.Join(e.Dir, "state"+strconv.Itoa(os.Getpid()))
			log, err := changelog.Open(filepath.Join(e.Dir, "log"), changelog.MemoryBudget(c.budget()), changelog.StateDir(state))
			if err != nil {
				return sample{}, err
			}
			s, err := c.run(ctx, log, e.Args[0], e.Args[1])
			return s, errors.Join(err, log.Close(), os.RemoveAll(state))
		}
	}
	return all
}

// run times an app until all its input is committed. As for the peer, the start
// and the first rebalance are left out: here the clock starts with the first task.
func (c contest) run(ctx context.Context, log *changelog.Log, prefix, name string) (sample, error) {
	b := stream.NewBuilder(name)
	c.build(b, prefix, outputOf(name))
	start := time.Now()
	app, err := b.Start(ctx, log)
	if err != nil {
		return sample{}, err
	}
	// The last moment at which no task ran is taken, so that no work goes untimed.
	for now := time.Now(); (*core.Log)(log).Driver().Traits().Shared && isWaiting(ctx, log); now = time.Now() {
		start = now
		time.Sleep(time.Millisecond)
	}
	err = app.CatchUp(ctx)
	return sample{Took: time.Since(start)}, errors.Join(err, app.Close())
}

func isWaiting(ctx context.Context, log *changelog.Log) bool {
	app := (*core.Log)(log).Status().Snapshot().Apps[0]
	return ctx.Err() == nil && app.State != status.Failed &&
		!slices.ContainsFunc(app.Tasks, func(t status.Task) bool { return t.State == status.Running })
}
