package cleaning

import (
	"context"
	"errors"
	"slices"
	"sort"

	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/keymap"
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
}

// compact makes one pass over the dirty section below goal, or as much of it as
// the key map takes.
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

// mapKeys finds the last record of each key in [from, to), and marks it in the
// bitmaps. It lowers to if memory runs out, but takes at least one record.
func (p *pass) mapKeys(ctx context.Context) error {
	dirty := p.overlapping(p.from, p.to)
	var records, bytes int64
	for _, g := range dirty {
		records, bytes = records+g.Records, bytes+g.Size
	}
	// A sixteenth of the memory is for the two bitmaps, and as much is left spare.
	span := min(max(p.memory/16*8/2, 1), keymap.MaxSpan)
	started := false
	for _, g := range dirty {
		err := p.scan(ctx, g, func(b batch.Batch) error {
			if b.Next() <= p.from {
				return nil
			}
			all, err := p.decode(b)
			if err != nil {
				return err
			}
			some := all[firstAt(all, p.from):firstAt(all, p.to)]
			if !started && len(some) > 0 { // no bit is spent on a gap before the first record
				started, p.from = true, some[0].Offset
				p.to = min(p.to, p.from+span)
				// Compressed keys may take more than their segments do.
				if b.Codec() != batch.None {
					bytes = p.memory
				}
				p.keys.Reset(p.from, min(max(p.memory/8*7-bufferBytes, p.memory/2), keymap.Need(records, bytes)))
				some = some[:firstAt(some, p.to)]
			}
			taken := p.keys.Put(some)
			for i := range taken {
				if some[i].Key == nil {
					p.nullKeys++
				}
			}
			if taken < len(some) {
				p.to = some[taken].Offset
			}
			if b.Next() >= p.to {
				return errEnough
			}
			return nil
		})
		if errors.Is(err, errEnough) {
			break
		} else if err != nil {
			return err
		}
	}
	if !started {
		p.from = p.to
		p.keys.Reset(p.from, 0)
	}
	p.live.reset(p.from, p.to)
	p.tombstones.reset(p.from, p.to)
	for offset, tombstone := range p.keys.All() {
		p.live.add(offset)
		if tombstone {
			p.tombstones.add(offset)
		}
	}
	return nil
}

// firstAt returns the index of the first record at or past offset.
func firstAt(records []batch.Record, offset int64) int {
	return sort.Search(len(records), func(i int) bool { return records[i].Offset >= offset })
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
	p.keys.Strike(records[:firstAt(records, p.from)], keep)
	for i := range records {
		switch r := &records[i]; {
		case r.Offset < p.Start:
			keep[i] = false
		case r.Offset >= p.to:
		case r.Offset >= p.from:
			keep[i] = p.survives(r.Offset)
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
