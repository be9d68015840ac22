package cleaning

import (
	"context"
	"slices"

	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/segment"
)

// A pass removes superseded records and free tombstones. Offsets below from are
// clean, those in [from, to) are mapped, and the rest are left alone.
type pass struct {
	sweep
	from, to int64
	free     int64 // tombstones below it go
	census   *census
	nullKeys int64
	refilled bool // whether the key map was filled more than once, so that struck stands in for it
}

// compact makes one pass over the dirty section below goal, or as much of it as
// its memory allows.
func (j *job) compact(ctx context.Context, goal int64) (err error) {
	started, before := j.clock.Now(), *j.work
	if err := j.rollBelow(ctx, goal); err != nil {
		return err
	}
	from, to := j.dirty()
	if to = min(to, goal); !j.Settings.Compact || from >= to {
		return nil
	}
	defer j.measure(ctx, "compact")(&err)
	p := &pass{sweep: j.newSweep(), from: from, to: to, free: j.free()}
	if err := p.mapKeys(ctx); err != nil {
		return err
	}
	p.census = newCensus(j.Cohorts, 0, p.to)
	if err := p.run(ctx, j.overlapping(0, p.to), p); err != nil {
		return err
	}
	p.state.Clean, p.state.Goal = p.to, to
	p.state.NullKeys += p.nullKeys
	p.state.Cohorts = p.census.cohorts(j.clock.Now().UnixMilli())
	j.work.passes++
	return p.finish(ctx, started, before)
}

// expire removes the free tombstones of the clean section. No older record of
// their keys is left, so it needs no map, and reads only where they lie.
func (j *job) expire(ctx context.Context) (err error) {
	started, before := j.clock.Now(), *j.work
	from, to := j.freeCohorts()
	if !j.Settings.Compact || from >= to {
		return nil
	}
	defer j.measure(ctx, "expire")(&err)
	p := &pass{sweep: j.newSweep(), from: to, to: to, free: j.free(), census: newCensus(j.Cohorts, from, to)}
	j.keys.Reset(0, 0)
	if err := p.run(ctx, j.overlapping(from, to), p); err != nil {
		return err
	}
	p.state.Cohorts = p.census.cohorts(j.now)
	return p.finish(ctx, started, before)
}

func (p *pass) mapped(from, to int64) bool { return from >= p.from && to <= p.to }

func (p *pass) doomed(g segment.Info) bool {
	return p.mapped(g.Base, g.Next) && !p.live.any(g.Base, g.Next)
}

func (p *pass) sift(b batch.Batch, keep []bool) error {
	// The bitmaps settle a mapped batch with no gap, without decoding it.
	if base := b.Base(); p.mapped(base, b.Next()) && b.Next()-base == int64(len(keep)) {
		for i := range keep {
			keep[i] = p.survives(base + int64(i))
		}
		return nil
	}
	records, err := p.decode(b)
	if err != nil {
		return err
	}
	if !p.refilled {
		p.keys.Strike(records[:firstAt(records, p.from)], keep)
	}
	for i := range records {
		switch r := &records[i]; {
		case r.Offset < p.Start:
			keep[i] = false
		case r.Offset >= p.to:
		case r.Offset >= p.from:
			keep[i] = p.survives(r.Offset)
		case p.refilled && p.struck.has(r.Offset):
			keep[i] = false
		case keep[i] && r.Value == nil:
			keep[i] = p.spares(r.Offset)
		}
	}
	return nil
}

// survives decides on a mapped record.
func (p *pass) survives(offset int64) bool {
	return p.live.has(offset) && (!p.tombstones.has(offset) || p.spares(offset))
}

// spares decides on a tombstone that is the last record of its key.
func (p *pass) spares(offset int64) bool {
	if offset < p.free {
		p.state.Mark = max(p.state.Mark, offset+1)
		return false
	}
	p.census.count(offset)
	return true
}

// retire raises the partition's start to what retention leaves, and removes the
// segments below it. With trim, it also cuts into one that the start lies in.
func (j *job) retire(ctx context.Context, trim bool) (err error) {
	started, before := j.clock.Now(), *j.work
	start, _ := j.retained()
	if trim || j.active().Next <= start {
		if err := j.rollBelow(ctx, start); err != nil {
			return err
		}
		start, _ = j.retained() // appends or new settings may have come first
	}
	gone := slices.DeleteFunc(j.overlapping(0, start), func(g segment.Info) bool {
		return g == j.active() || g.Next > start && (!trim || j.Trimmed >= start)
	})
	if len(gone) == 0 {
		return nil
	}
	defer j.measure(ctx, "delete")(&err)
	s := j.newSweep()
	s.start = start
	s.state.Cohorts = cohortsFrom(j.Cohorts, start)
	if err := s.run(ctx, gone, below{j, start}); err != nil {
		return err
	}
	s.state.Trimmed = min(start, gone[len(gone)-1].Next)
	return s.finish(ctx, started, before)
}

// below is the sieve that drops the records below an offset.
type below struct {
	*job
	offset int64
}

func (s below) doomed(g segment.Info) bool { return g.Next <= s.offset }

func (s below) sift(b batch.Batch, keep []bool) error {
	if b.Base() >= s.offset {
		return nil
	}
	records, err := s.decode(b)
	clear(keep[:min(len(keep), firstAt(records, s.offset))])
	return err
}
