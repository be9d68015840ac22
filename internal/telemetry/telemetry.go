// Package telemetry tells OpenTelemetry what a log does. It links the API alone:
// the SDK is the user's. docs/operations.md lists every metric and span.
//
// Nothing here runs for each record. Events are recorded once for each commit or
// pass, and levels are read from a [status.Snapshot] when metrics are collected.
//
// Everything is safe for concurrent use.
package telemetry

import (
	"context"
	"errors"
	"slices"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	nometrics "go.opentelemetry.io/otel/metric/noop"
	"go.opentelemetry.io/otel/trace"
	notraces "go.opentelemetry.io/otel/trace/noop"

	"github.com/weir/weir/internal/driver"
)

// scope names weir as the source of its metrics and spans.
const scope = "github.com/weir/weir"

// The attributes. Those under "messaging" and "error" are OpenTelemetry's.
const (
	keySystem    = attribute.Key("messaging.system")
	keyOperation = attribute.Key("messaging.operation.name")
	keyType      = attribute.Key("messaging.operation.type")
	keyTopic     = attribute.Key("messaging.destination.name")
	keyPartition = attribute.Key("messaging.destination.partition.id")
	keyApp       = attribute.Key("messaging.consumer.group.name")
	keyMessages  = attribute.Key("messaging.batch.message_count")
	keyError     = attribute.Key("error.type")
	keyWriter    = attribute.Key("weir.writer")
	keyTable     = attribute.Key("weir.table")
	keyKind      = attribute.Key("weir.table.kind")
	keyRole      = attribute.Key("weir.role")
	keyState     = attribute.Key("weir.state")
	keyCopy      = attribute.Key("weir.cdc.slot")
	keyAction    = attribute.Key("weir.compactor.action")
	keyOffsets   = attribute.Key("weir.restore.offsets")
	keyRead      = attribute.Key("weir.compactor.read")
	keyWritten   = attribute.Key("weir.compactor.written")
)

// A Telemetry is the tracer and the instruments of one log.
type Telemetry struct {
	tracer  trace.Tracer
	meter   metric.Meter
	system  attribute.KeyValue
	enabled bool
	events
	levels
}

// New makes the instruments. Either provider may be nil. The result works even
// with an error, which names the instruments that the provider refused.
func New(meters metric.MeterProvider, tracers trace.TracerProvider, traits driver.Traits) (*Telemetry, error) {
	t := &Telemetry{system: keySystem.String("weir"), enabled: meters != nil || tracers != nil}
	if traits.Shared {
		t.system = keySystem.String("kafka")
	}
	if meters == nil {
		meters = nometrics.NewMeterProvider()
	}
	if tracers == nil {
		tracers = notraces.NewTracerProvider()
	}
	t.meter, t.tracer = meters.Meter(scope), tracers.Tracer(scope)
	m := &maker{meter: t.meter}
	t.events, t.levels = m.events(), m.levels()
	return t, m.err
}

// Tracer returns the log's tracer, which does nothing if it has no provider.
func (t *Telemetry) Tracer() trace.Tracer { return t.tracer }

// End ends a span, as a failure if err is one.
func End(span trace.Span, err error) {
	if err != nil {
		span.SetAttributes(keyError.String(errorType(err)))
		span.SetStatus(codes.Error, err.Error())
	}
	span.End()
}

// errorType sorts errors into a few kinds.
func errorType(err error) string {
	switch {
	case errors.Is(err, driver.ErrFenced):
		return "fenced"
	case errors.Is(err, driver.ErrAborted):
		return "aborted"
	case errors.Is(err, driver.ErrUnknown):
		return "unknown_outcome"
	case errors.Is(err, context.Canceled), errors.Is(err, driver.ErrClosed):
		return "canceled"
	case errors.Is(err, context.DeadlineExceeded):
		return "timeout"
	}
	return "_OTHER"
}

// with makes the attributes of a measurement. An empty text is left out.
func with(attributes ...attribute.KeyValue) metric.MeasurementOption {
	return metric.WithAttributeSet(attribute.NewSet(present(attributes)...))
}

func present(attributes []attribute.KeyValue) []attribute.KeyValue {
	return slices.DeleteFunc(slices.Clone(attributes), func(a attribute.KeyValue) bool {
		return a.Value.Type() == attribute.STRING && a.Value.AsString() == ""
	})
}
