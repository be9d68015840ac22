package drivertest

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/weir/weir/internal/driver"
)

// A Worker is a [driver.Worker] that only notes what it is told. The zero value
// is ready.
type Worker struct {
	Held map[string]int64 // what Holds returns; set it before joining

	mu   sync.Mutex
	last driver.Assignment
	err  error
}

// Assign notes the assignment.
func (w *Worker) Assign(a driver.Assignment) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.last = a
}

// Holds returns Held.
func (w *Worker) Holds() map[string]int64 { return w.Held }

// Fail notes the error.
func (w *Worker) Fail(err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.err = err
}

// State returns the last assignment, and why the membership ended if it has.
func (w *Worker) State() (driver.Assignment, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.last, w.err
}

// Await returns the first assignment seen that has so many active tasks.
func (w *Worker) Await(ctx context.Context, t testing.TB, active int) driver.Assignment {
	t.Helper()
	for {
		a, err := w.State()
		if err != nil {
			t.Fatal(err)
		}
		if len(a.Active) == active {
			return a
		}
		select {
		case <-time.After(5 * time.Millisecond):
		case <-ctx.Done():
			t.Fatalf("the assignment is %+v, want %d active tasks", a, active)
		}
	}
}

func loneMemberGetsEveryTask(s *suite) {
	in, out := s.topic("in", 2, driver.Plain, nil), s.partition()
	group := driver.Group{Name: s.prefix + "app", Standbys: 1, Address: "127.0.0.1:1", Tasks: []driver.Task{
		{ID: "count-0", Inputs: in[:1], Stateful: true},
		{ID: "count-1", Inputs: in[1:], Stateful: true},
	}}
	for round := range 2 { // a member that has left can join again
		var worker Worker
		member, err := s.d.Join(s.ctx, group, &worker)
		s.ok(err)
		s.Cleanup(func() { s.ok(member.Close()) })
		a := worker.Await(s.ctx, s, 2)
		if !slices.Contains(a.Active, "count-0") || !slices.Contains(a.Active, "count-1") || len(a.Standby) != 0 {
			s.Fatalf("the assignment is %+v", a)
		}
		if address, err := member.Owner(s.ctx, "count-1"); err != nil || address != group.Address {
			s.Fatalf("the owner is %q, %v", address, err)
		}

		writer := func(task string) driver.Writer {
			w, err := member.Writer(s.ctx, task)
			s.ok(err)
			s.Cleanup(w.Close)
			return w
		}
		stale, other := writer("count-0"), writer("count-1")
		current := writer("count-0")
		_, err = stale.Commit(s.ctx, driver.Commit{Appends: []driver.Append{keys(out, "stale")}})
		s.is("a task's earlier writer", err, driver.ErrFenced)
		_, err = current.Commit(s.ctx, driver.Commit{
			Appends: []driver.Append{keys(out, "current")},
			Cursors: []driver.Cursor{{Name: group.Name, Partition: in[0], Data: []byte{byte(round)}}},
		})
		s.ok(err)
		s.commit(other, keys(out, "other"))
		if got := s.cursors(group.Name); len(got) != 1 || got[0].Data[0] != byte(round) {
			s.Fatalf("the group's cursors are %+v", got)
		}
		s.ok(member.Close())
	}
	s.wantKeys(out, oldest, "current", "other", "current", "other")
}
