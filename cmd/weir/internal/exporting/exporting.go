// Package exporting sets up OpenTelemetry for a command that serves: metrics for
// Prometheus to fetch, and whatever the OTEL_* variables ask to have pushed.
package exporting

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	otelprometheus "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"
	"go.opentelemetry.io/otel/sdk/trace"

	"github.com/weir/weir/changelog"
)

// flushPatience bounds the last export, so that a dead collector cannot hold up an exit.
const flushPatience = 5 * time.Second

// Exporters are the providers of one run.
type Exporters struct {
	// Options give a log the providers.
	Options []changelog.Option
	// Metrics answers in Prometheus's format.
	Metrics http.Handler

	stops []func(context.Context) error
}

// Start sets the providers up. The SDK itself reads the variables for endpoints,
// headers, intervals, sampling and the resource.
func Start(ctx context.Context, version string) (*Exporters, error) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	e := &Exporters{Metrics: promhttp.HandlerFor(registry, promhttp.HandlerOpts{})}
	if strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true") {
		return e, nil
	}
	pushMetrics, metricsErr := pushes("METRICS")
	pushTraces, tracesErr := pushes("TRACES")
	service, err := resource.New(ctx, resource.WithTelemetrySDK(),
		resource.WithAttributes(attribute.String("service.name", "weir"), attribute.String("service.version", version)), resource.WithFromEnv())
	if err = cmp.Or(metricsErr, tracesErr, err); err != nil {
		return nil, err
	}
	fetched, err := otelprometheus.New(otelprometheus.WithRegisterer(registry))
	if err != nil {
		return nil, err
	}
	readers := []metric.Option{metric.WithResource(service), metric.WithReader(fetched)}
	if pushMetrics {
		exporter, err := otlpmetrichttp.New(ctx)
		if err != nil {
			return nil, err
		}
		readers = append(readers, metric.WithReader(metric.NewPeriodicReader(exporter)))
	}
	meters := metric.NewMeterProvider(readers...)
	e.Options, e.stops = append(e.Options, changelog.MeterProvider(meters)), append(e.stops, meters.Shutdown)
	if pushTraces {
		exporter, err := otlptracehttp.New(ctx)
		if err != nil {
			return nil, errors.Join(err, e.Stop())
		}
		tracers := trace.NewTracerProvider(trace.WithResource(service), trace.WithBatcher(exporter))
		e.Options, e.stops = append(e.Options, changelog.TracerProvider(tracers)), append(e.stops, tracers.Shutdown)
	}
	return e, nil
}

// pushes reports whether a signal is to be sent by OTLP. Unlike in the standard,
// none is until a variable asks for it.
func pushes(signal string) (push bool, err error) {
	setting := func(name string) string {
		return cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_"+signal+"_"+name), os.Getenv("OTEL_EXPORTER_OTLP_"+name))
	}
	exporters := os.Getenv("OTEL_" + signal + "_EXPORTER")
	for name := range strings.SplitSeq(exporters, ",") {
		switch name = strings.ToLower(strings.TrimSpace(name)); {
		case name == "otlp", exporters == "" && setting("ENDPOINT") != "":
			push = true
		case name != "" && name != "none" && (name != "prometheus" || signal != "METRICS"):
			return false, fmt.Errorf("OTEL_%s_EXPORTER names %q: use otlp or none", signal, name)
		}
	}
	if protocol := setting("PROTOCOL"); push && protocol != "" && protocol != "http/protobuf" {
		return false, fmt.Errorf("the OTLP protocol %q is not built in: use http/protobuf, which a collector takes on port 4318", protocol)
	}
	return push, nil
}

// Stop sends what is waiting, and stops the providers.
func (e *Exporters) Stop() (err error) {
	ctx, cancel := context.WithTimeout(context.Background(), flushPatience)
	defer cancel()
	for _, stop := range e.stops {
		err = errors.Join(err, stop(ctx))
	}
	return err
}
