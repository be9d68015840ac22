package ledger

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math"

	"github.com/weir/weir/eventsource/internal/replica"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/serde"
)

// ErrHistoryDropped means that events which are needed are gone.
var ErrHistoryDropped = errors.New("history that is needed has been dropped")

// decode decodes the result of looking a row up. A missing one is the zero value.
func decode[T any](s serde.Serde[T], row store.Row, ok bool, err error) (v T, _ bool, _ error) {
	if !ok || err != nil {
		return v, false, err
	}
	if v, err = s.Decode(row.Value); err != nil {
		return v, false, fmt.Errorf("key %.100q was not written by an aggregate store: %w", row.Key, err)
	}
	return v, true, nil
}

func read[T any](ctx context.Context, t *replica.Term, table int, s serde.Serde[T], key []byte) (T, bool, error) {
	row, ok, err := t.Sources[table].Get(ctx, key, nil)
	return decode(s, row, ok, err)
}

// ReadHead returns a living aggregate.
func ReadHead(ctx context.Context, t *replica.Term, id string) (Head, bool, error) {
	return read(ctx, t, states, Heads, []byte(id))
}

// ReadEntry returns one event.
func ReadEntry(ctx context.Context, t *replica.Term, id string, version int64) (Entry, bool, error) {
	return read(ctx, t, events, Entries, eventKey(id, version))
}

// ReadOutcome returns what a command did, if that is remembered.
func ReadOutcome(ctx context.Context, t *replica.Term, id, command string) (Outcome, bool, error) {
	return read(ctx, t, commands, outcomes, commandKey(id, command))
}

// ReadHolder returns the ID of the aggregate that has a claim.
func ReadHolder(ctx context.Context, t *replica.Term, c Claim) (string, bool, error) {
	return read(ctx, t, facts, serde.String(), []byte(c.key()))
}

// History yields an aggregate's events from a version on.
func History(ctx context.Context, t *replica.Term, id string, from int64) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		source := t.Sources[events]
	again: // after an erasure, which ends every scan
		r := store.Range{From: eventKey(id, from), To: eventKey(id, math.MaxInt64)}
		for row, err := range source.ScanPartition(ctx, source.Place(r.From), r) {
			if errors.Is(err, store.ErrErased) {
				goto again
			}
			e, _, err := decode(Entries, row, true, err)
			if !yield(e, err) || err != nil {
				return
			}
			from = e.Version + 1
		}
	}
}

// Life yields the events of an aggregate from the version that began a life up
// to a later one, and fails if any is missing.
func Life(ctx context.Context, t *replica.Term, id string, first, last int64) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		next := first
		for e, err := range History(ctx, t, id, first) {
			if err == nil && e.Version != next {
				break
			}
			if !yield(e, err) || err != nil || next == last {
				return
			}
			next++
		}
		yield(Entry{}, missing(id, next))
	}
}

func missing(id string, version int64) error {
	return fmt.Errorf("%w: aggregate %q lacks its event of version %d", ErrHistoryDropped, id, version)
}
