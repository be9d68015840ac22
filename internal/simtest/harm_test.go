package simtest

import (
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/vfs"
)

// betweenLives harms a log that no process has open.
func (s *sim) betweenLives() {
	d := s.dice
	if d.chance(0.1) {
		s.jumpClock(d)
	}
	switch state := s.filesIn(s.disk, stateDir); {
	case len(state) == 0:
	case d.chance(0.1):
		s.harm("local state lost", stateDir)
		s.must(s.disk.RemoveAll(stateDir))
		s.must(s.disk.SyncDir(logDir))
		s.stateHarmed, s.stateLost = false, s.lives
	case d.chance(0.04):
		name := pick(d, state...)
		s.harm("a file of the local state lost", name)
		s.must(s.disk.Remove(name))
		s.stateHarmed = true
	case d.chance(0.1):
		s.flipBit("bit flipped in the local state", pick(d, state...))
		s.stateHarmed = true
	}
	for d.chance(0.55) && !s.history.failed() {
		s.live(s.recoveryPlan())
	}
	if d.chance(0.15) && !s.history.failed() {
		s.damageLog()
	}
}

func (s *sim) harm(kind, where string) {
	s.injected.add(kind, 1)
	s.history.notef("FAULT %s: %s", kind, where)
}

// damageLog runs a life on a copy of the disk with a bit flipped, where each
// read must be right or fail. Then it goes back, as if to a backup.
func (s *sim) damageLog() {
	// A journal's last frame is beyond doubt only once the log has been closed.
	s.live(plan{})
	backup, harmed := s.disk.Kill(), s.stateHarmed
	defer func() { s.disk, s.stateHarmed = backup, harmed }()
	if s.dice.chance(0.5) { // so that the damage is read
		s.must(s.disk.RemoveAll(stateDir))
	}
	names := slices.DeleteFunc(s.filesIn(s.disk, logDir), func(name string) bool { return strings.HasPrefix(name, stateDir) })
	if len(names) > 0 && !s.history.failed() {
		s.flipBit("bit flipped in the log", pick(s.dice, names...))
		s.live(plan{damaged: true})
	}
}

func (s *sim) flipBit(kind, name string) {
	data, err := vfs.ReadFile(s.disk, name)
	s.must(err)
	used := len(strings.TrimRight(string(data), "\x00")) // the journal ends in zeros
	if used == 0 {
		return
	}
	at, bit := s.dice.IntN(used), s.dice.IntN(8)
	data[at] ^= 1 << bit
	s.harm(kind, name)
	s.history.notef("that is bit %d of byte %d of %d", bit, at, used)
	s.must(vfs.WriteAtomic(s.disk, name, data))
}

// filesIn lists the files in a folder, and in those below it.
func (s *sim) filesIn(disk *vfs.Mem, dir string) (files []string) {
	names, _ := disk.List(dir) // a missing folder has none
	for _, name := range names {
		name = path.Join(dir, name)
		if info, err := disk.Stat(name); err == nil && info.IsDir() {
			files = append(files, s.filesIn(disk, name)...)
		} else if err == nil {
			files = append(files, name)
		}
	}
	return files
}

func (s *sim) must(err error) {
	if err != nil {
		s.history.failf("the simulator itself: %v", err)
	}
}

func (s *sim) jumpClock(d dice) {
	by := pick(d, -time.Hour, -20*time.Second, -time.Second, 3*time.Second, 20*time.Second, 2*time.Minute, 25*time.Hour)
	s.clock.jump(by)
	s.harm("clock jump", by.String())
}

// A jumpyClock is a wall clock that gets set. As on a real machine, that does not move timers.
type jumpyClock struct {
	clock.System
	mu     sync.Mutex
	offset time.Duration
	peak   time.Time // the latest that it showed before a jump
}

func (c *jumpyClock) Now() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return time.Now().Add(c.offset)
}

func (c *jumpyClock) jump(by time.Duration) {
	peak := c.latest()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.peak, c.offset = peak, c.offset+by
}

// latest returns the latest time that the clock has ever shown.
func (c *jumpyClock) latest() time.Time {
	now := c.Now()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.peak.After(now) {
		return c.peak
	}
	return now
}
