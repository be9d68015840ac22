package changelog_test

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.opentelemetry.io/otel/codes"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/segment"
	"github.com/weir/weir/internal/telemetry/telemetrytest"
	"github.com/weir/weir/internal/vfs"
)

func TestTheCompactorsMetricsAreThoseOfItsPasses(t *testing.T) {
	fatalIf := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	var full atomic.Bool
	ctx, otel, now := t.Context(), telemetrytest.New(t), clock.NewManual(time.Now().Truncate(time.Second))
	log, err := changelog.OpenMemory(otel.Options(changelog.ManualCompaction(), changelog.Logger(slog.New(slog.DiscardHandler)), func(o *core.Options) {
		o.Clock, o.FS = now, vfs.WithHook(o.FS, func(op vfs.Op) error {
			if full.Load() && op.Kind == vfs.OpCreate && strings.HasSuffix(op.Path, segment.Cleaned) {
				return errors.New("the disk is full")
			}
			return nil
		})
	})...)
	fatalIf(err)
	defer log.Close()
	const topic = "messaging.destination.name=users"
	fatalIf(log.CreateTopic(ctx, "users", changelog.TopicConfig{Policy: changelog.Compact, DeleteRetention: time.Minute}))
	var records []changelog.Record
	for i := range 100 { // ten keys, of which three end deleted
		records = append(records, changelog.Record{Topic: "users", Key: fmt.Append(nil, i%10), Tombstone: i >= 97})
	}
	fatalIf(log.Commit(ctx, records, changelog.Cursor{Name: "slow", Topic: "users"}))
	otel.Want(100, "messaging.client.sent.messages", topic, "messaging.system=weir")
	otel.Want(1, "messaging.client.operation.duration", "messaging.operation.name=commit")
	otel.Want(1, "weir.compactor.dirty_ratio", topic, "messaging.destination.partition.id=0")

	results, err := log.Compact(ctx, "users")
	fatalIf(err)
	now.Advance(90 * time.Second)
	otel.Want(0, "weir.compactor.dirty_ratio", topic)
	otel.Want(float64(results[0].BytesRead), "weir.compactor.read", topic)
	otel.Want(float64(results[0].BytesWritten), "weir.compactor.written", topic)
	otel.Want(float64(results[0].BytesAfter), "weir.partition.size", topic)
	otel.Want(1, "weir.compactor.pass.duration", topic, "weir.compactor.action=compact")
	otel.Want(90, "weir.compactor.pass.age", topic)
	otel.Want(3, "weir.compactor.tombstones", topic)
	otel.Want(3, "weir.compactor.tombstones.held", topic)
	otel.Want(0, "weir.compactor.failures", topic)
	otel.Want(0, "weir.compactor.failing", topic)
	if spans := otel.Spans("compact users", fmt.Sprint("weir.compactor.written=", results[0].BytesWritten)); len(spans) != 1 || results[0].BytesWritten == 0 {
		t.Errorf("%d spans for the pass %+v", len(spans), results[0])
	}

	fatalIf(log.Append(ctx, records[:20]...))
	full.Store(true)
	if _, err := log.Compact(ctx, "users"); err == nil {
		t.Fatal("a pass succeeded on a full disk")
	}
	otel.Want(1, "weir.compactor.failures", topic)
	otel.Want(1, "weir.compactor.failing", topic)
	if spans := otel.Spans("compact users"); len(spans) != 2 || spans[1].Status().Code != codes.Error {
		t.Errorf("the failed pass has no failed span among %d", len(spans))
	}

	if err := log.Append(ctx, changelog.Record{Topic: "users"}); err == nil {
		t.Fatal("a compacted topic took a record with no key")
	}
	otel.Want(1, "messaging.client.operation.duration", "error.type=_OTHER")

	fatalIf(log.Close())
	if _, series := otel.Sum("weir.partition.size"); series != 0 {
		t.Error("a closed log is still observed")
	}
}
