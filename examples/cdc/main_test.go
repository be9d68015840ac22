package main

import (
	"bufio"
	"context"
	_ "embed"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/cdc"
	"github.com/weir/weir/cdc/postgres"
	"github.com/weir/weir/changelog"
	"github.com/weir/weir/internal/pgtest"
	"github.com/weir/weir/stream"
	"github.com/weir/weir/stream/streamtest"
	"github.com/weir/weir/table"
)

//go:embed schema.sql
var schema string

func TestChangesAreRetractedFromTheRevenue(t *testing.T) {
	b := stream.NewBuilder("shop")
	revenue := revenueByCountry(b)
	d := streamtest.New(t, b)
	customers := d.Input("public.customers", cdc.KeyColumn[int64]("id"), cdc.Rows[Customer]())
	orders := d.Input("public.orders", cdc.KeyColumn[int64]("id"), cdc.Rows[Order]())
	expect := func(want map[string]int64) {
		t.Helper()
		if got := d.Map(revenue); !maps.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	}

	customers.Pipe(1, Customer{Country: "DE"})
	orders.Pipe(7, Order{CustomerID: 1, Total: "19.99"})
	orders.Pipe(8, Order{CustomerID: 1, Total: "0.01"})
	expect(map[string]int64{"DE": 2000})
	customers.Pipe(1, Customer{Country: "JP"})
	orders.Delete(8)
	expect(map[string]int64{"JP": 1999})
	customers.Delete(1)
	expect(nil)
}

// TestMain runs the example in the processes that the test below kills.
func TestMain(m *testing.M) {
	dir := os.Getenv("WEIR_VICTIM_DIR")
	if dir == "" {
		os.Exit(m.Run())
	}
	config := postgres.Config{DSN: os.Getenv("WEIR_VICTIM_DSN"), Tables: tables}
	if os.Getenv("WEIR_VICTIM_STALLS") == "true" {
		config.Resnapshot = true
		config.OnSnapshot = func(p table.Progress) {
			if p.Finished && p.Table == "public.orders" {
				fmt.Println("in the snapshot")
				time.Sleep(10 * time.Minute)
			}
		}
	}
	fmt.Fprintln(os.Stderr, run(context.Background(), dir, config))
	os.Exit(1)
}

const workload = `
\set o random(1, 4000)
\set c random(1, 110)
\set n random(0, 99999)
BEGIN;
INSERT INTO orders VALUES (:o, :c, :n / 100.0) ON CONFLICT (id) DO UPDATE SET customer_id = :c, total = excluded.total;
\if :n % 5 = 0
DELETE FROM orders WHERE id = 4001 - :o;
\elif :n % 7 = 0
UPDATE orders SET id = (SELECT max(id) + 1 FROM orders) WHERE id = :o;
\elif :n % 31 = 0
INSERT INTO customers VALUES (:c, 'moved', 'C' || :n % 6) ON CONFLICT (id) DO UPDATE SET country = excluded.country;
\elif :n % 197 = 0
DELETE FROM customers WHERE id = :c;
\endif
COMMIT;
`

func TestKillsAndAServerRestartLeaveTheViewEqualToSQL(t *testing.T) {
	kills, rate, rows, life := 5, 100, 0, 300*time.Millisecond
	if os.Getenv("WEIR_LONG") == "1" {
		kills, rate, rows, life = 10, 500, 100_000, 2*time.Second
	}
	server, dir := pgtest.Private(t), t.TempDir()
	server.Exec(schema)
	server.Exec("INSERT INTO orders SELECT 10000 + i, 1 + i % 100, 1.25 FROM generate_series(1, $1::int) i", rows)
	script := filepath.Join(t.TempDir(), "workload.sql")
	must(t, os.WriteFile(script, []byte(workload), 0o600))
	write := func() (stop func()) {
		_, stop = start(t, exec.Command(pgtest.Program(t, "pgbench"), "-n", "-T", "900", "-R", fmt.Sprint(rate), "-f", script, server.DSN))
		return stop
	}

	stopWriting, random := write(), rand.New(rand.NewPCG(1, 1))
	for deadline := time.Now().Add(2 * time.Minute); len(server.Query("SELECT id FROM orders WHERE id BETWEEN 2001 AND 4000")) == 0; {
		if time.Sleep(20 * time.Millisecond); time.Now().After(deadline) {
			t.Fatal("pgbench writes nothing")
		}
	}
	for round := range kills {
		victim := exec.Command(os.Args[0])
		victim.Env = append(os.Environ(), "WEIR_VICTIM_DIR="+dir, "WEIR_VICTIM_DSN="+server.DSN, fmt.Sprint("WEIR_VICTIM_STALLS=", round == 0 || round == 6))
		lines, kill := start(t, victim)
		expectLine := func() {
			if !lines.Scan() {
				kill()
				t.Fatalf("round %d: the example stopped by itself: %s", round, victim.Stderr)
			}
		}
		expectLine()
		if round == 2 {
			server.Crash()
			stopWriting()
			stopWriting = write()
			// It has reconnected once it shows a country that came after the restart.
			server.Exec("INSERT INTO customers VALUES (500, 'new', 'NZ'); INSERT INTO orders VALUES (-1, 500, 1)")
			for !strings.HasPrefix(lines.Text(), "NZ") {
				expectLine()
			}
		}
		time.Sleep(time.Duration(random.Int64N(int64(life)))) // to vary where the kill falls
		kill()
	}
	stopWriting()
	// A commit that pgbench had sent may still be under way.
	server.Exec("BEGIN; LOCK orders, customers; COMMIT")

	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	log, err := changelog.Open(dir)
	must(t, err)
	defer log.Close()
	config := postgres.Config{DSN: server.DSN, Tables: tables, StopIfStale: true} // a new snapshot would hide a loss
	config.OnSnapshot = func(table.Progress) { t.Error("the last start took a snapshot") }
	copier, err := postgres.Start(ctx, log, config)
	must(t, err)
	b := stream.NewBuilder("shop")
	revenue := revenueByCountry(b)
	app, err := b.Start(ctx, log)
	must(t, err)
	must(t, copier.CatchUp(ctx, app))

	reports, err := postgres.Verify(ctx, log, postgres.Config{DSN: server.DSN}, func(d postgres.Difference) error {
		return fmt.Errorf("%s %s is %s in the source, and %s in the copy", d.Table, d.Key, d.Source, d.Copy)
	})
	if err != nil || len(reports) != 2 {
		t.Fatal(reports, err)
	}
	var got []string
	for row, err := range app.View(revenue).All(ctx) {
		must(t, err)
		got = append(got, fmt.Sprint(row.Key, "|", row.Value))
	}
	want := server.Query("SELECT country, (sum(total) * 100)::int8 FROM orders JOIN customers ON customers.id = customer_id GROUP BY 1 ORDER BY 1")
	if !slices.Equal(got, want) {
		t.Errorf("the view is %v, and SQL gives %v", got, want)
	}
}

// start runs a program until it is killed, which happens after five minutes at the latest.
func start(t *testing.T, cmd *exec.Cmd) (lines *bufio.Scanner, kill func()) {
	t.Helper()
	out, err := cmd.StdoutPipe()
	must(t, err)
	cmd.Stderr = new(strings.Builder)
	must(t, cmd.Start())
	limit := time.AfterFunc(5*time.Minute, func() { _ = cmd.Process.Kill() })
	kill = func() {
		limit.Stop()
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}
	t.Cleanup(kill)
	return bufio.NewScanner(out), kill
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
