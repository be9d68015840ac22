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

// ReadToEnd passes visit the partition's records, some at a time, from a
// position to at least its present end. It returns the position reached.
func ReadToEnd(ctx context.Context, d Driver, p Partition, from Position, guarded bool, visit func([]batch.Record) error) (Position, error) {
	wake := make(chan struct{}, 1)
	r, err := d.Reader(ctx, p, from, ReadOptions{Guarded: guarded, Wake: wake})
	if err != nil {
		return from, err
	}
	defer r.Close()
	for end := r.End(); r.Position().Offset < end; {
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
