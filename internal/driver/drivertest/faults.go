package drivertest

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/weir/weir/internal/driver"
)

// Faults makes a driver misbehave as a Kafka cluster may, within the contract.
// It strikes at the commits of tasks and of writers that have an ID. A writer
// that was struck stays unusable. It is safe for concurrent use.
//
// The seed fixes the sequence of faults. Which commit meets which depends on
// scheduling, so a test that needs a fault goes on until [Faults.Counts] shows it.
type Faults struct {
	mu      sync.Mutex
	random  *rand.Rand
	rates   Rates
	counts  Counts
	members []*faultyMember
}

// Rates are the chances that a commit meets each fault.
type Rates struct {
	Abort   float64 // it fails with ErrAborted
	Unknown float64 // it fails with ErrUnknown, and has happened half of the time
	Fence   float64 // it fails with ErrFenced
	// Revoke sets off a rebalance that takes some of the member's tasks away
	// and then gives them back. Half of the time the tasks are lost: they are
	// fenced before the worker is told.
	Revoke float64
}

// Counts say how many faults were injected.
type Counts struct {
	Aborted, UnknownCommitted, UnknownAborted, Fenced, Revoked, Lost int
}

// Least returns the count of the rarest fault.
func (c Counts) Least() int {
	return min(c.Aborted, c.UnknownCommitted, c.UnknownAborted, c.Fenced, c.Revoked, c.Lost)
}

// NewFaults returns faults that strike at the given rates.
func NewFaults(seed uint64, rates Rates) *Faults {
	return &Faults{random: rand.New(rand.NewPCG(seed, 0)), rates: rates}
}

// Wrap returns d with the faults. It may be called for several drivers.
func (f *Faults) Wrap(d driver.Driver) driver.Driver {
	faulty := &faultyDriver{d, f}
	if offsets, ok := d.(driver.GroupOffsets); ok {
		return struct {
			*faultyDriver
			driver.GroupOffsets
		}{faulty, offsets}
	}
	return faulty
}

// Counts returns what has been injected so far.
func (f *Faults) Counts() Counts {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.counts
}

// Calm stops the faults, and returns once every task is assigned again.
func (f *Faults) Calm() {
	f.mu.Lock()
	f.rates = Rates{}
	members := slices.Clone(f.members)
	f.mu.Unlock()
	for _, m := range members {
		m.settle()
	}
}

// draw picks a commit's fate: the error that it returns, and whether it happens.
func (f *Faults) draw(m *faultyMember) (happens bool, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if m != nil && m.rebalancing == nil && !m.closed && f.random.Float64() < f.rates.Revoke {
		m.rebalancing = make(chan struct{})
		go m.rebalance()
	}
	switch x, r := f.random.Float64(), f.rates; {
	case x < r.Abort:
		f.counts.Aborted++
		return false, driver.ErrAborted
	case x < r.Abort+r.Unknown/2:
		f.counts.UnknownAborted++
		return false, driver.ErrUnknown
	case x < r.Abort+r.Unknown:
		f.counts.UnknownCommitted++
		return true, driver.ErrUnknown
	case x < r.Abort+r.Unknown+r.Fence:
		f.counts.Fenced++
		return false, driver.ErrFenced
	}
	return true, nil
}

type faultyDriver struct {
	driver.Driver
	faults *Faults
}

// Unwrap returns the driver underneath.
func (d *faultyDriver) Unwrap() driver.Driver { return d.Driver }

func (d *faultyDriver) Writer(ctx context.Context, id string) (driver.Writer, error) {
	w, err := d.Driver.Writer(ctx, id)
	if err != nil || id == "" {
		return w, err
	}
	return &faultyWriter{Writer: w, faults: d.faults}, nil
}

func (d *faultyDriver) Join(ctx context.Context, group driver.Group, worker driver.Worker) (driver.Member, error) {
	m := &faultyMember{Worker: worker, faults: d.faults, group: group, losses: map[string]int{}}
	var err error
	if m.Member, err = d.Driver.Join(ctx, group, m); err != nil {
		return nil, err
	}
	d.faults.mu.Lock()
	defer d.faults.mu.Unlock()
	d.faults.members = append(d.faults.members, m)
	return m, nil
}

type faultyWriter struct {
	driver.Writer
	faults *Faults
	err    error // the fault that struck it

	// For a task's writer only:
	member *faultyMember
	task   string
	losses int // of the task, when the writer was opened
}

