package cleaning

import (
	"context"
	"errors"
	"sort"

	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/keymap"
)

// maxFills is how often one pass may fill the key map. Each fill saves a rewrite,
// and puts off the moment at which any disk is freed.
const maxFills = 8

// A bookmark is where the key map stopped taking records.
type bookmark struct {
	offset   int64
	segment  int64 // the base of the one that position is in
	position int64 // of the batch that holds offset
}

// mapKeys finds the last record of each key in [from, to), and marks it in the
// bitmaps. It lowers to if memory runs out, but takes at least one record.
//
// Keys that do not fit in the map together are taken a mapful at a time. Each
// mapful then strikes out the records before it, which writes nothing.
func (p *pass) mapKeys(ctx context.Context) error {
	at, err := p.fill(ctx, bookmark{offset: p.from}, true)
	if err != nil {
		return err
	}
	first := p.Segments[0].Base
	if p.refilled = at.offset < p.to && p.from-first <= p.span(); p.refilled {
		p.struck.reset(first, p.from)
	}
	p.live.reset(p.from, p.to)
	p.tombstones.reset(p.from, p.to)
	for start, fills := p.from, 1; ; fills++ {
		for offset, tombstone := range p.keys.All() {
			p.live.add(offset)
			if tombstone {
				p.tombstones.add(offset)
			}
		}
		if p.refilled {
			if err := p.strikeBelow(ctx, start); err != nil {
				return err
			}
		}
		if !p.refilled || at.offset == p.to || fills == p.fills {
			p.to = at.offset
			return nil
		}
		start = at.offset
		if at, err = p.fill(ctx, at, false); err != nil {
			return err
		}
	}
}

// span is how many offsets a bitmap may have. The three take half of the memory
// that is left beside the key map, and the rest is spare.
func (p *pass) span() int64 { return min(max(p.memory/32*8, 1), keymap.MaxSpan) }

// fill empties the key map, and gives it records from a bookmark on, until it is
// full or they reach to. The first fill narrows [from, to) to what a bitmap spans.
func (p *pass) fill(ctx context.Context, from bookmark, first bool) (bookmark, error) {
	dirty := p.overlapping(from.offset, p.to)
	var records, bytes int64
	for _, g := range dirty {
		records, bytes = records+g.Records, bytes+g.Size
	}
	p.keys.Reset(from.offset, 0)
	started, full := false, bookmark{offset: -1}
	for _, g := range dirty {
		position := int64(0)
		if g.Base == from.segment {
			position = from.position
		}
		err := p.scanFrom(ctx, g, position, func(b batch.Batch) error {
			if b.Next() <= from.offset {
				return nil
			}
			all, err := p.decode(b)
			if err != nil {
				return err
			}
			some := all[firstAt(all, from.offset):firstAt(all, p.to)]
			if !started && len(some) > 0 {
				if started = true; first { // no bit is spent on a gap before the first record
					p.from = some[0].Offset
					p.to = min(p.to, p.from+p.span())
				}
				// Compressed keys may take more than their segments do.
				if b.Codec() != batch.None {
					bytes = p.memory
				}
				p.keys.Reset(some[0].Offset, min(max(p.memory/16*13-bufferBytes, p.memory/2), keymap.Need(records, bytes)))
				some = some[:firstAt(some, p.to)]
			}
			taken := p.keys.Put(some)
			for i := range taken {
				if some[i].Key == nil {
					p.nullKeys++
				}
			}
			if taken < len(some) {
				full = bookmark{some[taken].Offset, g.Base, p.scanner.Position() - int64(len(b))}
				return errEnough
			}
			if b.Next() >= p.to {
				return errEnough
			}
			return nil
		})
		if errors.Is(err, errEnough) {
			break
		} else if err != nil {
			return full, err
		}
	}
	if first && !started {
		p.from = p.to
	}
	if full.offset < 0 {
		return bookmark{offset: p.to}, nil
	}
	return full, nil
}

// strikeBelow marks the records below end that those in the key map supersede.
func (p *pass) strikeBelow(ctx context.Context, end int64) error {
	for _, g := range p.overlapping(0, end) {
		err := p.scan(ctx, g, func(b batch.Batch) error {
			if b.Base() >= end {
				return errEnough
			}
			records, err := p.decode(b)
			if err != nil {
				return err
			}
			records = records[:firstAt(records, end)]
			keep := p.keepAll(len(records))
			p.keys.Strike(records, keep)
			for i := range records {
				switch offset := records[i].Offset; {
				case keep[i]:
				case offset < p.from:
					p.struck.add(offset)
				default:
					p.live.remove(offset)
				}
			}
			return nil
		})
		if err := ignoreEnough(err); err != nil {
			return err
		}
	}
	return nil
}

// firstAt returns the index of the first record at or past offset.
func firstAt(records []batch.Record, offset int64) int {
	return sort.Search(len(records), func(i int) bool { return records[i].Offset >= offset })
}
