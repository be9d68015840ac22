package telemetry

import (
	"context"
	"strconv"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/status"
)

// place returns a partition's attributes, after some others.
func place(p driver.Partition, others ...attribute.KeyValue) []attribute.KeyValue {
	return append(others, keyTopic.String(p.Topic), keyPartition.String(strconv.Itoa(p.Index)))
}

// Consumed returns the way to count the records of one input that an app commits.
func (t *Telemetry) Consumed(app string, p driver.Partition) func(ctx context.Context, records int64) {
	set := with(place(p, t.system, keyOperation.String("process"), keyApp.String(app))...)
	return func(ctx context.Context, records int64) { t.consumed.Add(ctx, records, set) }
}

// Dropped returns the way to count the records that an app commits and does not
// use. Their series start at zero, so that the first such record shows as a rise.
func (t *Telemetry) Dropped(ctx context.Context, app string) func(context.Context, status.Counters) {
	set := with(keyApp.String(app))
	count := func(ctx context.Context, c status.Counters) {
		t.null.Add(ctx, c.Null, set)
		t.late.Add(ctx, c.Late, set)
		t.skipped.Add(ctx, c.Skipped, set)
		t.deadLettered.Add(ctx, c.DeadLettered, set)
	}
	count(ctx, status.Counters{})
	return func(ctx context.Context, c status.Counters) {
		if c.Null+c.Late+c.Skipped > 0 {
			count(ctx, c)
		}
	}
}

// Rebalanced counts a change in an app's tasks.
func (t *Telemetry) Rebalanced(ctx context.Context, app string) {
	t.rebalances.Add(ctx, 1, with(keyApp.String(app)))
}

// Restore starts the span of a partition's restore.
func (t *Telemetry) Restore(ctx context.Context, p driver.Partition) (end func(offsets int64, err error)) {
	ctx, span := t.tracer.Start(ctx, "restore "+p.Topic, trace.WithAttributes(place(p, t.system)...))
	return func(offsets int64, err error) {
		t.restored.Add(ctx, offsets, with(place(p)...))
		span.SetAttributes(keyOffsets.Int64(offsets))
		End(span, err)
	}
}

// A Pass is the work of one of the compactor's passes.
type Pass struct {
	Took          time.Duration
	Read, Written int64 // bytes
}

// Pass starts the span of a pass over a partition.
func (t *Telemetry) Pass(ctx context.Context, action string, p driver.Partition) (end func(Pass, error)) {
	attributes := place(p, keyAction.String(action))
	ctx, span := t.tracer.Start(ctx, action+" "+p.Topic, trace.WithAttributes(attributes...), trace.WithAttributes(t.system))
	return func(pass Pass, err error) {
		set := with(place(p)...)
		t.read.Add(ctx, pass.Read, set)
		t.written.Add(ctx, pass.Written, set)
		t.failures.Add(ctx, 0, set)
		if err == nil {
			t.passTime.Record(ctx, pass.Took.Seconds(), metric.WithAttributes(attributes...))
		}
		span.SetAttributes(keyRead.Int64(pass.Read), keyWritten.Int64(pass.Written))
		End(span, err)
	}
}

// CleaningFailed counts a failure to clean a partition.
func (t *Telemetry) CleaningFailed(ctx context.Context, p driver.Partition) {
	t.failures.Add(ctx, 1, with(place(p)...))
}
