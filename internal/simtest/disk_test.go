package simtest

import (
	"errors"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/weir/weir/internal/vfs"
)

var errCrashed = errors.New("the process has crashed")

// A faultyDisk is the disk as one life sees it.
type faultyDisk struct {
	sim *sim
	mem *vfs.Mem

	recovering atomic.Bool // whether the log is still opening
	struck     atomic.Bool // whether any fault has
	unreadable atomic.Bool // whether a read has failed
	dead       atomic.Bool

	mu         sync.Mutex
	plan       plan // counts down
	dice       dice
	afterCrash *vfs.Mem
}

func newFaultyDisk(s *sim, p plan, d dice) *faultyDisk {
	f := &faultyDisk{sim: s, mem: s.disk, plan: p, dice: d}
	f.recovering.Store(true)
	return f
}

func (f *faultyDisk) mount() vfs.FS {
	return vfs.WithHook(tearingFS{f.mem, f}, func(op vfs.Op) error {
		if op.Kind == vfs.OpWrite { // a tearingFile asks
			return nil
		}
		return f.before(op)
	})
}

// before returns the fault that an operation meets.
func (f *faultyDisk) before(op vfs.Op) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	p := &f.plan
	if op.Mutates() && (p.crashOn == "" || p.crashOn == op.Kind) {
		if p.crashAt--; p.crashAt == 0 {
			f.crashLocked(string(op.Kind) + " " + op.Path)
		}
	}
	switch p.calmFor--; {
	case f.dead.Load() && op.Mutates():
		return errCrashed
	case f.dead.Load() || p.calmFor >= 0:
	case p.fullFor > 0 && (op.Kind == vfs.OpWrite || op.Kind == vfs.OpCreate || op.Kind == vfs.OpMkdir):
		p.fullFor--
		f.strike("full disk", string(op.Kind)+" "+op.Path)
		return syscall.ENOSPC
	case op.Kind == p.failing && f.dice.chance(p.failRate):
		if !op.Mutates() {
			f.unreadable.Store(true)
		}
		f.strike("failed "+string(op.Kind), op.Path)
		return syscall.EIO
	}
	return nil
}

func (f *faultyDisk) strike(kind, where string) {
	f.struck.Store(true)
	f.sim.injected.add(kind, 1)
	f.sim.history.notef("FAULT %s: %s", kind, where)
}

func (f *faultyDisk) crash(where string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.crashLocked(where)
}

func (f *faultyDisk) crashLocked(where string) {
	// The process dies first, so the copy has all that was acknowledged while it lived.
	if f.struck.Store(true); f.dead.Swap(true) {
		return
	}
	kind := "kill"
	if f.plan.killed {
		f.afterCrash = f.mem.Kill()
	} else {
		kind, f.afterCrash = "power loss", f.mem.Crash(f.dice.Uint64())
	}
	if f.recovering.Load() {
		kind += " during recovery"
	}
	f.strike(kind, "before "+where)
}

// remains returns the disk that the next life finds.
func (f *faultyDisk) remains() *vfs.Mem {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.afterCrash != nil {
		return f.afterCrash
	}
	return f.mem
}

// A tearingFS has files on which a failed write leaves some of its bytes.
type tearingFS struct {
	vfs.FS
	disk *faultyDisk
}

func (t tearingFS) Create(name string) (vfs.File, error) {
	file, err := t.FS.Create(name)
	return tearingFile{file, name, t.disk}, err
}

func (t tearingFS) OpenReadWrite(name string) (vfs.File, error) {
	file, err := t.FS.OpenReadWrite(name)
	return tearingFile{file, name, t.disk}, err
}

type tearingFile struct {
	vfs.File
	name string
	disk *faultyDisk
}

func (t tearingFile) WriteAt(p []byte, at int64) (int, error) {
	fault := t.disk.before(vfs.Op{Kind: vfs.OpWrite, Path: t.name})
	if fault == nil {
		return t.File.WriteAt(p, at)
	}
	t.disk.mu.Lock()
	part := t.disk.dice.IntN(max(len(p), 1))
	t.disk.mu.Unlock()
	if part == 0 || errors.Is(fault, errCrashed) {
		return 0, fault
	}
	n, err := t.File.WriteAt(p[:part], at)
	return n, errors.Join(fault, err)
}
