package telemetry

import (
	"bytes"
	"context"
	"slices"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/driver"
)

// The headers of W3C trace context.
const traceParent, traceState = "traceparent", "tracestate"

// maxLinks bounds the traces that a commit's span is linked to.
const maxLinks = 32

// Inject adds the trace context of ctx to a record's headers, unless ctx has
// none, or the record has its own.
func Inject(ctx context.Context, headers batch.Headers) batch.Headers {
	return Carrier(ctx).Inject(headers)
}

// A TraceContext is that of a context, as headers. Nil is none.
type TraceContext batch.Headers

// Carrier returns the trace context of ctx, to be given to many records.
func Carrier(ctx context.Context) TraceContext {
	if !trace.SpanContextFromContext(ctx).IsValid() {
		return nil
	}
	fields := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, fields)
	headers := batch.Headers(nil).With(traceParent, []byte(fields[traceParent]))
	if state := fields[traceState]; state != "" {
		headers = headers.With(traceState, []byte(state))
	}
	return TraceContext(headers)
}

// Inject is the function [Inject]. The result must not be changed.
func (c TraceContext) Inject(headers batch.Headers) batch.Headers {
	if c == nil {
		return headers
	}
	if len(headers) == 0 {
		return batch.Headers(c)
	}
	if _, own := headers.Get(traceParent); !own {
		for name, value := range batch.Headers(c).All() {
			headers = headers.With(name, value)
		}
	}
	return headers
}

// Extract returns ctx within the trace that a record's headers carry, if they
// carry a valid one.
func Extract(ctx context.Context, headers batch.Headers) context.Context {
	if len(headers) == 0 {
		return ctx
	}
	parent, ok := headers.Get(traceParent)
	if !ok {
		return ctx
	}
	state, _ := headers.Get(traceState)
	return propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier{traceParent: string(parent), traceState: string(state)})
}

// Detach returns ctx outside any trace, for work that outlives its caller's span.
func Detach(ctx context.Context) context.Context {
	return trace.ContextWithSpanContext(ctx, trace.SpanContext{})
}

// traces returns the first of the sampled trace contexts that records carry.
func traces(appends []driver.Append) (found []trace.SpanContext) {
	var last []byte
	for _, a := range appends {
		if !bytes.Contains(a.Run.Data, []byte(traceParent)) { // far cheaper than decoding
			continue
		}
		for r := range a.Run.All() {
			if bytes.Equal(r.Headers, last) {
				continue
			}
			last = r.Headers
			carried := trace.SpanContextFromContext(Extract(context.Background(), r.Headers))
			if carried.IsSampled() && !slices.ContainsFunc(found, carried.Equal) {
				if found = append(found, carried); len(found) == maxLinks {
					return found
				}
			}
		}
	}
	return found
}