func (w *faultyWriter) Commit(ctx context.Context, c driver.Commit) (driver.Receipt, error) {
	if w.err == nil && w.member != nil && w.member.lostSince(w.task, w.losses) {
		w.err = fmt.Errorf("injected: %w", driver.ErrFenced)
	}
	if w.err != nil {
		return driver.Receipt{}, w.err
	}
	happens, fault := w.faults.draw(w.member)
	if happens {
		if receipt, err := w.Writer.Commit(ctx, c); err != nil || fault == nil {
			return receipt, err
		}
	}
	w.err = fmt.Errorf("injected: %w", fault)
	return driver.Receipt{}, w.err
}

// A faultyMember stands between a member and its worker, and is both.
type faultyMember struct {
	driver.Member
	driver.Worker
	faults *Faults
	group  driver.Group

	assigning sync.Mutex        // held across calls of the worker's Assign
	given     driver.Assignment // by the driver; guarded by assigning

	// Guarded by faults.mu:
	rebalancing chan struct{}  // closed when the rebalance under way ends; nil if there is none
	away        []string       // the tasks that another member has, supposedly
	losses      map[string]int // how often each task has gone away
	closed      bool
}

func (m *faultyMember) Assign(a driver.Assignment) {
	m.assigning.Lock()
	defer m.assigning.Unlock()
	m.given = a
	m.Worker.Assign(a)
}

func (m *faultyMember) Writer(ctx context.Context, task string) (driver.Writer, error) {
	m.faults.mu.Lock()
	away, losses := slices.Contains(m.away, task), m.losses[task]
	m.faults.mu.Unlock()
	if away {
		return nil, fmt.Errorf("injected: %w", driver.ErrFenced)
	}
	w, err := m.Member.Writer(ctx, task)
	if err != nil {
		return nil, err
	}
	return &faultyWriter{Writer: w, faults: m.faults, member: m, task: task, losses: losses}, nil
}

func (m *faultyMember) Close() error {
	m.faults.mu.Lock()
	m.closed = true
	m.faults.mu.Unlock()
	m.settle()
	return m.Member.Close()
}

func (m *faultyMember) lostSince(task string, losses int) bool {
	m.faults.mu.Lock()
	defer m.faults.mu.Unlock()
	return m.losses[task] != losses
}

// settle waits for the rebalance under way.
func (m *faultyMember) settle() {
	m.faults.mu.Lock()
	done := m.rebalancing
	m.faults.mu.Unlock()
	if done != nil {
		<-done
	}
}

func (m *faultyMember) rebalance() {
	m.assigning.Lock()
	defer m.assigning.Unlock()
	reduced, taken, lost := m.plan()
	if lost {
		m.setAway(taken)
	}
	m.Worker.Assign(reduced)
	m.setAway(taken)
	m.setAway(nil)
	m.Worker.Assign(m.given)

	m.faults.mu.Lock()
	defer m.faults.mu.Unlock()
	close(m.rebalancing)
	m.rebalancing = nil
}

// plan picks the tasks to take away: one for sure, and each other by chance.
// Some of those with state become standbys.
func (m *faultyMember) plan() (reduced driver.Assignment, taken []string, lost bool) {
	f := m.faults
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(m.given.Active) == 0 {
		return m.given, nil, false
	}
	reduced.Standby = slices.Clone(m.given.Standby)
	sure := f.random.IntN(len(m.given.Active))
	for i, id := range m.given.Active {
		if i != sure && f.random.IntN(2) == 0 {
			reduced.Active = append(reduced.Active, id)
			continue
		}
		taken = append(taken, id)
		stateful := slices.ContainsFunc(m.group.Tasks, func(t driver.Task) bool { return t.ID == id && t.Stateful })
		if stateful && f.random.IntN(2) == 0 {
			reduced.Standby = append(reduced.Standby, id)
		}
	}
	if lost = f.random.IntN(2) == 0; lost {
		f.counts.Lost++
	} else {
		f.counts.Revoked++
	}
	return reduced, taken, lost
}

// setAway fences the tasks' writers, and refuses them new ones until the next call.
func (m *faultyMember) setAway(tasks []string) {
	m.faults.mu.Lock()
	defer m.faults.mu.Unlock()
	m.away = tasks
	for _, id := range tasks {
		m.losses[id]++
	}
}
