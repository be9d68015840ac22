package telemetry

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/status"
)

// patience is how long a collection waits for a cluster to tell the ends of inputs.
const patience = 2 * time.Second

// ObserveStatus reports a snapshot at each collection, until stop is called.
func (t *Telemetry) ObserveStatus(c clock.Clock, snapshot func(context.Context) status.Snapshot) (stop func() error, err error) {
	return t.register(t.ofStatus, func(ctx context.Context, o metric.Observer) {
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		s := snapshot(ctx)
		for _, app := range s.Apps {
			t.observeApp(o, app, c.Now())
		}
		t.observeTables(o, s.Tables)
		for _, c := range s.Copies {
			slot := keyCopy.String(c.Name)
			observeState(o, t.copyState, c.State, slot)
			o.ObserveFloat64(t.copyLag, c.Lag.Seconds(), with(slot))
			o.ObserveFloat64(t.copyBytes, float64(c.LagBytes), with(slot))
		}
	})
}

func (t *Telemetry) register(instruments []metric.Observable, observe func(context.Context, metric.Observer)) (stop func() error, err error) {
	r, err := t.meter.RegisterCallback(func(ctx context.Context, o metric.Observer) error {
		observe(ctx, o)
		return nil
	}, instruments...)
	if r == nil {
		return func() error { return nil }, err
	}
	return r.Unregister, err
}

func observeState(o metric.Observer, gauge metric.Float64Observable, now status.State, of attribute.KeyValue) {
	for _, state := range []status.State{status.Starting, status.Restoring, status.Running, status.Failed} {
		o.ObserveFloat64(gauge, oneIf(state == now), with(of, keyState.String(string(state))))
	}
}

func oneIf(b bool) float64 {
	if b {
		return 1
	}
	return 0
}

func (t *Telemetry) observeApp(o metric.Observer, app status.App, now time.Time) {
	name := keyApp.String(app.Name)
	observeState(o, t.appState, app.State, name)
	tasks := map[status.Role]float64{status.Active: 0, status.Standby: 0}
	for _, task := range app.Tasks {
		tasks[task.Role]++
		for _, in := range task.Inputs {
			set := with(place(driver.Partition{Topic: in.Topic, Index: in.Partition}, name)...)
			o.ObserveFloat64(t.lag, float64(in.Lag), set)
			if !in.EventTime.IsZero() {
				o.ObserveFloat64(t.eventLag, max(now.Sub(in.EventTime), 0).Seconds(), set)
			}
		}
	}
	for role, n := range tasks {
		o.ObserveFloat64(t.tasks, n, with(name, keyRole.String(string(role))))
	}
}

func (t *Telemetry) observeTables(o metric.Observer, tables []status.Table) {
	for _, table := range tables {
		for _, p := range table.Partitions {
			role := status.Active
			if p.Standby {
				role = status.Standby
			}
			set := with(place(driver.Partition{Topic: table.Topic, Index: p.Partition},
				keyTable.String(table.Name), keyKind.String(string(table.Kind)), keyApp.String(table.App), keyRole.String(string(role)))...)
			if p.Counted {
				o.ObserveFloat64(t.rows, float64(p.Rows), set)
				o.ObserveFloat64(t.bytes, float64(p.Bytes), set)
			}
			o.ObserveFloat64(t.hits, float64(p.CacheHits), set)
			o.ObserveFloat64(t.misses, float64(p.CacheMisses), set)
			o.ObserveFloat64(t.progress, p.Restore.Share(), set)
		}
	}
}

// A Partition is one of an embedded log, as the compactor sees it.
type Partition struct {
	driver.Partition
	Bytes   int64
	Failing bool

	// The rest is for a partition that is compacted.
	Compacted        bool
	DirtyRatio       float64
	LastPass         time.Time // zero before the first
	Tombstones, Held int64
}

// ObserveCompactor reports the partitions at each collection, until stop is called.
func (t *Telemetry) ObserveCompactor(c clock.Clock, partitions func() []Partition) (stop func() error, err error) {
	return t.register(t.ofCompactor, func(_ context.Context, o metric.Observer) {
		for _, p := range partitions() {
			set := with(place(p.Partition)...)
			o.ObserveFloat64(t.size, float64(p.Bytes), set)
			o.ObserveFloat64(t.stuck, oneIf(p.Failing), set)
			if !p.Compacted {
				continue
			}
			o.ObserveFloat64(t.dirtyRatio, p.DirtyRatio, set)
			o.ObserveFloat64(t.tombstones, float64(p.Tombstones), set)
			o.ObserveFloat64(t.held, float64(p.Held), set)
			if !p.LastPass.IsZero() {
				o.ObserveFloat64(t.age, max(c.Now().Sub(p.LastPass), 0).Seconds(), set)
			}
		}
	})
}
