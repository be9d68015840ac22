package embedded

import (
	"context"
	"errors"
	"io"
	"sort"
	"sync"

	"github.com/weir/weir/changelog/internal/journal"
	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/segment"
)

const (
	// indexInterval is the least distance between indexed batches. A seek reads
	// about this much, and an index takes a five-hundredth of what it covers.
	indexInterval = 8 << 10
	// hopBytes is how much is read at a time to index small batches.
	hopBytes = 64 << 10
)

// A spot is where a batch starts in a segment.
type spot struct {
	position int64
	offset   int64 // no earlier batch holds this, and this batch holds none lower
}

// An index finds offsets in one segment. It is built from the batches' headers,
// as far as seeks need it, so no index on disk can be stale or damaged.
type index struct {
	mu    sync.Mutex
	spots []spot
	end   spot // how far it has got
}

// seek returns a spot from which a scan soon meets offset.
func (p *Partition) seek(f *File, s journal.Segment, offset int64) spot {
	start := spot{offset: s.Base}
	if offset <= s.Base || s.Size <= indexInterval {
		return start
	}
	p.log.mu.Lock()
	x := p.indexes[p.idOf(s)]
	if x == nil {
		x = &index{spots: []spot{start}, end: start}
		p.indexes[p.idOf(s)] = x
	}
	p.log.mu.Unlock()

	x.mu.Lock()
	defer x.mu.Unlock()
	if x.end.offset <= offset {
		x.extend(f, s.Info, offset)
	}
	return x.spots[sort.Search(len(x.spots), func(i int) bool { return x.spots[i].offset > offset })-1]
}

// extend indexes up to offset. It stops at a header that looks wrong, and
// leaves it to the scan to say why.
func (x *index) extend(f *File, info segment.Info, offset int64) {
	buffer := make([]byte, min(hopBytes, max(info.Size-x.end.position, 0)))
	var ahead []byte
	for size := 0; x.end.offset <= offset && x.end.position < info.Size; {
		if len(ahead) < batch.HeaderSize {
			want := int64(hopBytes)
			if size >= indexInterval {
				want = batch.HeaderSize
			}
			n, _ := f.ReadAt(buffer[:min(want, info.Size-x.end.position)], x.end.position)
			ahead = buffer[:n]
		}
		var err error
		b := batch.Batch(ahead)
		if size, err = batch.Size(b); err != nil || !b.Placed() || b.Base() < x.end.offset || b.Next() <= b.Base() || b.Next() > info.Next {
			return
		}
		if x.end.position-x.spots[len(x.spots)-1].position >= indexInterval {
			// With the batch's own base, a header before it that claims too few
			// offsets hides none of them.
			x.spots = append(x.spots, spot{x.end.position, b.Base()})
		}
		x.end = spot{x.end.position + int64(size), b.Next()}
		ahead = ahead[min(size, len(ahead)):]
	}
}

// OffsetAt implements [driver.Driver].
func (l *Log) OffsetAt(ctx context.Context, name driver.Partition, millis int64) (offset int64, err error) {
	for {
		var p *Partition
		var found journal.Segment
		err := l.view(ctx, func() (err error) {
			var t *journal.Topic
			if p, t, err = l.find(name); err != nil {
				return err
			}
			m := &t.Manifests[name.Index]
			offset = max(offset, m.Start)
			for _, s := range m.From(offset) {
				if s.Size > 0 && s.MaxTime >= millis {
					found = s
					return nil
				}
			}
			offset = m.End()
			return nil
		})
		if err != nil || found.Size == 0 {
			return offset, err
		}
		switch at, err := p.scanForTime(ctx, found, offset, millis); {
		case errors.Is(err, io.EOF):
			offset = found.Next
		case !errors.Is(err, ErrChanged):
			return at, err
		}
	}
}

// scanForTime returns the first offset, at or past from, whose time is at least
// millis, or io.EOF.
func (p *Partition) scanForTime(ctx context.Context, s journal.Segment, from, millis int64) (int64, error) {
	f, err := p.open(s)
	if err != nil {
		return 0, err
	}
	defer func() { _ = f.Close() }()
	var scanner segment.Scanner
	scanner.Reset(&f, p.Path(s.Info), s.Info, 0)
	for ctx.Err() == nil {
		b, err := scanner.Next()
		if err != nil {
			return 0, err
		}
		if b.MaxTime() < millis || b.Next() <= from {
			continue
		}
		records, err := scanner.Records(nil, b)
		if err != nil {
			return 0, err
		}
		for _, r := range records {
			if r.Offset >= from && r.Time >= millis {
				return r.Offset, nil
			}
		}
	}
	return 0, context.Cause(ctx)
}
