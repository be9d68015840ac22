package stream_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/changelog/kafka"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/kafkatest"
	"github.com/weir/weir/internal/status"
	"github.com/weir/weir/internal/telemetry/telemetrytest"
	"github.com/weir/weir/stream"
	"github.com/weir/weir/table"
)

func onTopic(name string) string { return "messaging.destination.name=" + name }

// onBothLogs runs a test on an embedded log and on Kafka, each with a topic "in".
func onBothLogs(t *testing.T, partitions int, test func(t *testing.T, log *changelog.Log, otel *telemetrytest.Recorder)) {
	t.Run("weir", func(t *testing.T) {
		otel := telemetrytest.New(t)
		test(t, newLog(t, partitions, []string{"in"}, otel.Options()...), otel)
	})
	t.Run("kafka", func(t *testing.T) {
		otel := telemetrytest.New(t)
		log := must(kafka.Open(patient(t), kafka.Config{Brokers: kafkatest.Fake(t).Brokers, StateDir: t.TempDir()}, otel.Options(quiet)...))
		t.Cleanup(func() { log.Close() })
		check(log.CreateTopic(patient(t), "in", changelog.TopicConfig{Partitions: partitions}))
		test(t, log, otel)
	})
}

func TestMetricsAreThoseOfTheWorkDone(t *testing.T) {
	onBothLogs(t, 1, func(t *testing.T, log *changelog.Log, otel *telemetrytest.Recorder) {
		b := stream.NewBuilder("shop")
		in := b.Stream("in", text, number)
		in.GroupByKey().Aggregate("sums", func(sum, v int64) (int64, bool) { return sum + v, v != 0 })
		in.GroupByKey().Window(stream.Tumbling(time.Second)).Count("windows")
		in.Filter(func(_ string, v int64) bool { return v == 2 }).Repartition("again").To("out", text, number)

		hourAgo := time.Now().Add(-time.Hour).UnixMilli()
		var input []changelog.Record
		for i := range int64(100) { // ten keys; half have the value 2
			input = append(input, record("in", fmt.Sprint("k", i%10), 1+i%2, hourAgo))
		}
		input = append(input,
			record("in", "k0", 0, hourAgo), // deletes a row
			record("in", "k1", 1, hourAgo-60_000), record("in", "k2", 1, hourAgo-60_000),
			changelog.Record{Topic: "in", Key: []byte("k3"), Value: []byte("bad"), Time: time.UnixMilli(hourAgo)},
			changelog.Record{Topic: "in", Key: []byte("k4"), Tombstone: true, Time: time.UnixMilli(hourAgo)})
		check(log.Append(patient(t), input...))
		app := caughtUp(t, b, log, stream.DeadLetters("dead"))

		const shop, sums = "messaging.consumer.group.name=shop", "weir.table=sums"
		system := "messaging.system=" + t.Name()[strings.LastIndex(t.Name(), "/")+1:]
		otel.Want(105, "messaging.client.consumed.messages", shop, system, onTopic("in"), "messaging.destination.partition.id=0")
		otel.Want(155, "messaging.client.consumed.messages", shop)
		otel.Want(50, "messaging.client.sent.messages", shop, system, onTopic("out"))
		otel.Want(1, "messaging.client.sent.messages", shop, onTopic("dead"))
		otel.Between(2, math.Inf(1), "messaging.client.operation.duration", shop)
		otel.Want(2, "weir.records.late", shop)
		otel.Want(1, "weir.records.null", shop)
		otel.Want(1, "weir.records.skipped", shop)
		otel.Want(1, "weir.records.dead_lettered", shop)
		otel.Want(0, "weir.input.lag", shop)
		otel.Between(3600, 7200, "weir.input.event_time_lag", onTopic("in"))
		otel.Want(1, "weir.app.state", shop, "weir.state=running")
		otel.Want(2, "weir.app.tasks", shop, "weir.role=active")
		otel.Want(1, "weir.app.rebalances", shop)
		otel.Want(9, "weir.table.rows", shop, sums)
		otel.Want(103, "weir.table.cache.hits", sums)
		otel.Want(0, "weir.table.cache.misses", sums)
		otel.Want(1, "weir.restore.progress", sums)

		check(app.Close())
		otel.Want(155, "messaging.client.consumed.messages", shop)
		if _, series := otel.Sum("weir.app.state"); series != 0 {
			t.Error("a closed app is still observed")
		}
	})
}

