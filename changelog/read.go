package changelog

import (
	"bytes"
	"context"
	"errors"
	"iter"
	"time"

	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/driver"
)

// Read yields a topic's committed records, in offset order within each
// partition. By default it goes from the start to where the topic ended when
// the iteration began, or on an embedded log further if compaction has meanwhile
// replaced records by later ones. A record's bytes are the caller's to keep.
//
// An error comes last. On a compacted topic it is [ErrMissedDeletes], rather
// than silence, if a tombstone went before the read had got to it.
func (l *Log) Read(ctx context.Context, topic string, options ...ReadOption) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		p, err := newPlan(ctx, l.core().Driver(), topic, options)
		if err == nil {
			err = p.run(ctx, yield)
		}
		if err != nil && !errors.Is(err, errStopped) {
			yield(Record{}, err)
		}
	}
}

var errStopped = errors.New("the caller has stopped reading")

func (p *plan) run(ctx context.Context, yield func(Record, error) bool) error {
	if p.follow {
		return p.read(ctx, p.spans, yield)
	}
	for i := range p.spans { // one at a time, for the sake of memory
		if err := p.read(ctx, p.spans[i:i+1], yield); err != nil {
			return err
		}
	}
	return nil
}

// read takes the spans in turn, until one of them ends.
func (p *plan) read(ctx context.Context, spans []span, yield func(Record, error) bool) error {
	wake := make(chan struct{}, 1)
	readers := make([]driver.Reader, 0, len(spans))
	defer func() {
		for _, r := range readers {
			r.Close()
		}
	}()
	for _, s := range spans {
		r, err := p.driver.Reader(ctx, s.partition, s.from, driver.ReadOptions{Guarded: p.topic.Compacted(), Wake: wake})
		if err != nil {
			return err
		}
		readers = append(readers, r)
	}
	for ctx.Err() == nil {
		moved := false
		for i, r := range readers {
			before := r.Position().Offset
			if before >= driver.Goal(r, spans[i].end) {
				return nil
			}
			records, err := r.Poll()
			if err != nil {
				return err
			}
			spans[i].end = driver.Goal(r, spans[i].end)
			if !spans[i].deliver(records, floor{r.Position().Floor, true}, yield) {
				return errStopped
			}
			moved = moved || r.Position().Offset > before
		}
		if !moved {
			select {
			case <-wake:
			case <-ctx.Done():
			}
		}
	}
	return context.Cause(ctx)
}

func (s span) deliver(records []batch.Record, f floor, yield func(Record, error) bool) bool {
	var memory slab
	for i := range records {
		memory.due += len(records[i].Key) + len(records[i].Value)
	}
	for i := range records {
		in := &records[i]
		if in.Offset >= s.end {
			break
		}
		r := Record{
			Topic: s.partition.Topic, Partition: s.partition.Index, Offset: in.Offset, floor: f,
			Key: memory.copy(in.Key), Value: memory.copy(in.Value), Tombstone: in.Value == nil, Time: time.UnixMilli(in.Time).UTC(),
		}
		if len(in.Headers) > 0 {
			r.Headers = headersOf(in.Headers)
		}
		if !yield(r, nil) {
			return false
		}
	}
	return true
}

func headersOf(encoded batch.Headers) (headers []Header) {
	for name, value := range encoded.All() {
		headers = append(headers, Header{name, bytes.Clone(value)})
	}
	return headers
}

// slabBytes is what neighbouring records share: enough to spare most
// allocations, and little for one kept record to pin.
const slabBytes = 4 << 10

type slab struct {
	free []byte
	due  int // bytes yet to be copied
}

func (s *slab) copy(b []byte) []byte {
	if b == nil {
		return nil
	}
	if len(b) > len(s.free) || s.free == nil {
		s.free = make([]byte, max(len(b), min(s.due, slabBytes)))
	}
	out := s.free[:len(b):len(b)]
	s.free, s.due = s.free[copy(out, b):], s.due-len(b)
	return out
}
