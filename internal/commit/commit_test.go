package commit_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/commit"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/driver/drivertest"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/view"
)

// A rig is a writer of two tables, and a plain topic beside them.
type rig struct {
	*testing.T
	ctx    context.Context
	log    *core.Log
	tables []commit.Table
	writer *commit.Writer
}

var events = driver.Partition{Topic: "events"}

func newRig(t *testing.T, wrap func(driver.Driver) driver.Driver) *rig {
	log, err := changelog.OpenMemory(changelog.MemoryBudget(4<<20), func(o *core.Options) {
		o.Wrap, o.ManualCleaning, o.Logger = wrap, true, slog.New(slog.DiscardHandler)
	})
	if err != nil {
		t.Fatal(err)
	}
	return openRig(t, (*core.Log)(log))
}

func openRig(t *testing.T, log *core.Log) *rig {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	t.Cleanup(cancel)
	r := &rig{T: t, ctx: ctx, log: log}
	t.Cleanup(func() { _ = log.Close() })
	for _, name := range []string{"first", "second"} {
		topic, err := log.Ensure(ctx, name, 2, driver.Changelog, nil)
		r.must(err)
		r.tables = append(r.tables, commit.Table{Topic: topic, Source: view.NewSource(view.Config{Name: name, Partitions: 2})})
	}
	_, err := log.Ensure(ctx, events.Topic, 1, driver.Plain, nil)
	r.must(err)
	r.writer, err = commit.Open(ctx, log, commit.Config{ID: "test", Tables: r.tables})
	r.must(err)
	t.Cleanup(r.writer.Close)
	return r
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) get(table int, key string) string {
	r.Helper()
	row, _, err := r.tables[table].Source.Get(r.ctx, []byte(key), nil)
	r.must(err)
	return string(row.Value)
}

func (r *rig) rows(table int) (n int) {
	r.Helper()
	for _, err := range r.tables[table].Source.Scan(r.ctx, store.Range{}) {
		r.must(err)
		n++
	}
	return n
}

func (r *rig) records(topic string) (n int) {
	r.Helper()
	for _, err := range (*changelog.Log)(r.log).Read(r.ctx, topic) {
		r.must(err)
		n++
	}
	return n
}

// count adds one to a row of both tables, appends an event, and moves a cursor.
func count(tx *commit.Tx) error {
	row, _, err := tx.Get(0, []byte("n"))
	n, _ := strconv.Atoi(string(row.Value))
	next := []byte(strconv.Itoa(n + 1))
	tx.SetCursor(driver.Cursor{Name: "count", Partition: events, Position: driver.Position{Offset: driver.Oldest}, Data: next})
	return errors.Join(err, tx.Put(0, []byte("n"), next), tx.Put(1, []byte("n"), next), tx.Append(events, batch.Record{Value: next}))
}

func TestInterruptedCommitsHappenExactlyOnce(t *testing.T) {
	faults := drivertest.NewFaults(1, drivertest.Rates{Abort: 0.1, Unknown: 0.15, Fence: 0.1})
	r := newRig(t, faults.Wrap)
	total := 0
	for c := faults.Counts(); total < 200 || min(c.Aborted, c.UnknownCommitted, c.UnknownAborted, c.Fenced) < 5; c = faults.Counts() {
		var work sync.WaitGroup
		for range 4 {
			total++
			work.Go(func() {
				if err := r.writer.Do(r.ctx, count); err != nil {
					t.Error(err)
				}
			})
		}
		work.Wait()
		if want := strconv.Itoa(total); t.Failed() || r.get(0, "n") != want || r.get(1, "n") != want {
			t.Fatalf("after %d transactions the rows are %s and %s", total, r.get(0, "n"), r.get(1, "n"))
		}
	}
	cursors, err := r.log.Driver().Cursors(r.ctx, "count")
	r.must(err)
	if got := r.records(events.Topic); got != total || string(cursors[0].Data) != strconv.Itoa(total) {
		t.Errorf("after %d transactions there are %d events, and the cursor has %s", total, got, cursors[0].Data)
	}
}

// borrowed is another process's connection to a shared log.
type borrowed struct{ driver.Driver }

func (borrowed) Close() error { return nil }

func (b borrowed) Traits() driver.Traits {
	traits := b.Driver.Traits()
	traits.Shared = true
	return traits
}