func TestATablesMetrics(t *testing.T) {
	ctx, otel := patient(t), telemetrytest.New(t)
	log := newLog(t, 1, nil, otel.Options(changelog.ManualCompaction())...)
	names := must(table.Open(ctx, log, "names", text, text))
	for i := range 30 {
		check(names.Put(ctx, fmt.Sprint("k", i%10), "value"))
	}
	check(names.Delete(ctx, "k0"))
	const own, followed = "weir.table.kind=table", "weir.table.kind=follower"
	otel.Want(9, "weir.table.rows", own, "weir.table=names")
	otel.Want(9*float64(len("k1"+"value")), "weir.table.size", own)

	follower := must(table.Follow(ctx, log, "names", text, text))
	otel.Want(9, "weir.table.rows", followed)
	otel.Want(31, "weir.restore.offsets", onTopic("names"))
	if spans := otel.Spans("restore names", "weir.restore.offsets=31"); len(spans) != 1 {
		t.Errorf("%d spans for the follower's restore", len(spans))
	}
	check((*core.Log)(log).OpenedStore().Flush(ctx))
	for range 2 {
		_, _, err := follower.Get(ctx, "k1")
		check(err)
	}
	otel.Want(0, "weir.table.cache.hits", followed)
	otel.Want(2, "weir.table.cache.misses", followed)

	check(errors.Join(follower.Close(), names.Close()))
	if s := (*core.Log)(log).Status().Snapshot(); len(s.Tables) != 0 {
		t.Errorf("closed tables are listed: %+v", s.Tables)
	}
}

func TestStatusFollowsAnAppFromRestoreToFailure(t *testing.T) {
	ctx, otel := patient(t), telemetrytest.New(t)
	log := newLog(t, 1, []string{"in"}, otel.Options()...)
	registry := (*core.Log)(log).Status()
	restoring, restore, stuck, fail := make(chan struct{}), make(chan struct{}), make(chan struct{}), make(chan struct{})
	b := stream.NewBuilder("shop")
	b.Stream("in", text, number).TryMapValues(func(ctx context.Context, _ string, v int64) (int64, error) {
		if v >= 0 {
			return v, nil
		}
		close(stuck)
		select {
		case <-fail:
		case <-ctx.Done():
		}
		return 0, errors.New("out of stock")
	}).GroupByKey().Aggregate("sums", add)
	check(log.Append(ctx, record("in", "a", 1, 1000)))
	check(caughtUp(t, b, log).Close())

	wait := sync.OnceFunc(func() {
		close(restoring)
		select {
		case <-restore:
		case <-ctx.Done():
		}
	})
	app := must(b.Start(ctx, log, stream.OnRestore(func(table.Progress) { wait() })))
	<-restoring
	otel.Want(1, "weir.app.state", "weir.state=restoring")
	if got := registry.Snapshot().Unready(); !slices.Equal(got, []string{`app "shop": restoring`}) {
		t.Errorf("during the restore, unready: %q", got)
	}
	close(restore)
	otel.Want(1, "weir.app.state", "weir.state=running")

	check(log.Append(ctx, record("in", "a", -1, 2000)))
	<-stuck
	check(log.Append(ctx, record("in", "a", 1, 3000), record("in", "a", 1, 4000)))
	otel.Want(3, "weir.input.lag", onTopic("in")) // though the task has not seen two of them
	want := status.Input{Topic: "in", Position: 1, End: 4, Lag: 3, EventTime: time.UnixMilli(1000).UTC()}
	if s := (*core.Log)(log).Snapshot(ctx); s.Apps[0].Tasks[0].Inputs[0] != want || s.Unready() != nil {
		t.Errorf("while it is stuck: %+v", s.Apps[0])
	}

	close(fail)
	mentions(t, app.Wait(ctx), "out of stock")
	otel.Want(1, "weir.app.state", "weir.state=failed")
	if got := registry.Snapshot().Failures(); len(got) != 1 || !strings.Contains(got[0], "offset 1: out of stock") {
		t.Errorf("failures: %q", got)
	}
	mentions(t, app.Close(), "out of stock")
	if got := registry.Snapshot(); len(got.Apps)+len(got.Tables) != 0 {
		t.Errorf("after Close: %+v", got)
	}
}

