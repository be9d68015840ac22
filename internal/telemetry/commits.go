package telemetry

import (
	"context"
	"iter"
	"slices"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/driver"
)

// Watch returns a driver that measures and traces every commit, whoever makes
// it. With no provider, that is d itself.
func (t *Telemetry) Watch(d driver.Driver, c clock.Clock) driver.Driver {
	if !t.enabled {
		return d
	}
	return &watched{d, t, c}
}

type watched struct {
	driver.Driver
	telemetry *Telemetry
	clock     clock.Clock
}

func (d *watched) Unwrap() driver.Driver { return d.Driver }

func (d *watched) Writer(ctx context.Context, id string) (driver.Writer, error) {
	w, err := d.Driver.Writer(ctx, id)
	if err != nil {
		return nil, err
	}
	return &writer{w, d, "", id}, nil
}

func (d *watched) Join(ctx context.Context, group driver.Group, worker driver.Worker) (driver.Member, error) {
	m, err := d.Driver.Join(ctx, group, worker)
	if err != nil {
		return nil, err
	}
	return &member{m, d, group.Name}, nil
}

type member struct {
	driver.Member
	log *watched
	app string
}

func (m *member) Writer(ctx context.Context, task string) (driver.Writer, error) {
	w, err := m.Member.Writer(ctx, task)
	if err != nil {
		return nil, err
	}
	return &writer{w, m.log, m.app, task}, nil
}

type writer struct {
	driver.Writer
	log     *watched
	app, id string // either may be empty
}

func (w *writer) Commit(ctx context.Context, c driver.Commit) (driver.Receipt, error) {
	t := w.log.telemetry
	attributes := []attribute.KeyValue{t.system, keyOperation.String("commit"), keyType.String("send"), keyApp.String(w.app)}
	options := []trace.SpanStartOption{
		trace.WithSpanKind(trace.SpanKindClient), trace.WithAttributes(present(append(attributes, keyWriter.String(w.id)))...),
	}
	if w.id != "" { // it commits for many callers, and none is the parent
		options = append(options, trace.WithNewRoot())
	}
	ctx, span := t.tracer.Start(ctx, "commit", options...)
	if span.IsRecording() && w.id != "" {
		for _, carried := range traces(c.Appends) {
			span.AddLink(trace.Link{SpanContext: carried})
		}
	}
	sent := tally{}
	for _, a := range c.Appends {
		sent.add(a)
	}
	if c.More != nil {
		c.More = sent.through(c.More)
	}

	started := w.log.clock.Now()
	receipt, err := w.Writer.Commit(ctx, c)
	took := w.log.clock.Now().Sub(started)

	if err != nil {
		attributes = append(attributes, keyError.String(errorType(err)))
	}
	t.commitTime.Record(ctx, took.Seconds(), with(attributes...))
	var total int64
	for topic, records := range sent {
		t.sent.Add(ctx, records, with(append(slices.Clip(attributes), keyTopic.String(topic))...))
		total += records
	}
	span.SetAttributes(keyMessages.Int64(total))
	End(span, err)
	return receipt, err
}

// A tally counts records by topic.
type tally map[string]int64

func (t tally) add(a driver.Append) { t[a.Partition.Topic] += int64(a.Run.Records) }

func (t tally) through(appends iter.Seq2[driver.Append, error]) iter.Seq2[driver.Append, error] {
	return func(yield func(driver.Append, error) bool) {
		for a, err := range appends {
			if err == nil {
				t.add(a)
			}
			if !yield(a, err) {
				return
			}
		}
	}
}
