// Package telemetrytest reads a log's metrics and spans from the OpenTelemetry
// SDK, for tests.
package telemetrytest

import (
	"slices"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/weir/weir/changelog"
)

// patience is how long a metric has to reach its value.
const patience = 2 * time.Minute

// A Recorder is an SDK that keeps what it is told.
type Recorder struct {
	Tracers *trace.TracerProvider

	t      testing.TB
	reader *metric.ManualReader
	meters *metric.MeterProvider
	spans  *tracetest.SpanRecorder
}

// New returns an empty recorder.
func New(t testing.TB) *Recorder {
	r := &Recorder{t: t, reader: metric.NewManualReader(), spans: tracetest.NewSpanRecorder()}
	r.meters = metric.NewMeterProvider(metric.WithReader(r.reader))
	r.Tracers = trace.NewTracerProvider(trace.WithSpanProcessor(r.spans), trace.WithSampler(trace.AlwaysSample()))
	return r
}

// Options are those of a log that reports to the recorder, and then some more.
func (r *Recorder) Options(more ...changelog.Option) []changelog.Option {
	return append([]changelog.Option{changelog.MeterProvider(r.meters), changelog.TracerProvider(r.Tracers)}, more...)
}

// Sum collects the metrics, and adds up the series of one that have all the
// attributes, given as "key=value". A histogram gives its count.
func (r *Recorder) Sum(name string, attributes ...string) (sum float64, series int) {
	r.t.Helper()
	var all metricdata.ResourceMetrics
	if err := r.reader.Collect(r.t.Context(), &all); err != nil {
		r.t.Fatal(err)
	}
	add := func(set attribute.Set, value float64) {
		if has(set, attributes) {
			sum, series = sum+value, series+1
		}
	}
	for _, scope := range all.ScopeMetrics {
		if i := slices.IndexFunc(scope.Metrics, func(m metricdata.Metrics) bool { return m.Name == name }); i >= 0 {
			each(scope.Metrics[i].Data, add)
		}
	}
	return sum, series
}

func each(data metricdata.Aggregation, f func(attribute.Set, float64)) {
	switch data := data.(type) {
	case metricdata.Sum[int64]:
		eachPoint(data.DataPoints, f)
	case metricdata.Sum[float64]:
		eachPoint(data.DataPoints, f)
	case metricdata.Gauge[float64]:
		eachPoint(data.DataPoints, f)
	case metricdata.Histogram[float64]:
		for _, p := range data.DataPoints {
			f(p.Attributes, float64(p.Count))
		}
	}
}

func eachPoint[N int64 | float64](points []metricdata.DataPoint[N], f func(attribute.Set, float64)) {
	for _, p := range points {
		f(p.Attributes, float64(p.Value))
	}
}

func has(set attribute.Set, attributes []string) bool {
	return !slices.ContainsFunc(attributes, func(a string) bool {
		key, want, _ := strings.Cut(a, "=")
		got, _ := set.Value(attribute.Key(key))
		return got.String() != want
	})
}

// Want waits until a metric exists, and its Sum has a value.
func (r *Recorder) Want(want float64, name string, attributes ...string) {
	r.t.Helper()
	r.Between(want, want, name, attributes...)
}

// Between waits until a metric exists, and its Sum is within bounds.
func (r *Recorder) Between(least, most float64, name string, attributes ...string) {
	r.t.Helper()
	for end := time.Now().Add(patience); ; time.Sleep(10 * time.Millisecond) {
		got, series := r.Sum(name, attributes...)
		if series > 0 && got >= least && got <= most {
			return
		}
		if time.Now().After(end) {
			r.t.Fatalf("%s%v is %v over %d series, want %v to %v", name, attributes, got, series, least, most)
		}
	}
}

// Spans returns the spans of a name that have ended, and have all the attributes.
func (r *Recorder) Spans(name string, attributes ...string) []trace.ReadOnlySpan {
	return slices.DeleteFunc(r.spans.Ended(), func(s trace.ReadOnlySpan) bool {
		return s.Name() != name || !has(attribute.NewSet(s.Attributes()...), attributes)
	})
}