func TestStatusHoldsTheTopology(t *testing.T) {
	log := newLog(t, 2, []string{"in"})
	b := stream.NewBuilder("shop")
	b.Stream("in", text, number).Repartition("again").GroupByKey().Aggregate("sums", add).To("out", text, number)
	caughtUp(t, b, log)
	app := (*core.Log)(log).Snapshot(patient(t)).Apps[0]
	var got []string
	for _, n := range app.Topology.Nodes {
		got = append(got, fmt.Sprintf("%d/%d <%s >%s %v", n.ID, n.Part, n.Reads, n.Writes, n.Tables))
	}
	want := "[1/1 <in > [] 2/1 < >shop-again-repartition [] 3/2 <shop-again-repartition > [] 4/2 < > [sums] 5/2 < >out []]" +
		"[{1 2 records} {2 3 repartition} {3 4 records} {4 5 records}][{1 2} {2 2}]"
	if got := fmt.Sprintf("%v%v%v", got, app.Topology.Edges, app.Topology.Parts); got != want || len(app.Tasks) != 4 {
		t.Errorf("%d tasks, and the topology is\n%s, want\n%s", len(app.Tasks), got, want)
	}
}

func TestATraceIsFollowedAcrossARepartition(t *testing.T) {
	onBothLogs(t, 2, func(t *testing.T, log *changelog.Log, otel *telemetrytest.Recorder) {
		tracer := otel.Tracers.Tracer("shop")
		b := stream.NewBuilder("shop")
		b.Stream("in", text, number).
			SelectKey(func(k string, _ int64) string { return k + "!" }).
			GroupByKey().Aggregate("sums", add).ToStream().
			TryMapValues(func(ctx context.Context, k string, v int64) (int64, error) {
				_, span := tracer.Start(ctx, "step "+k)
				span.End()
				return v, nil
			}).To("out", text, number)
		starting, start := tracer.Start(patient(t), "start")
		app := must(b.Start(starting, log))
		start.End()

		ctx, request := tracer.Start(patient(t), "request")
		check(log.Append(ctx, record("in", "traced", 1, 1)))
		request.End()
		check(log.Append(patient(t), record("in", "plain", 1, 1)))
		check(app.CatchUp(patient(t)))
		check(app.Close())

		origin, headers := request.SpanContext(), map[string]string{}
		for r, err := range log.Read(patient(t), "out") {
			check(err)
			headers[string(r.Key)] = fmt.Sprintf("%s", r.Headers)
		}
		sameRows(t, headers, map[string]string{"plain!": "[]", "traced!": fmt.Sprintf("[{traceparent 00-%s-%s-01}]", origin.TraceID(), origin.SpanID())})
		if traced, plain := otel.Spans("step traced!")[0], otel.Spans("step plain!")[0]; traced.Parent().SpanID() != origin.SpanID() || plain.Parent().IsValid() {
			t.Errorf("the steps' parents are %v and %v", traced.Parent(), plain.Parent())
		}

		child := func(s sdk.ReadOnlySpan) bool { return s.Parent().SpanID() == origin.SpanID() }
		if !slices.ContainsFunc(otel.Spans("commit"), child) {
			t.Error("the append's commit is not in the trace")
		}
		linked := map[trace.SpanID]bool{}
		for _, s := range otel.Spans("commit", "messaging.consumer.group.name=shop") {
			if s.Parent().IsValid() {
				t.Errorf("a task's commit has the parent %v", s.Parent())
			}
			if slices.ContainsFunc(s.Links(), func(l sdk.Link) bool { return l.SpanContext.TraceID() == origin.TraceID() }) {
				linked[s.SpanContext().SpanID()] = true
			}
		}
		if len(linked) < 2 {
			t.Errorf("%d commits are linked to the trace, want one on each side of the repartition", len(linked))
		}
	})
}
