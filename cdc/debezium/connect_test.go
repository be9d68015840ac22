package debezium_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/cdc"
	"github.com/weir/weir/cdc/debezium"
	"github.com/weir/weir/cdc/internal/typetest"
	"github.com/weir/weir/cdc/postgres"
	"github.com/weir/weir/changelog/kafka"
	"github.com/weir/weir/internal/connecttest"
	"github.com/weir/weir/internal/kafkatest"
	"github.com/weir/weir/internal/pgtest"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/stream"
	"github.com/weir/weir/table"
)

// differences are those that docs/debezium.md lists.
var differences = strings.NewReplacer(
	`"c_numeric":0.000001000`, `"c_numeric":0.000001`,
	`"c_numeric":"NaN"`, `"c_numeric":null`,
	`"c_interval":"P1DT2H"`, `"c_interval":"PT26H"`,
	`"c_interval":"P-1Y-2MT0.5S"`, `"c_interval":"PT-10226H-59M-59.5S"`,
	`"c_bit":"101"`, `"c_bit":"00000101"`,
	`"c_bit":"0"`, `"c_bit":"00000000"`,
	`"c_ints":[[1],[2]]`, `"c_ints":[null,null]`,
)

func TestRealDebeziumGivesTheRowsOfACopy(t *testing.T) {
	cluster, db := kafkatest.Real(t), pgtest.New(t)
	db.Exec(typetest.Create() + "; " + typetest.Insert() + `; CREATE TABLE beats (id int PRIMARY KEY); INSERT INTO beats VALUES (1);
		CREATE TABLE big (id int PRIMARY KEY, n int, body text); ALTER TABLE big ALTER body SET STORAGE EXTERNAL; INSERT INTO big VALUES (9)`)
	worker, err := connecttest.Start(t.Context(), t.TempDir(), cluster.Brokers, db.DSN, map[string]string{
		"skipped.operations": "none", "heartbeat.interval.ms": "200", "heartbeat.action.query": "UPDATE beats SET id = 1",
	})
	check(t, err)
	defer worker.Stop()
	check(t, worker.Await(func() bool {
		return len(db.Query("SELECT 1 FROM pg_replication_slots JOIN pg_stat_replication ON pid = active_pid WHERE slot_name = $1 AND state = 'streaming'", db.Name)) > 0
	}))

	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	catchUp := func(stages ...postgres.Stage) {
		var lsn postgres.LSN
		check(t, lsn.UnmarshalText([]byte(db.Query("SELECT pg_current_wal_lsn()")[0])))
		check(t, postgres.WaitForSlot(ctx, db.DSN, db.Name, lsn, stages...))
	}
	db.Exec("UPDATE beats SET id = 1")
	catchUp() // The topics now exist.

	log, err := kafka.Open(ctx, kafka.Config{Brokers: cluster.Brokers, StateDir: t.TempDir()})
	check(t, err)
	defer log.Close()
	b, id := stream.NewBuilder(cluster.Name("app")), cdc.KeyColumn[int64]("id")
	types := debezium.Table(b, db.Name+"."+typetest.Table, id, serde.String(), debezium.Config{})
	big := debezium.Table(b, db.Name+".public.big", id, serde.String(), debezium.Config{})
	app, err := b.Start(ctx, log)
	check(t, err)
	expect := func(when string, view *table.View[int64, string], want ...string) {
		var got []string
		for row, err := range view.All(ctx) {
			check(t, err)
			got = append(got, row.Value)
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s:\n got %s\nwant %s", when, got, want)
		}
	}
	// Package postgres holds its own snapshot and stream to the same rows.
	want := typetest.Rows()
	for i := range want {
		want[i] = differences.Replace(want[i])
	}
	check(t, app.CatchUp(ctx))
	expect("by snapshot", app.View(types), want...)

	db.Exec("TRUNCATE big, " + typetest.Table + "; " + typetest.Insert())
	db.Exec("INSERT INTO big VALUES (1, 1, repeat('x', 9000)), (3, 3, ''); UPDATE big SET n = 2; DELETE FROM big WHERE id = 3; UPDATE big SET id = 2")
	catchUp(app)
	expect("by stream", app.View(types), want...)
	expect("after a change of key", app.View(big), `{"id":2,"n":2,"body":"`+strings.Repeat("x", 9000)+`"}`)
}
