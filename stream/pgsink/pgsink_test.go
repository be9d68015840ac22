package pgsink_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/internal/pgtest"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/stream"
	"github.com/weir/weir/stream/pgsink"
)

const bankSchema = `
	CREATE TABLE accounts (id text PRIMARY KEY, cents bigint, payments bigint);
	CREATE TABLE total AS SELECT 0::bigint AS cents`

var quiet = changelog.Logger(slog.New(slog.DiscardHandler))

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func same[T any](v T) T { return v }

func mentions(t *testing.T, err error, words ...string) {
	t.Helper()
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			t.Fatalf("the error does not mention %q: %v", word, err)
		}
	}
}

// A database is one test's own.
type database struct {
	*pgtest.Database
	t    *testing.T
	ctx  context.Context
	pool *pgxpool.Pool
}

func newDatabase(t *testing.T, schema string) database {
	db := pgtest.New(t)
	db.Exec(schema)
	ctx, cancel := context.WithTimeout(t.Context(), 8*time.Minute)
	pool := must(pgxpool.New(ctx, db.DSN))
	t.Cleanup(pool.Close)
	t.Cleanup(cancel)
	return database{db, t, ctx, pool}
}

func (db database) has(query string, want ...string) {
	db.t.Helper()
	got := db.Query(query)
	slices.Sort(got)
	if slices.Sort(want); !slices.Equal(got, want) {
		db.t.Fatalf("%s:\n got %q\nwant %q", query, got, want)
	}
}

// pay appends n payments to a bank's input.
func pay(ctx context.Context, log *changelog.Log, name string, n, seed int) {
	records := make([]changelog.Record, n)
	for i := range records {
		records[i] = changelog.Record{Topic: name + "-payments", Key: fmt.Append(nil, (seed+i*i)%211), Value: must(serde.Int64().Append(nil, int64(seed+i)))}
	}
	check(log.Append(ctx, records...))
}

// mirrors checks the SQL table against the view, and the total against the input.
func (db database) mirrors(log *changelog.Log, name string, app *stream.App, accounts stream.Table[string, Account]) {
	db.t.Helper()
	check(app.CatchUp(db.ctx))
	var rows []string
	for row, err := range app.View(accounts).All(db.ctx) {
		check(err)
		rows = append(rows, fmt.Sprintf("%s|%d|%d", row.Key, row.Value.Cents, row.Value.Payments))
	}
	var total int64
	for r, err := range log.Read(db.ctx, name+"-payments") {
		check(err)
		total += must(serde.Int64().Decode(r.Value))
	}
	if len(rows) == 0 {
		db.t.Fatal("the view is empty")
	}
	db.has("SELECT * FROM accounts", rows...)
	db.has("SELECT cents FROM total", fmt.Sprint(total))
}

func put[K, V any](k K, v V) stream.Pair[K, stream.Change[V]] {
	return stream.Pair[K, stream.Change[V]]{Key: k, Value: stream.Change[V]{Value: v}}
}

// writeTo opens a sink, and gives it one batch.
func writeTo[K, V any](ctx context.Context, sink stream.Sink[K, V], changes ...stream.Pair[K, stream.Change[V]]) error {
	write, at, err := sink.Open(ctx, 0)
	if err != nil {
		return err
	}
	return write(ctx, changes, stream.Position{Epoch: 1, Count: at.Count + int64(len(changes))})
}

