package telemetry

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/metric/noop"
	semconv "go.opentelemetry.io/otel/semconv/v1.44.0"
	"go.opentelemetry.io/otel/semconv/v1.45.0/messagingconv"
	"go.opentelemetry.io/otel/trace"

	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/driver"
)

// An inventory is a provider that notes each instrument's kind and unit.
type inventory struct {
	noop.MeterProvider
	meter
}

type meter struct {
	noop.Meter
	made    map[string]string
	refusal error
}

func (i inventory) Meter(string, ...metric.MeterOption) metric.Meter { return i.meter }

func (m meter) Int64Counter(name string, o ...metric.Int64CounterOption) (metric.Int64Counter, error) {
	m.made[name] = "counter " + metric.NewInt64CounterConfig(o...).Unit()
	return nil, m.refusal
}

func (m meter) Float64Histogram(name string, o ...metric.Float64HistogramOption) (metric.Float64Histogram, error) {
	m.made[name] = "histogram " + metric.NewFloat64HistogramConfig(o...).Unit()
	return nil, m.refusal
}

func (m meter) Float64ObservableGauge(name string, o ...metric.Float64ObservableGaugeOption) (metric.Float64ObservableGauge, error) {
	m.made[name] = "gauge " + metric.NewFloat64ObservableGaugeConfig(o...).Unit()
	return nil, m.refusal
}

func (m meter) Float64ObservableCounter(name string, o ...metric.Float64ObservableCounterOption) (metric.Float64ObservableCounter, error) {
	m.made[name] = "counter " + metric.NewFloat64ObservableCounterConfig(o...).Unit()
	return nil, m.refusal
}

func instruments(t *testing.T) map[string]string {
	i := inventory{meter: meter{made: map[string]string{}}}
	if _, err := New(i, nil, driver.Traits{}); err != nil {
		t.Fatal(err)
	}
	return i.made
}

func TestThePageListsEveryInstrument(t *testing.T) {
	page, err := os.ReadFile("../../docs/operations.md")
	if err != nil {
		t.Fatal(err)
	}
	listed, made := map[string]string{}, instruments(t)
	for _, row := range regexp.MustCompile("(?m)^\\| `([a-z_.]+)` \\| (counter|gauge|histogram) \\| `(.+?)` \\|").FindAllSubmatch(page, -1) {
		listed[string(row[1])] = fmt.Sprintf("%s %s", row[2], row[3])
	}
	for _, name := range slices.Concat(slices.Collect(maps.Keys(listed)), slices.Collect(maps.Keys(made))) {
		if listed[name] != made[name] {
			t.Errorf("%s: the page says %q, and the code %q", name, listed[name], made[name])
		}
	}
	_, alerts, _ := strings.Cut(string(page), "## Alerts")
	alerts, _, _ = strings.Cut(alerts, "\n## ")
	named := regexp.MustCompile("`((?:weir|messaging)\\.[a-z_.]+)`").FindAllStringSubmatch(alerts, -1)
	for _, name := range named {
		if made[name[1]] == "" {
			t.Errorf("an alert is on %s, which is no metric", name[1])
		}
	}
	if len(named) == 0 {
		t.Error("no alert names a metric")
	}
}

func TestNamesAreThoseOfTheConventions(t *testing.T) {
	made := instruments(t)
	for _, c := range []interface {
		Name() string
		Unit() string
	}{messagingconv.ClientConsumedMessages{}, messagingconv.ClientSentMessages{}, messagingconv.ClientOperationDuration{}} {
		if !strings.HasSuffix(made[c.Name()], " "+c.Unit()) {
			t.Errorf("%s is %q, want the unit %s", c.Name(), made[c.Name()], c.Unit())
		}
	}
	for own, theirs := range map[attribute.Key]attribute.Key{
		keySystem: semconv.MessagingSystemKey, keyOperation: semconv.MessagingOperationNameKey, keyType: semconv.MessagingOperationTypeKey,
		keyTopic: semconv.MessagingDestinationNameKey, keyPartition: semconv.MessagingDestinationPartitionIDKey,
		keyApp: semconv.MessagingConsumerGroupNameKey, keyMessages: semconv.MessagingBatchMessageCountKey, keyError: semconv.ErrorTypeKey,
	} {
		if own != theirs {
			t.Errorf("%s should be %s", own, theirs)
		}
	}
}

func TestRefusedInstrumentsDoNothing(t *testing.T) {
	refusal := errors.New("no more instruments")
	tm, err := New(inventory{meter: meter{made: map[string]string{}, refusal: refusal}}, nil, driver.Traits{})
	if !errors.Is(err, refusal) {
		t.Fatalf("got %v", err)
	}
	tm.Rebalanced(t.Context(), "shop")
	tm.Pass(t.Context(), "compact", driver.Partition{})(Pass{}, nil)
}

func TestTheLibraryLinksNoSDK(t *testing.T) {
	cmd := exec.CommandContext(t.Context(), "go", "list", "-deps", "./stream", "./table", "./changelog/kafka", "./cdc/postgres")
	cmd.Dir = "../.."
	deps, err := cmd.Output()
	if err != nil || !strings.Contains(string(deps), "otel/metric") {
		t.Fatalf("go list: %v", err)
	}
	if linked := regexp.MustCompile(`opentelemetry\S*/sdk\S*`).Find(deps); linked != nil {
		t.Errorf("it links %s", linked)
	}
}

func TestTraceContextInHeaders(t *testing.T) {
	state, err := trace.ParseTraceState("shop=1")
	if err != nil {
		t.Fatal(err)
	}
	own := trace.NewSpanContext(trace.SpanContextConfig{TraceID: [16]byte{1}, SpanID: [8]byte{2}, TraceFlags: trace.FlagsSampled, TraceState: state, Remote: true})
	traced := trace.ContextWithSpanContext(t.Context(), own)
	carried := func(h batch.Headers) trace.SpanContext {
		return trace.SpanContextFromContext(Extract(context.Background(), h))
	}

	headers := Inject(traced, batch.Headers(nil).With("source", []byte("web")))
	if parent, _ := headers.Get("traceparent"); string(parent) != "00-01000000000000000000000000000000-0200000000000000-01" || !carried(headers).Equal(own) {
		t.Errorf("the headers are %q", headers)
	}
	other := trace.ContextWithSpanContext(t.Context(), own.WithSpanID([8]byte{3}))
	if got := Inject(other, headers); !slices.Equal(got, headers) {
		t.Errorf("a record's own trace became %q", got)
	}
	if got := Inject(Detach(traced), nil); got != nil {
		t.Errorf("with no trace, the headers are %q", got)
	}
	for _, bad := range []string{"", "00-zz", "\xff\x00", strings.Repeat("0", 1<<20)} {
		if carried(batch.Headers(nil).With("traceparent", []byte(bad))).IsValid() {
			t.Errorf("%.20q passes for a trace", bad)
		}
	}
}