func TestASuccessorFencesTheWriter(t *testing.T) {
	old := newRig(t, nil)
	old.must(old.writer.Do(old.ctx, count))
	options := old.log.Options()
	options.StateDir = "elsewhere"
	successor := openRig(t, core.New(borrowed{old.log.Driver()}, options))

	if err := old.writer.Do(old.ctx, count); !errors.Is(err, driver.ErrFenced) {
		t.Errorf("the old writer: %v", err)
	}
	if _, _, err := old.tables[0].Source.Get(old.ctx, []byte("n"), nil); !errors.Is(err, driver.ErrFenced) {
		t.Errorf("a read of its stale rows: %v", err)
	}
	successor.must(successor.writer.Do(successor.ctx, count))
	if got := successor.get(1, "n"); got != "2" {
		t.Errorf("the successor counts %s, want 2", got)
	}
}

func TestAStagedTransactionReplacesTablesAtOnce(t *testing.T) {
	faults := drivertest.NewFaults(2, drivertest.Rates{Abort: 0.2, Unknown: 0.2})
	for name, wrap := range map[string]func(driver.Driver) driver.Driver{"calm": nil, "faults": faults.Wrap} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, wrap)
			r.must(r.writer.Do(r.ctx, func(tx *commit.Tx) error {
				return errors.Join(tx.Put(0, []byte("vanishes"), nil), tx.Put(0, []byte("0"), []byte("old")))
			}))
			value := strings.Repeat("x", 5000)
			r.must(r.writer.Do(r.ctx, func(tx *commit.Tx) error {
				r.must(errors.Join(tx.Put(0, []byte("cleared too"), nil), tx.Clear(0)))
				for i := range 1000 {
					r.must(errors.Join(tx.Put(0, fmt.Append(nil, i), []byte(value)), tx.Put(1, fmt.Append(nil, i), []byte(value))))
				}
				own, _, _ := tx.Get(1, []byte("7"))
				if _, ok, _ := tx.Get(0, []byte("vanishes")); ok || string(own.Value) != value {
					t.Error("the transaction does not read its own changes")
				}
				if r.get(0, "0") != "old" || r.rows(1) != 0 {
					t.Error("staged rows are visible")
				}
				return nil
			}))
			if r.rows(0) != 1000 || r.rows(1) != 1000 || r.get(0, "0") != value || r.records("first") != 2+1002 {
				t.Errorf("%d and %d rows, from %d records", r.rows(0), r.rows(1), r.records("first"))
			}
			r.must(r.writer.Do(r.ctx, count))
		})
	}
}

func TestAppendsAreLimited(t *testing.T) {
	r := newRig(t, nil)
	for topic, size := range map[string]int{"first": 1, events.Topic: commit.MaxAppendBytes} {
		err := r.writer.Do(r.ctx, func(tx *commit.Tx) error {
			_ = tx.Append(driver.Partition{Topic: topic}, batch.Record{Key: []byte("k"), Value: make([]byte, size)})
			return nil
		})
		if err == nil || r.records(topic) != 0 {
			t.Errorf("%s: %v", topic, err)
		}
	}
}

// spoiler calls spoil after each commit.
type spoiler struct {
	driver.Writer
	spoil *func()
}

func (s spoiler) Commit(ctx context.Context, c driver.Commit) (driver.Receipt, error) {
	defer (*s.spoil)()
	return s.Writer.Commit(ctx, c)
}

func TestACommitThatCannotBeShownIsNotReportedAsRefused(t *testing.T) {
	r, spoil := newRig(t, nil), func() {}
	r.writer.Close()
	table := commit.Table{Topic: r.tables[0].Topic, Source: view.NewSource(view.Config{Name: "first", Partitions: 2})}
	w, err := commit.Open(r.ctx, r.log, commit.Config{ID: "test", Tables: []commit.Table{table},
		Connect: func(ctx context.Context) (driver.Writer, error) {
			w, err := r.log.Driver().Writer(ctx, "test")
			return spoiler{w, &spoil}, err
		},
	})
	r.must(err)
	defer w.Close()
	spoil = func() { _ = r.log.OpenedStore().Close() }
	err = w.Do(r.ctx, func(tx *commit.Tx) error { return tx.Put(0, []byte("key"), []byte("value")) })
	if !errors.Is(err, driver.ErrUnknown) || r.records("first") != 1 {
		t.Errorf("with %d records in the log, the error is %v", r.records("first"), err)
	}
}
