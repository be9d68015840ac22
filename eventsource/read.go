package eventsource

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"time"

	"github.com/weir/weir/eventsource/internal/ledger"
	"github.com/weir/weir/eventsource/internal/replica"
	"github.com/weir/weir/serde"
)

// Recorded is a stored event, with its metadata.
type Recorded[E any] struct {
	ID      string // the aggregate's
	Version int64
	Event   E
	Ended   bool      // whether it ended the aggregate, when it was appended
	Time    time.Time // when that was, to the millisecond

	CommandID, CorrelationID, CausationID string
}

// EventID tells the event from every other in its store. It suits the
// [CausationID] and the [CommandID] of a command that follows from the event.
func (r Recorded[E]) EventID() string { return r.ID + "@" + strconv.FormatInt(r.Version, 10) }

func recorded[E any](events serde.Serde[E], e ledger.Entry) (r Recorded[E], err error) {
	defer guard(&err)
	r = Recorded[E]{
		ID: e.ID, Version: e.Version, Ended: e.Ends, Time: time.UnixMilli(e.Time).UTC(),
		CommandID: e.Command, CorrelationID: e.Correlation, CausationID: e.Causation,
	}
	if r.Event, err = events.Decode(e.Event); err != nil {
		err = fmt.Errorf("decoding event %s: %w", r.EventID(), err)
	}
	return r, err
}

// view reads in the present term, and again in the next if that one ends.
func (s *Store[S, E]) view(ctx context.Context, read func(*replica.Term) error) error {
	for {
		t, err := s.replica.Term(ctx)
		if err != nil {
			return err
		}
		if err = read(t); err == nil || !t.Ended(ctx, err) {
			return err
		}
	}
}

// load is view for a read of one aggregate's state.
func (s *Store[S, E]) load(ctx context.Context, id string, read func(*replica.Term) (S, int64, error)) (state S, version int64, err error) {
	if err = checkID(id); err == nil {
		err = s.view(ctx, func(t *replica.Term) (err error) {
			state, version, err = read(t)
			return err
		})
	}
	if err != nil {
		var zero S
		return zero, NoVersion, s.wrapFor(id, err)
	}
	return state, version, nil
}

// Load returns an aggregate's state and version, or [ErrNotFound]. It reads one
// row, however long the history. The caller may change the state.
//
// On the writer it sees every command that has returned. Another replica may be
// a moment behind: see [Store.CatchUp].
func (s *Store[S, E]) Load(ctx context.Context, id string) (state S, version int64, err error) {
	return s.load(ctx, id, func(t *replica.Term) (state S, _ int64, _ error) {
		head, alive, err := ledger.ReadHead(ctx, t, id)
		switch {
		case !alive:
			return state, 0, orNotFound(err)
		case head.Fold != s.ledger.Setup.Fold: // during a deployment, the writer has another fold
			if err := t.CatchUp(ctx); err != nil {
				return state, 0, err
			}
			return s.replayTo(ctx, t, id, head.First, head.Version)
		}
		state, err = s.fold.state(head)
		return state, head.Version, err
	})
}

// LoadVersion returns the state that an aggregate had at a version, by folding its
// events. It fails with [ErrNotFound] if that version ended it, never existed, or
// has been dropped.
func (s *Store[S, E]) LoadVersion(ctx context.Context, id string, version int64) (S, error) {
	state, _, err := s.load(ctx, id, func(t *replica.Term) (state S, _ int64, _ error) {
		e, ok, err := ledger.ReadEntry(ctx, t, id, version)
		if !ok {
			return state, 0, orNotFound(err)
		}
		return s.replayTo(ctx, t, id, e.First, e.Version)
	})
	return state, err
}

// LoadAsOf is [Store.LoadVersion] for the version that the aggregate had at a time.
func (s *Store[S, E]) LoadAsOf(ctx context.Context, id string, when time.Time) (state S, version int64, err error) {
	return s.load(ctx, id, func(t *replica.Term) (state S, _ int64, _ error) {
		var last ledger.Entry
		for e, err := range ledger.History(ctx, t, id, 1) {
			if err != nil {
				return state, 0, err
			}
			if time.UnixMilli(e.Time).After(when) {
				break
			}
			last = e
		}
		if last.Version == NoVersion {
			return state, 0, ErrNotFound
		}
		return s.replayTo(ctx, t, id, last.First, last.Version)
	})
}

func (s *Store[S, E]) replayTo(ctx context.Context, t *replica.Term, id string, first, version int64) (S, int64, error) {
	state, alive, err := s.fold.replay(ledger.Life(ctx, t, id, first, version))
	if !alive {
		err = orNotFound(err)
	}
	return state, version, err
}

func orNotFound(err error) error {
	if err == nil {
		return ErrNotFound
	}
	return err
}

// History yields an aggregate's events in order, those of earlier lives too, and
// reads no other's. If it fails, its last pair carries the error.
func (s *Store[S, E]) History(ctx context.Context, id string) iter.Seq2[Recorded[E], error] {
	return func(yield func(Recorded[E], error) bool) {
		err := checkID(id)
		if from := int64(1); err == nil {
			err = s.view(ctx, func(t *replica.Term) error {
				for entry, err := range ledger.History(ctx, t, id, from) {
					var e Recorded[E]
					if err == nil {
						e, err = recorded(s.fold.events, entry)
					}
					if err != nil || !yield(e, nil) {
						return err
					}
					from = e.Version + 1
				}
				return nil
			})
		}
		if err != nil {
			yield(Recorded[E]{}, s.wrapFor(id, err))
		}
	}
}

// Holder returns the ID of the aggregate that has a [Unique] value, or [ErrNotFound].
func (s *Store[S, E]) Holder(ctx context.Context, name, value string) (id string, err error) {
	if !slices.Contains(s.ledger.Setup.Unique, name) {
		return "", s.wrap(fmt.Errorf("%w: it has no Unique named %.100q", ErrInvalid, name))
	}
	err = s.view(ctx, func(t *replica.Term) (err error) {
		var ok bool
		if id, ok, err = ledger.ReadHolder(ctx, t, ledger.Claim{Name: name, Value: value}); !ok {
			return orNotFound(err)
		}
		return nil
	})
	return id, s.wrap(err)
}

// CatchUp waits until this replica's reads see every command that had returned,
// on any replica, before the call.
func (s *Store[S, E]) CatchUp(ctx context.Context) error {
	return s.wrap(s.view(ctx, func(t *replica.Term) error {
		if t.Writer != nil {
			return s.confirm(ctx, t)
		}
		return t.CatchUp(ctx)
	}))
}