func TestNamesAndValuesStayWhatTheyAre(t *testing.T) {
	t.Parallel()
	db := newDatabase(t, `
		CREATE SCHEMA "a.b";
		CREATE TYPE "a.b"."Mood" AS ENUM ('glad', 'sad');
		CREATE TABLE "a.b"."x""; DROP TABLE y; --" (
			"select" text, "$1" char(3), mood "a.b"."Mood", tags text[], doc jsonb, at timestamptz, raw bytea, ratio float8, note text,
			kept text DEFAULT 'default', PRIMARY KEY ("$1", "select"))`)
	type mood string
	type key struct{ A, B string }
	type row struct {
		Tags  []string
		Raw   []byte
		Ratio float64
		Note  *string
	}
	sink := pgsink.NewTable[key, row](db.pool, `x"; DROP TABLE y; --`, pgsink.Schema("a.b")).
		Key("select", func(k key) string { return k.A }).
		Key("$1", func(k key) string { return k.B }).
		Column("mood", func(row) mood { return "glad" }).
		Column("tags", func(r row) []string { return r.Tags }).
		Column("doc", func(r row) key { return key{A: fmt.Sprint(len(r.Tags))} }).
		Column("at", func(row) time.Time { return time.UnixMicro(1_000_001).In(time.FixedZone("", 3600)) }).
		Column("raw", func(r row) []byte { return r.Raw }).
		Column("ratio", func(r row) float64 { return r.Ratio }).
		Column("note", func(r row) *string { return r.Note })
	remove := func(k key) stream.Pair[key, stream.Change[row]] {
		return stream.Pair[key, stream.Change[row]]{Key: k, Value: stream.Change[row]{Deleted: true}}
	}
	odd, gone, back := key{`'); --\é`, "ab"}, key{"a", "bc"}, key{"ab", "c"}
	check(writeTo(db.ctx, sink, put(gone, row{}), put(back, row{Ratio: 1}), put(odd, row{})))
	check(writeTo(db.ctx, sink, put(gone, row{}), remove(gone), remove(back), put(back, row{Ratio: math.Inf(1)}),
		put(odd, row{[]string{`a,"b"`, "NULL"}, []byte{0, 255}, 0.1, new("")})))
	db.has(`SELECT "select", "$1", mood, tags, doc->>'A', extract(epoch FROM at), raw, ratio, note IS NULL, kept FROM "a.b"."x""; DROP TABLE y; --"`,
		`'); --\é|ab |glad|{"a,\"b\"","NULL"}|2|1.000001|\x00ff|0.1|f|default`,
		`ab|c  |glad||0|1.000001||Infinity|t|default`)
	db.has(`SELECT count(*), to_regclass('public.weir_sinks') IS NULL FROM "a.b".weir_sinks`, "1|t")
}

func TestWhatCannotBeWrittenIsRefusedWhole(t *testing.T) {
	t.Parallel()
	db := newDatabase(t, `
		CREATE DOMAIN code AS varchar(3);
		CREATE TABLE t (id text PRIMARY KEY, code code, short varchar(3), n smallint);
		CREATE TABLE loose (id text)`)
	table := func(name string) pgsink.Table[string, string] { return pgsink.NewTable[string, string](db.pool, name) }
	keyed := table("t").Key("id", same[string])
	for want, sink := range map[string]pgsink.Table[string, string]{
		"at least one Key":              table("t"),
		`relation "T" does not exist`:   table("T").Key("id", same[string]),
		`column "nope" does not exist`:  keyed.Column("nope", same[string]),
		`a unique index on just ("id")`: table("loose").Key("id", same[string]),
		"more than once":                keyed.Column("short", same[string]).Column("short", same[string]),
		"too long":                      keyed.Column("code", same[string]),
		"varying(3)":                    keyed.Column("short", same[string]),
		`key b: column "n"`:             keyed.Column("n", func(v string) int { return 10_000 * len(v) }),
		"invalid byte sequence":         keyed.Column("short", func(string) string { return "\x00" }),
		"cannot be NULL":                table("t").Key("id", func(string) *string { return nil }),
	} {
		err := writeTo(db.ctx, sink, put("a", "ok"), put("b", "long"))
		if mentions(t, err, want); errors.Is(err, stream.ErrUnavailable) {
			t.Errorf("%v would be tried again", err)
		}
	}
	db.has("SELECT id FROM t UNION ALL SELECT sink FROM weir_sinks WHERE count > 0")
	check(writeTo(db.ctx, keyed, put("a", ""), put("a", "")))
	db.has("SELECT id FROM t", "a")
}

