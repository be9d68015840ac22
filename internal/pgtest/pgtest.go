// Package pgtest gives tests a real PostgreSQL.
//
// Most tests take a fresh database on the server that WEIR_POSTGRES_DSN names:
//
//	scripts/postgres with go test ./cdc/...
//
// Without one they are skipped, or fail if WEIR_REQUIRE_SERVERS is set. A test
// that restarts the server, or changes its settings, starts a private one.
package pgtest

import (
	"context"
	"crypto/rand"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
)

// patience bounds each wait for the server, which may be on a loaded machine.
const patience = 2 * time.Minute

// A Database is a database that lasts as long as one test.
type Database struct {
	DSN  string // a postgres:// URL
	Name string // unique on the server, so also fit to name a slot or a role

	t testing.TB
}

// New creates a database on the shared server. It is dropped when the test
// ends, with its replication slots.
func New(t testing.TB) *Database {
	t.Helper()
	server := &Database{DSN: require(t), t: t}
	address, err := url.Parse(server.DSN)
	if err != nil || address.Scheme == "" {
		t.Fatal("WEIR_POSTGRES_DSN must be a postgres:// URL")
	}
	name := "weir_test_" + strings.ToLower(rand.Text()[:12])
	server.Exec("CREATE DATABASE " + name + " TEMPLATE template0")
	t.Cleanup(func() { server.drop(name) })
	address.Path = "/" + name
	return &Database{DSN: address.String(), Name: name, t: t}
}

// require returns the shared server's address, or ends the test.
func require(t testing.TB) string {
	t.Helper()
	dsn := os.Getenv("WEIR_POSTGRES_DSN")
	if dsn != "" {
		return dsn
	}
	const message = "this test needs PostgreSQL: run it under scripts/postgres with"
	if os.Getenv("WEIR_REQUIRE_SERVERS") == "1" {
		t.Fatal(message)
	}
	t.Skip(message)
	return ""
}

// drop tries again while a replication slot is still being let go.
func (d *Database) drop(name string) {
	for deadline := time.Now().Add(patience); ; time.Sleep(50 * time.Millisecond) {
		d.Exec("SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots WHERE database = $1 AND active", name)
		err := d.Try("DROP DATABASE " + name + " WITH (FORCE)")
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			d.t.Errorf("dropping database %s: %v", name, err)
			return
		}
	}
}

// Connect opens a connection, which is closed when the test ends.
func (d *Database) Connect() *pgx.Conn {
	d.t.Helper()
	conn, err := pgx.Connect(d.t.Context(), d.DSN)
	if err != nil {
		d.t.Fatal(err)
	}
	d.t.Cleanup(func() { _ = conn.Close(context.Background()) })
	return conn
}

// Exec runs SQL on a connection of its own, and fails the test on an error.
// Without arguments, it may be several statements, which make one transaction.
func (d *Database) Exec(sql string, args ...any) {
	d.t.Helper()
	if err := d.Try(sql, args...); err != nil {
		d.t.Fatalf("%s: %v", sql, err)
	}
}

// Try is Exec that returns the error.
func (d *Database) Try(sql string, args ...any) error {
	return d.with(func(ctx context.Context, conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, sql, args...)
		return err
	})
}

// Query returns the rows of a query as PostgreSQL prints them, with the columns
// joined by "|", and NULL as nothing.
func (d *Database) Query(sql string, args ...any) []string {
	d.t.Helper()
	var lines []string
	err := d.with(func(ctx context.Context, conn *pgx.Conn) error {
		rows, err := conn.Query(ctx, sql, append([]any{pgx.QueryResultFormats{pgx.TextFormatCode}}, args...)...)
		if err != nil {
			return err
		}
		lines, err = pgx.CollectRows(rows, func(row pgx.CollectableRow) (string, error) {
			var cells []string
			for _, cell := range row.RawValues() {
				cells = append(cells, string(cell))
			}
			return strings.Join(cells, "|"), nil
		})
		return err
	})
	if err != nil {
		d.t.Fatalf("%s: %v", sql, err)
	}
	return lines
}

func (d *Database) with(use func(context.Context, *pgx.Conn) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	conn, err := pgx.Connect(ctx, d.DSN)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close(ctx) }()
	return use(ctx, conn)
}
