package postgres_test

import (
	"math"
	"testing"

	"github.com/weir/weir/internal/telemetry/telemetrytest"
)

func TestMetricsOfACopy(t *testing.T) {
	otel := telemetrytest.New(t)
	r := newRig(t, "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t SELECT generate_series(1, 40)", otel.Options()...)
	r.start("public.t")
	r.Exec("DELETE FROM t WHERE id <= 5")
	r.must(r.copier.CatchUp(r.ctx))
	slot := "weir.cdc.slot=" + r.Name
	otel.Want(1, "weir.cdc.state", slot, "weir.state=running")
	otel.Between(45, math.Inf(1), "messaging.client.sent.messages", "messaging.destination.name=public.t")
	otel.Want(0, "weir.cdc.backlog", slot)
	otel.Want(0, "weir.cdc.lag", slot)
	r.stop()
	if _, series := otel.Sum("weir.cdc.lag"); series != 0 {
		t.Error("a closed copier is still observed")
	}
}
