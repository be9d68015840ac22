package embedded

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/weir/weir/changelog/internal/journal"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/segment"
	"github.com/weir/weir/internal/settings"
)

// A Snapshot is what a partition had committed at one moment.
type Snapshot struct {
	Settings   settings.Settings
	Start, End int64
	Segments   []segment.Info // never empty; the last is the active one
	segment.Cleaning
}

// Snapshot returns what the partition holds now.
func (p *Partition) Snapshot() (s Snapshot, err error) {
	if err := p.log.refresh(); err != nil {
		return s, err
	}
	err = p.withManifest(func(m *journal.Manifest) error {
		s = Snapshot{p.log.state.ByID[p.place.Topic].Settings, m.Start, m.End(), infos(m.Segments), m.Cleaning}
		s.Cohorts = slices.Clone(s.Cohorts)
		return nil
	})
	return s, err
}

// Roll closes the active segment, unless it is empty.
func (p *Partition) Roll(ctx context.Context) error {
	return p.log.write(ctx, func() error {
		// With an empty tail there is nothing to await: a roll holds the lock to its end.
		if err := p.withManifest(func(*journal.Manifest) error { return nil }); err != nil || p.tail.Size == 0 {
			return err
		}
		p.tail = segment.Empty(p.tail.Next)
		var e journal.Entry
		e.Extend(p.place, p.tail, nil)
		return p.log.record(e)
	}, p.appending)
}

// A Hold keeps the tombstones at and past an offset.
type Hold struct {
	Name   string
	Offset int64
	Cursor bool // a stored cursor, and not an open guarded reader
}

// Holds returns the partition's holds, the lowest first.
func (p *Partition) Holds() (holds []Hold) {
	_ = p.withManifest(func(m *journal.Manifest) error { // what has gone holds nothing
		holds = p.holds(m)
		return nil
	})
	return holds
}

func (p *Partition) holds(m *journal.Manifest) (holds []Hold) {
	for name, c := range m.Cursors {
		if c.Offset != driver.Oldest {
			holds = append(holds, Hold{name, c.Offset, true})
		}
	}
	for r := range p.readers {
		if r.options.Guarded {
			holds = append(holds, Hold{"an open reader", r.offset.Load(), false})
		}
	}
	slices.SortFunc(holds, func(a, b Hold) int { return cmp.Or(cmp.Compare(a.Offset, b.Offset), cmp.Compare(a.Name, b.Name)) })
	return holds
}

// A Swap replaces some of a partition's closed segments.
type Swap struct {
	From Snapshot       // what it was planned from
	Old  []segment.Info // neighbours, in order
	// New are synced files in the partition's folder, ending in segment.Cleaned.
	New      []segment.Info
	Cleaning segment.Cleaning
	Start    int64 // raises the partition's start
	// Held, if not nil, is asked about each hold below a mark that rises. True
	// refuses the swap. It must not call the log.
	Held func(Hold) bool
}

// A new segment is staged under a name that holds its generation. So recovery
// can tell a committed one, whose rename is due, from any other.
const stagedEnding = ".swap"

func (p *Partition) stagedPath(s journal.Segment) string {
	return fmt.Sprintf("%s.%016x%s", p.Path(s.Info), s.Generation, stagedEnding)
}

// Swap carries out a swap, whose commit point is its journal entry. It fails
// with ErrChanged if the settings or the old segments are no longer as planned,
// or a hold refuses. When it returns nil, the old files are durably gone.
func (p *Partition) Swap(ctx context.Context, s Swap) error {
	return p.log.write(ctx, func() error {
		staged := make([]journal.Segment, len(s.New))
		for i, info := range s.New {
			staged[i] = journal.Segment{Info: info, Generation: journal.NewID()}
		}
		// The folder of a deleted topic may be another's by now.
		if err := p.withManifest(func(*journal.Manifest) error { return nil }); err != nil {
			return err
		}
		err := p.stage(staged)
		if err == nil {
			err = p.commitSwap(s, staged)
		}
		if err == nil {
			return p.finishSwap(s.Old, staged)
		}
		if !errors.Is(err, driver.ErrUnknown) {
			for _, s := range staged {
				if err := p.log.options.FS.Remove(p.stagedPath(s)); err != nil && !errors.Is(err, fs.ErrNotExist) {
					return p.log.fail(err) // an erasure would miss the file, and recovery will not
				}
			}
		}
		return err
	}, p.tidying)
}

