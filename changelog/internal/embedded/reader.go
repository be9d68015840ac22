package embedded

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"

	"github.com/weir/weir/changelog/internal/journal"
	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/segment"
)

const (
	// A reader starts with small reads, in case it wants just one record, and
	// doubles them.
	minReadAhead = 2 * indexInterval
	maxReadAhead = 256 << 10
	// pollRecords ends a Poll, so that its records stay in the processor's cache.
	pollRecords = 1024
)

// A buffer is the memory of a reader that is not at the end. Idle ones have none.
type buffer struct {
	scanner segment.Scanner
	records []batch.Record
}

var buffers = sync.Pool{New: func() any { return new(buffer) }}

type reader struct {
	p       *Partition
	options driver.ReadOptions
	offset  atomic.Int64 // the cleaner reads it too
	floor   int64
	end     int64
	swapped int64
	closed  bool

	// Where the next batch is, while in is the segment that holds offset.
	in   fileID
	path string
	at   spot

	file      File // open during a Poll alone
	buffer    *buffer
	scanning  bool // whether the buffer's scanner stands at at
	readAhead int
}

// Reader implements [driver.Driver].
func (l *Log) Reader(ctx context.Context, name driver.Partition, from driver.Position, options driver.ReadOptions) (driver.Reader, error) {
	r := &reader{options: options, readAhead: minReadAhead}
	for {
		var swapping chan struct{}
		err := l.view(ctx, func() error {
			p, t, err := l.find(name)
			if err != nil {
				return err
			}
			// That swap has looked at the holds, and would not honour this one.
			if options.Guarded && p.swapping != nil {
				swapping = p.swapping
				return nil
			}
			return r.start(p, &t.Manifests[name.Index], from)
		})
		if err != nil {
			return nil, err
		}
		if swapping == nil {
			return r, nil
		}
		select {
		case <-swapping:
		case <-ctx.Done():
		}
	}
}

func (r *reader) start(p *Partition, m *journal.Manifest, from driver.Position) error {
	if from.Offset == driver.Oldest {
		from = driver.Position{Offset: m.Start, Floor: m.Cleaning.Mark}
	}
	r.p, r.floor = p, from.Floor
	r.offset.Store(from.Offset)
	if err := r.checkRange(m); err != nil {
		return err
	}
	if from.Offset == r.end {
		r.rest(m)
	}
	p.readers[r] = struct{}{}
	return nil
}

func (r *reader) checkRange(m *journal.Manifest) error {
	r.end, r.swapped = m.End(), m.Swapped
	if offset := r.offset.Load(); offset < m.Start || offset > r.end {
		return &driver.RangeError{Topic: r.p.name.Topic, Partition: r.p.name.Index, Offset: offset, Start: m.Start, End: r.end}
	}
	return nil
}

// rest puts the reader at the partition's end, from where it needs no seek.
func (r *reader) rest(m *journal.Manifest) {
	active := m.Active()
	r.offset.Store(active.Next)
	r.enter(*active)
	r.at = spot{active.Size, active.Next}
}

func (r *reader) enter(s journal.Segment) {
	if id := r.p.idOf(s); r.in != id {
		r.in, r.path = id, r.p.Path(s.Info)
	}
	r.scanning = false
}

// locate returns the segment to read next, which is empty if there is none, and
// the first offset that may follow it. The guard is checked against the same
// manifest that lists the segment.
func (r *reader) locate() (s journal.Segment, following int64, err error) {
	err = r.p.withManifest(func(m *journal.Manifest) error {
		if err := r.p.log.stale; err != nil {
			return err
		}
		if err := r.checkRange(m); err != nil {
			return err
		}
		offset := r.offset.Load()
		if mark := m.Cleaning.Mark; r.options.Guarded && mark > r.floor && mark > offset {
			return fmt.Errorf("%s, offsets %d to %d: %w: read it again from the start", r.p.name, offset, mark-1, driver.ErrMissedDeletes)
		}
		rest := m.From(offset)
		if len(rest) == 0 {
			r.rest(m)
			return nil
		}
		if s, following = rest[0], r.end; len(rest) > 1 {
			following = rest[1].Base
		}
		return nil
	})
	return s, following, err
}