// The table is spelled out as the first release made it.
func TestStoredPositionsAreReadAndNewerOnesRefused(t *testing.T) {
	t.Parallel()
	db := newDatabase(t, bankSchema+`;
		CREATE TABLE weir_sinks (
			sink text, partition integer, format integer NOT NULL, writer bigint NOT NULL,
			epoch bigint NOT NULL DEFAULT 0, count bigint NOT NULL DEFAULT 0, PRIMARY KEY (sink, partition));
		INSERT INTO weir_sinks VALUES ('old', 0, 1, 5, 6, 7), ('new', 0, 99, 5, 6, 7)`)
	if _, at, err := pgsink.Func(db.pool, "old", addToTotal).Open(db.ctx, 0); err != nil || at != (stream.Position{Epoch: 6, Count: 7}) {
		t.Errorf("got %+v, %v", at, err)
	}
	for partition := range 2 {
		_, _, err := pgsink.Func(db.pool, "new", addToTotal).Open(db.ctx, partition)
		mentions(t, err, `sink "new" has format 99`, "upgrade weir")
	}
	db.has("SELECT * FROM weir_sinks WHERE sink = 'new'", "new|0|99|5|6|7")
}

func TestAReplacedWriterWritesNothing(t *testing.T) {
	t.Parallel()
	db := newDatabase(t, bankSchema)
	inside, resume, result := make(chan struct{}), make(chan struct{}), make(chan error)
	slow := pgsink.Func(db.pool, "total", func(ctx context.Context, tx pgx.Tx, changes []stream.Pair[string, stream.Change[int64]]) error {
		err := addToTotal(ctx, tx, changes)
		close(inside)
		<-resume
		return err
	})
	sink := pgsink.Func(db.pool, "total", addToTotal)
	idle, _, err := sink.Open(db.ctx, 0)
	check(err)
	go func() { result <- writeTo(db.ctx, slow, put("a", int64(100))) }()
	<-inside
	if err := idle(db.ctx, nil, stream.Position{Epoch: 1, Count: 1}); !errors.Is(err, stream.ErrUnavailable) {
		t.Errorf("the idle writer: %v", err)
	}
	err = writeTo(db.ctx, sink, put("a", int64(1)))
	close(resume)
	if late := <-result; err != nil || !errors.Is(late, stream.ErrUnavailable) {
		t.Fatalf("the new writer: %v; the one in a transaction: %v", err, late)
	}
	db.has("SELECT cents, count FROM total, weir_sinks", "1|1")
}

func TestAnAppOutlastsAnOutageAndNoticesAReset(t *testing.T) {
	t.Parallel()
	db := newDatabase(t, bankSchema)
	log := must(changelog.OpenMemory(quiet))
	defer log.Close()
	check(log.CreateTopic(db.ctx, "bank-payments", changelog.TopicConfig{Partitions: 3}))
	b, payments, accounts := bank("bank")
	keepAccounts(db.pool, accounts)
	payments.Sink("total", pgsink.Func(db.pool, "total", addToTotal))
	app := must(b.Start(db.ctx, log))
	for round := range 5 {
		pay(db.ctx, log, "bank", 500, round)
		db.Exec("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid() AND backend_type = 'client backend'")
		db.mirrors(log, "bank", app, accounts)
	}

	check(errors.Join(app.Close(), stream.Reset(db.ctx, log, "bank", time.Time{})))
	mentions(t, must(b.Start(db.ctx, log)).Wait(db.ctx), "before a reset", "weir_sinks")
	db.Exec("TRUNCATE accounts, weir_sinks; UPDATE total SET cents = 0")
	check(stream.Reset(db.ctx, log, "bank", time.Time{}))
	db.mirrors(log, "bank", must(b.Start(db.ctx, log)), accounts)
}

func TestAServerThatIsDownIsWaitedForAndAWrongOneIsNot(t *testing.T) {
	t.Parallel()
	db := newDatabase(t, bankSchema)
	open := func(change func(*pgx.ConnConfig)) error {
		config := db.pool.Config()
		change(config.ConnConfig)
		pool := must(pgxpool.NewWithConfig(db.ctx, config))
		defer pool.Close()
		return writeTo(db.ctx, pgsink.Func(pool, "total", addToTotal))
	}
	if err := open(func(c *pgx.ConnConfig) { c.Host, c.Fallbacks = t.TempDir(), nil }); !errors.Is(err, stream.ErrUnavailable) {
		t.Errorf("with no server: %v", err)
	}
	if err := open(func(c *pgx.ConnConfig) { c.Database += "_missing" }); err == nil || errors.Is(err, stream.ErrUnavailable) {
		t.Errorf("with no such database: %v", err)
	}
}