func (p *Partition) stage(staged []journal.Segment) error {
	l := p.log
	for _, s := range staged {
		if err := l.options.FS.Rename(filepath.Join(p.dir, segment.Name(s.Base, segment.Cleaned)), p.stagedPath(s)); err != nil {
			return err
		}
	}
	if len(staged) > 0 {
		if err := inParallel([]func() error{l.dirSync(p.dir), l.dirSync(l.dir)}); err != nil {
			return l.fail(err)
		}
	}
	return nil
}

func (p *Partition) commitSwap(s Swap, staged []journal.Segment) error {
	var e journal.Entry
	ended := make(chan struct{})
	err := p.withManifest(func(m *journal.Manifest) error {
		from, err := p.checkSwap(m, s, staged)
		if err != nil {
			return err
		}
		e.Replace(p.place, from, from+len(s.Old), staged)
		e.RaiseStart(p.place, s.Start)
		s.Cleaning.Mark = max(s.Cleaning.Mark, m.Cleaning.Mark)
		e.PutCleaning(p.place, s.Cleaning)
		if s.Cleaning.Mark > m.Cleaning.Mark {
			p.swapping = ended
		}
		return nil
	})
	if err != nil {
		return err
	}
	err = p.log.record(e)
	p.log.mu.Lock()
	defer p.log.mu.Unlock()
	p.swapping = nil
	close(ended)
	return err
}

// checkSwap returns the index of the first segment that s replaces.
func (p *Partition) checkSwap(m *journal.Manifest, s Swap, staged []journal.Segment) (from int, err error) {
	if len(s.Old) > 0 {
		from, _ = m.Find(s.Old[0].Base)
	} else if len(s.New) > 0 {
		from, _ = m.Find(s.New[0].Base)
	}
	to := from + len(s.Old)
	if to >= len(m.Segments) || !slices.Equal(infos(m.Segments[from:to]), s.Old) ||
		p.log.state.ByID[p.place.Topic].Settings != s.From.Settings {
		return 0, fmt.Errorf("%s: %w", p.name, ErrChanged)
	}
	if !journal.Ordered(slices.Concat(m.Segments[:from], staged, m.Segments[to:])) {
		return 0, fmt.Errorf("%s: the new segments of a swap overlap", p.name)
	}
	if s.Held != nil && s.Cleaning.Mark > m.Cleaning.Mark {
		for _, h := range p.holds(m) {
			if h.Offset < s.Cleaning.Mark && s.Held(h) {
				return 0, fmt.Errorf("%s: %w: %s holds the tombstones from offset %d", p.name, ErrChanged, h.Name, h.Offset)
			}
		}
	}
	return from, nil
}

// finishSwap does what recovery would. So a failure asks for a recovery.
func (p *Partition) finishSwap(old []segment.Info, staged []journal.Segment) error {
	if len(old)+len(staged) == 0 {
		return nil
	}
	l := p.log
	l.prune()
	for _, s := range staged {
		if err := l.options.FS.Rename(p.stagedPath(s), p.Path(s.Info)); err != nil {
			return l.fail(err)
		}
	}
	for _, info := range old {
		if slices.ContainsFunc(staged, func(s journal.Segment) bool { return s.Base == info.Base }) {
			continue
		}
		if err := l.options.FS.Remove(p.Path(info)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return l.fail(err)
		}
	}
	if err := l.options.FS.SyncDir(p.dir); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return l.fail(err)
	}
	return nil
}
