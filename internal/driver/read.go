package driver

import (
	"context"
	"slices"
	"strings"

	"github.com/weir/weir/internal/batch"
)

// Compacted reports whether the topic keeps the last record of each key.
func (t Topic) Compacted() bool {
	return slices.Contains(strings.Split(strings.ReplaceAll(t.Config["cleanup.policy"], " ", ""), ","), "compact")
}

// Signal sends to a wake channel without blocking.
func Signal(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

// A Superseder is a [Reader] that knows how far compaction has looked.
type Superseder interface {
	// Superseded returns an offset, at most End, below which lies every record
	// for whose sake one was dropped before this reader got to it.
	Superseded() int64
}

// Goal returns where a guarded reader that was to stop at end must stop, as of
// its last Poll. Compaction may have dropped a key's record below end for a
// later one, and a reader that stopped short of that would lack a live key.
func Goal(r Reader, end int64) int64 {
	if s, ok := r.(Superseder); ok {
		return max(end, s.Superseded())
	}
	return end
}

// ReadToEnd passes visit the partition's records, some at a time, from a
// position to at least its present end. It returns the position reached.
func ReadToEnd(ctx context.Context, d Driver, p Partition, from Position, guarded bool, visit func([]batch.Record) error) (Position, error) {
	wake := make(chan struct{}, 1)
	r, err := d.Reader(ctx, p, from, ReadOptions{Guarded: guarded, Wake: wake})
	if err != nil {
		return from, err
	}
	defer r.Close()
	for end := r.End(); r.Position().Offset < end; end = Goal(r, end) {
		records, err := r.Poll()
		switch {
		case err != nil:
		case len(records) > 0:
			err = visit(records)
		case r.Position().Offset < end:
			select {
			case <-wake:
			case <-ctx.Done():
			}
		}
		if err == nil {
			err = context.Cause(ctx)
		}
		if err != nil {
			return from, err
		}
	}
	return r.Position(), nil
}
