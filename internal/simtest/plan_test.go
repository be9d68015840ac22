package simtest

import (
	"fmt"

	"github.com/weir/weir/internal/driver/drivertest"
	"github.com/weir/weir/internal/vfs"
)

// A plan is the faults of one life. The zero value has none.
type plan struct {
	steps int // of each workload

	// The process crashes before its crashAt-th change of the disk, counting
	// from 1, and only those of the kind crashOn if that is set.
	crashAt    int
	crashOn    vfs.Kind
	crashAtEnd bool
	killed     bool // whether a crash spares the power

	// From the calmFor-th operation on, those of one kind fail at a rate, and
	// the disk is full for fullFor attempts to use more of it.
	calmFor  int
	failing  vfs.Kind
	failRate float64
	fullFor  int

	commits drivertest.Rates

	damaged bool // the life is on a copy of the disk, with a bit of the log flipped
	last    bool
}

func (s *sim) plan() plan {
	d := s.dice
	p := plan{steps: 5 + d.IntN(40), killed: d.chance(0.3), crashAtEnd: d.chance(0.6), calmFor: d.skewed(10)}
	switch d.IntN(4) {
	case 0:
		p.crashAt = 1 + d.IntN(600)
	case 1:
		p.crashOn, p.crashAt = pick(d, vfs.OpRename, vfs.OpRemove, vfs.OpSyncDir, vfs.OpCreate, vfs.OpSync), 1+d.IntN(40)
	}
	switch d.IntN(5) {
	case 0, 1:
		p.failing = pick(d, vfs.OpWrite, vfs.OpWrite, vfs.OpSync, vfs.OpSync, vfs.OpRename, vfs.OpSyncDir,
			vfs.OpCreate, vfs.OpRemove, vfs.OpTruncate, vfs.OpRead, vfs.OpOpen)
		p.failRate = pick(d, 0.02, 0.1, 0.5)
	case 2:
		p.fullFor = 1 + d.skewed(6)
	}
	if d.chance(0.4) {
		rate := pick(d, 0.02, 0.08)
		p.commits = drivertest.Rates{Abort: rate, Unknown: rate, Fence: rate / 2, Revoke: rate}
	}
	return p
}

// recoveryPlan cuts a life short while it opens the log, or soon after.
func (s *sim) recoveryPlan() plan {
	return plan{crashAt: 1 + s.dice.skewed(6), killed: s.dice.chance(0.3), crashAtEnd: true}
}

func (p plan) String() string {
	text := fmt.Sprintf("%d steps", p.steps)
	if p.crashAt > 0 {
		text += fmt.Sprintf(", a crash at change %d %s", p.crashAt, p.crashOn)
	}
	if p.failing != "" {
		text += fmt.Sprintf(", %v of each %s fail after %d operations", p.failRate, p.failing, p.calmFor)
	}
	if p.fullFor > 0 {
		text += fmt.Sprintf(", a full disk after %d operations", p.calmFor)
	}
	if p.commits.Abort > 0 {
		text += fmt.Sprintf(", commits fail %+v", p.commits)
	}
	return text
}
