package ledger

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"reflect"
	"slices"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/eventsource/internal/replica"
	"github.com/weir/weir/internal/commit"
	"github.com/weir/weir/internal/expiry"
	"github.com/weir/weir/internal/schema"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/serde"
)

// A Setup is what the rows were made with.
type Setup struct {
	Fold   int           `json:"fold"`
	Unique []string      `json:"unique,omitempty"` // sorted
	Event  schema.Format `json:"event"`
	State  schema.Format `json:"state"`
}

var setups = serde.JSON[Setup]()

// A Refold folds the events of one life.
type Refold func(life iter.Seq2[Entry, error]) (Folded, error)

// check refuses a setup that would misread what was stored under another.
func (now Setup) check(stored Setup) error {
	if stored.Fold > now.Fold {
		return fmt.Errorf("its state was made by fold version %d, and this program has version %d: deploy the newer program, or raise FoldVersion above that",
			stored.Fold, now.Fold)
	}
	if err := schema.Compatible(stored.Event, now.Event); err != nil {
		return fmt.Errorf("stored events would be misread: %w", err)
	}
	if err := schema.Compatible(stored.State, now.State); err != nil && stored.Fold == now.Fold {
		return fmt.Errorf("stored state would be misread, unless FoldVersion is raised to rebuild it: %w", err)
	}
	return nil
}

// prepare checks the setup at the start of a term. A writer also finishes what
// an earlier one left, and brings the rows in line with its own setup.
func (l *Ledger) prepare(ctx context.Context, t *replica.Term) error {
	// On Kafka, a newer weir may have been the writer since this one opened.
	if _, _, err := l.log.Description(ctx, l.States().Name); err != nil {
		return err
	}
	stored, ok, err := read(ctx, t, facts, setups, setupKey)
	if ok {
		err = l.Setup.check(stored)
	}
	if err != nil || t.Writer == nil {
		return err
	}
	for _, table := range l.tables { // whose formats say what the writer's serdes are
		if err := l.log.Describe(ctx, table.Topic.Name, table.Formats); err != nil {
			return err
		}
	}
	if err := l.Erase(ctx, t); err != nil || reflect.DeepEqual(stored, l.Setup) {
		return err
	}
	outdated := stored.Fold != l.Setup.Fold || !slices.Equal(stored.Unique, l.Setup.Unique)
	err = t.Writer.Do(ctx, func(tx *commit.Tx) error {
		if outdated {
			if err := l.rebuild(ctx, t, Tx{tx}); err != nil {
				return fmt.Errorf("rebuilding the state for fold version %d, which has changed nothing: %w", l.Setup.Fold, err)
			}
		}
		Tx{tx}.put(facts, setups, setupKey, l.Setup)
		return nil
	})
	if err == nil && ok && outdated { // spare new projections the states of the old fold
		if _, err = (*changelog.Log)(l.log).Compact(ctx, l.States().Name); errors.Is(err, errors.ErrUnsupported) {
			return nil
		}
	}
	return err
}

// rebuild folds the last life of every aggregate again. It is one transaction,
// of any size, so a crash or a refusal leaves the old state whole.
func (l *Ledger) rebuild(ctx context.Context, t *replica.Term, tx Tx) error {
	// All claims go first, so that one can pass between aggregates.
	for row, err := range t.Sources[states].Scan(ctx, store.Range{}) {
		head, _, err := decode(Heads, row, true, err)
		if err != nil {
			return err
		}
		if _, ok := tx.get(events, Entries, eventKey(string(row.Key), head.Version)); !ok {
			return tx.Fail(missing(string(row.Key), head.Version))
		}
		for _, key := range head.Claims {
			tx.delete(facts, []byte(key))
		}
	}
	var last Entry
	for row, err := range t.Sources[events].Scan(ctx, store.Range{}) {
		e, _, err := decode(Entries, row, true, err)
		if err == nil && e.ID != last.ID {
			err = l.refold(ctx, t, tx, last)
		}
		if last = e; err != nil {
			return err
		}
	}
	expiry.Rewind(tx.Tx, l.Events()) // lives may have ended at events that were passed over
	return l.refold(ctx, t, tx, last)
}

// refold rebuilds the aggregate whose last event is given, if one is.
func (l *Ledger) refold(ctx context.Context, t *replica.Term, tx Tx, last Entry) error {
	if last.ID == "" {
		return nil
	}
	folded, err := l.Refold(Life(ctx, t, last.ID, last.First, last.Version))
	if err != nil {
		return fmt.Errorf("aggregate %q: %w", last.ID, err)
	}
	_, lived := tx.get(states, Heads, []byte(last.ID))
	if _, dropped := tx.fact(droppedKey); dropped && folded.Alive && !lived {
		return fmt.Errorf("%w: this fold keeps aggregate %q alive, which had ended, and others that had ended cannot be brought back: end them as before",
			ErrHistoryDropped, last.ID)
	}
	tx.settle(last.ID, Head{Version: last.Version, First: last.First, Fold: l.Setup.Fold}, lived, folded)
	if err := tx.err(); err != nil {
		return fmt.Errorf("aggregate %q: %w", last.ID, err)
	}
	return nil
}