func (r *reader) Poll() ([]batch.Record, error) {
	for !r.closed {
		s, following, err := r.locate()
		if err != nil || s.Size == 0 {
			r.idle()
			return nil, err
		}
		if r.file, err = r.p.open(s); errors.Is(err, ErrChanged) {
			continue
		} else if err != nil {
			return nil, err
		}
		records, err := r.read(s, following)
		_ = r.file.Close()
		if err != nil {
			r.in = fileID{} // so the next Poll seeks, and meets the error again
		}
		if len(records) > 0 {
			return records, nil
		}
		if err != nil {
			return nil, err
		}
	}
	return nil, fmt.Errorf("the reader is %w", driver.ErrClosed)
}

// read returns the next records of s, and moves past them, even with an error.
func (r *reader) read(s journal.Segment, following int64) ([]batch.Record, error) {
	offset := r.offset.Load()
	scanner := r.scanner(s, offset)
	records := r.buffer.records[:0]
	defer func() {
		r.buffer.records = records
		r.offset.Store(offset)
	}()
	for size := 0; len(records) == 0 || scanner.Buffered() && len(records) < pollRecords && size < maxReadAhead; {
		b, err := scanner.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return records, err
		}
		if b.Base() < r.at.offset {
			return records, scanner.Damage(r.at.position, r.at.offset, fmt.Errorf("%w: offset %d is out of order", batch.ErrDamaged, b.Base()))
		}
		if r.at = (spot{scanner.Position(), b.Next()}); b.Next() <= offset {
			continue
		}
		more, err := scanner.Records(records, b)
		if err != nil {
			return records, err
		}
		if records = more; b.Base() < offset { // only in the first batch
			records = dropBelow(records, offset)
		}
		offset, size = b.Next(), size+len(b)
		if b.Codec() != batch.None {
			size += batch.DefaultLimit // a guess at what it grew to
		}
	}
	if r.at.position >= s.Size {
		offset = following
	}
	return records, nil
}

func dropBelow(records []batch.Record, offset int64) []batch.Record {
	n := 0
	for n < len(records) && records[n].Offset < offset {
		n++
	}
	return records[:copy(records, records[n:])]
}

// scanner returns a scanner of s that stands at or before offset.
func (r *reader) scanner(s journal.Segment, offset int64) *segment.Scanner {
	if r.buffer == nil {
		r.buffer, _ = buffers.Get().(*buffer)
	}
	if r.in != r.p.idOf(s) {
		r.enter(s)
		r.at = r.p.seek(&r.file, s, offset)
	}
	scanner := &r.buffer.scanner
	if r.scanning {
		scanner.Extend(s.Info)
	} else {
		scanner.Reset(&r.file, r.path, s.Info, r.at.position)
	}
	scanner.ReadAhead = r.readAhead
	r.scanning, r.readAhead = true, min(2*r.readAhead, maxReadAhead)
	return scanner
}

func (r *reader) idle() {
	if r.buffer != nil {
		r.buffer.scanner.Reset(nil, "", segment.Info{}, 0)
		buffers.Put(r.buffer)
		r.buffer, r.scanning = nil, false
	}
}

func (r *reader) Position() driver.Position {
	return driver.Position{Offset: r.offset.Load(), Floor: r.floor}
}

func (r *reader) End() int64 { return r.end }

// Superseded implements [driver.Superseder].
func (r *reader) Superseded() int64 {
	if !r.options.Guarded {
		return 0
	}
	return r.swapped
}

func (r *reader) Close() {
	r.closed = true
	r.idle()
	r.p.log.mu.Lock()
	defer r.p.log.mu.Unlock()
	delete(r.p.readers, r)
}
