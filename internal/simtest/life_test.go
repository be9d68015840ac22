package simtest

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/driver/drivertest"
	"github.com/weir/weir/internal/vfs"
)

const (
	logDir   = "home/data"
	stateDir = logDir + "/state"
	// patience, in the bubble's time, is how long a life may take before it counts as hung.
	patience = 30 * time.Minute
	// maxErrors is how many errors a workload outlives in one life.
	maxErrors = 8
)

// A life is one process, from its opening of the log to its end.
type life struct {
	*sim
	plan
	number int
	ctx    context.Context
	log    *changelog.Log
	fs     *faultyDisk
	faults *drivertest.Faults
	// rebuilt says that the local state was found damaged.
	rebuilt atomic.Bool
}

func (s *sim) live(p plan) {
	s.lives++
	s.history.notef("life %d: %v", s.lives, p)
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	d := s.dice.fork()
	l := &life{sim: s, plan: p, number: s.lives, ctx: ctx, faults: drivertest.NewFaults(d.Uint64(), p.commits)}
	l.fs = newFaultyDisk(s, p, d.fork())
	var err error
	l.log, err = changelog.Open(logDir, append(s.options, changelog.Logger(slog.New(listener{life: l})), func(o *core.Options) {
		o.FS, o.Clock, o.Wrap = l.fs.mount(), &s.clock, l.faults.Wrap
	})...)
	if l.fs.recovering.Store(false); l.judge("opening the log", err) {
		l.work(d)
		l.judge("closing the log", l.log.Close())
	}
	s.disk = l.fs.remains()
	l.countCommitFaults()
	s.stateHarmed = s.stateHarmed || l.fs.unreadable.Load()
	s.erased.check(s, s.disk)
}

func (l *life) work(d dice) {
	var work sync.WaitGroup
	for _, w := range l.workloads {
		own := d.fork()
		work.Go(func() { l.drive(w, own) })
	}
	if work.Wait(); l.last && !l.history.failed() {
		l.checkFiles()
	}
	if l.crashAtEnd {
		l.fs.crash("the end of the work")
	}
	if d.chance(0.5) { // or else the log closes them
		l.closeWorkloads()
	}
	l.judge("closing the log", l.log.Close())
	l.closeWorkloads()
}

func (l *life) closeWorkloads() {
	for _, w := range l.workloads {
		l.judge(fmt.Sprintf("closing %T", w), w.close())
	}
}

// drive opens a workload again after an error, and now and then for no reason.
func (l *life) drive(w workload, d dice) {
	name, steps := fmt.Sprintf("%T", w), l.steps
	for errs := 0; errs < maxErrors; {
		err := w.open(l)
		if err == nil && (l.last || l.damaged || !l.hasty(w, d)) {
			err = w.check(l)
		}
		for ; err == nil && steps > 0 && l.goesOn() && !d.chance(0.02); steps-- {
			if d.chance(0.15) {
				time.Sleep(time.Duration(d.skewed(13)) * time.Millisecond)
			}
			if d.chance(0.03) && !l.hasClockKeeper() {
				l.jumpClock(d)
			}
			err = w.step(l, d)
		}
		if err == nil && l.last {
			err = w.settle(l)
		}
		if !l.judge(name, err) {
			errs++
		}
		if steps == 0 || !l.goesOn() {
			return
		}
		l.judge("closing "+name, w.close())
	}
}

// hasty reports whether to start work with no check. A topology's check waits
// for it to catch up, and it must also meet new input while it restores.
func (l *life) hasty(w workload, d dice) bool {
	t, ok := w.(*topology)
	return ok && len(t.inputs.states) == 1 && d.chance(0.5)
}

// hasClockKeeper reports whether a workload needs to make the clock's jumps itself.
func (l *life) hasClockKeeper() bool {
	for _, w := range l.workloads {
		if _, ok := w.(*expiring); ok {
			return true
		}
	}
	return false
}

func (l *life) goesOn() bool { return !l.dead() && !l.history.failed() }

// dead reports whether the process has crashed. Its goroutines run on, but
// nobody would have heard what they answer.
func (l *life) dead() bool { return l.fs.dead.Load() }

// judge reports whether err is nil. An error needs a fault to explain it.
func (l *life) judge(what string, err error) bool {
	switch {
	case err == nil:
		return true
	case errors.Is(err, context.DeadlineExceeded):
		l.history.failf("P10: %s hangs: %v", what, err)
	case strings.Contains(err.Error(), "panic"):
		l.history.failf("P10: %s panics: %v", what, err)
	case !l.fs.struck.Load() && !l.damaged && l.faults.Counts() == drivertest.Counts{}:
		l.history.failf("P2, P10: %s fails with no fault: %v", what, err)
	case !l.dead():
		l.history.notef("%s: %v", what, err)
	}
	return false
}

// failf reports a broken promise, if it was seen while the process lived.
func (l *life) failf(format string, args ...any) {
	if !l.dead() {
		l.history.failf(format, args...)
	}
}

// remembers reports whether what has just been seen binds later lives.
func (l *life) remembers() bool { return !l.dead() && !l.damaged }

func (l *life) countCommitFaults() {
	c := l.faults.Counts()
	l.injected.add("commit aborted", c.Aborted)
	l.injected.add("commit's answer lost", c.UnknownAborted+c.UnknownCommitted)
	l.injected.add("writer fenced", c.Fenced)
	l.injected.add("task revoked or lost", c.Revoked+c.Lost)
}

// beside opens the log as a read-only process would, on a disk with no faults.
func (l *life) beside() (*changelog.Log, error) {
	return changelog.Open(logDir, changelog.ReadOnly(), changelog.MemoryBudget(core.MinMemoryBudget),
		changelog.Logger(slog.New(slog.DiscardHandler)),
		func(o *core.Options) { o.FS, o.Clock = vfs.FS(l.fs.mem), &l.clock })
}

// A listener puts weir's warnings in the history.
type listener struct{ life *life }

func (listener) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelWarn }
func (h listener) WithAttrs([]slog.Attr) slog.Handler             { return h }
func (h listener) WithGroup(string) slog.Handler                  { return h }

func (h listener) Handle(_ context.Context, r slog.Record) error {
	if h.life.dead() {
		return nil
	}
	line := r.Message
	r.Attrs(func(a slog.Attr) bool { line += " " + a.String(); return true })
	h.life.history.notef("logged: %s", line)
	if strings.Contains(r.Message, "will be restored from the changelogs") {
		l := h.life
		if l.rebuilt.Store(true); !l.stateHarmed && !l.fs.unreadable.Load() && !l.damaged {
			l.failf("P4: the local state is wiped, though nothing has damaged it: %s", line)
		}
	}
	return nil
}
