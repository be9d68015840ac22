package eventsource_test

import (
	"context"
	"testing"

	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/eventsource"
	"github.com/weir/weir/internal/core"
)

// commandTracer gives each command's span the ID 2, in its caller's trace.
type commandTracer struct{ noop.Tracer }

type commandTracers struct{ noop.TracerProvider }

func (commandTracers) Tracer(string, ...trace.TracerOption) trace.Tracer { return commandTracer{} }

func (t commandTracer) Start(ctx context.Context, name string, options ...trace.SpanStartOption) (context.Context, trace.Span) {
	if name == "command lists" {
		ctx = trace.ContextWithSpanContext(ctx, trace.SpanContextFromContext(ctx).WithSpanID(trace.SpanID{7: 2}))
	}
	return t.Tracer.Start(ctx, name, options...)
}

func TestEventsCarryTheirCommandsSpan(t *testing.T) {
	r := bareRig(t)
	var err error
	r.log, err = changelog.OpenMemory(changelog.TracerProvider(commandTracers{}))
	r.must(err)
	defer r.log.Close()
	caller := trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{15: 9}, SpanID: trace.SpanID{7: 1}, TraceFlags: trace.FlagsSampled})
	_, err = r.open().Append(trace.ContextWithSpanContext(r.ctx, caller), "a", eventsource.NoVersion, []string{"x", "y"})
	r.must(err)
	var headers []string
	for record, err := range r.log.Read(r.ctx, "lists-events") {
		r.must(err)
		for _, h := range record.Headers {
			headers = append(headers, h.Name, string(h.Value))
		}
	}
	const want = "traceparent 00-00000000000000000000000000000009-0000000000000002-01"
	r.equal(headers, "["+want+" "+want+"]")
}

func TestAStoresTablesAreListedWhileItIsOpen(t *testing.T) {
	r := newRig(t)
	s, log := r.open(), (*core.Log)(r.log)
	r.equal([]int{len(log.Views().All()), len(log.Status().Snapshot().Tables)}, "[4 4]")
	r.must(s.Close())
	r.equal([]int{len(log.Views().All()), len(log.Status().Snapshot().Tables)}, "[0 0]")
}
