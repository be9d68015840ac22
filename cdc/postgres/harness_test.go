package postgres_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weir/weir/cdc/postgres"
	"github.com/weir/weir/changelog"
	"github.com/weir/weir/internal/pgtest"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/table"
)

// A rig is a database, a log, and a copier between them.
type rig struct {
	*pgtest.Database
	t      *testing.T
	ctx    context.Context
	log    *changelog.Log
	config postgres.Config
	copier *postgres.Copier

	mu        sync.Mutex
	warnings  bytes.Buffer
	snapshots []string // of which tables, since the last look
}

func newRig(t *testing.T, sql string, options ...changelog.Option) *rig {
	r := &rig{Database: pgtest.New(t), t: t}
	ctx, cancel := context.WithTimeout(t.Context(), 4*time.Minute)
	t.Cleanup(cancel)
	r.Exec(sql)
	logger := slog.New(slog.NewTextHandler(r, &slog.HandlerOptions{Level: slog.LevelWarn}))
	log, err := changelog.OpenMemory(append(options, changelog.Logger(logger), changelog.ManualCompaction())...)
	r.must(err)
	t.Cleanup(func() { _ = log.Close() })
	r.ctx, r.log = ctx, log
	r.config = postgres.Config{DSN: r.DSN, Slot: r.Name, OnSnapshot: func(p table.Progress) {
		r.mu.Lock()
		defer r.mu.Unlock()
		if p.Finished {
			r.snapshots = append(r.snapshots, p.Table)
		}
	}}
	return r
}

func (r *rig) Write(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.warnings.Write(p)
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.t.Fatalf("%v\n%s", err, &r.warnings)
	}
}

// start starts a copier, and waits until it has caught up.
func (r *rig) start(tables ...string) {
	r.t.Helper()
	r.must(r.try(tables...))
}

func (r *rig) try(tables ...string) (err error) {
	r.config.Tables = tables
	if r.copier, err = postgres.Start(r.ctx, r.log, r.config); err != nil {
		return err
	}
	return r.copier.CatchUp(r.ctx)
}

// stop stops the copier, and waits until the server has noticed.
func (r *rig) stop() {
	r.t.Helper()
	r.must(r.copier.Close())
	r.until("SELECT NOT active FROM pg_replication_slots WHERE slot_name = $1", r.Name)
}

func (r *rig) until(query string, args ...any) {
	r.t.Helper()
	for r.Query(query, args...)[0] != "t" {
		r.must(r.ctx.Err())
		time.Sleep(20 * time.Millisecond)
	}
}

// equal catches up, and checks that every copy equals its table.
func (r *rig) equal() {
	r.t.Helper()
	r.must(r.copier.CatchUp(r.ctx))
	config := r.config
	config.OnSnapshot = nil
	_, err := postgres.Verify(r.ctx, r.log, config, func(d postgres.Difference) error {
		return fmt.Errorf("%s %s is %.300s in the source, and %.300s in the copy", d.Table, d.Key, d.Source, d.Copy)
	})
	r.must(err)
}

// expectRows checks a copy against rows that the test spells out.
func (r *rig) expectRows(table string, want ...string) {
	r.t.Helper()
	r.must(r.copier.CatchUp(r.ctx))
	view, err := r.copier.View(r.ctx, table, serde.String(), serde.String())
	r.must(err)
	var got []string
	for row, err := range view.All(r.ctx) {
		r.must(err)
		got = append(got, row.Value)
	}
	if !slices.Equal(got, want) {
		r.t.Fatalf("the copy of %s has\n%s\nwant\n%s", table, strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

// expectSnapshots checks which tables were read since the last call.
func (r *rig) expectSnapshots(want ...string) {
	r.t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	got := slices.Compact(slices.Sorted(slices.Values(r.snapshots)))
	if r.snapshots = nil; !slices.Equal(got, want) {
		r.t.Fatalf("snapshots of %v, want %v\n%s", got, want, &r.warnings)
	}
}

func (r *rig) expectWarning(text string) {
	r.t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	if !strings.Contains(r.warnings.String(), text) {
		r.t.Fatalf("no warning of %q in:\n%s", text, &r.warnings)
	}
	r.warnings.Reset()
}

func (r *rig) expectError(err error, texts ...string) {
	r.t.Helper()
	for _, text := range texts {
		if err == nil || !strings.Contains(err.Error(), text) {
			r.t.Errorf("got %v, want an error with %q", err, text)
		}
	}
}
