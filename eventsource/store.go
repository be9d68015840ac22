// Package eventsource keeps aggregates: commands come in, and events and state
// go out in one commit.
//
//	orders, err := eventsource.Open(ctx, log, "orders", serde.JSON[Event](), evolve)
//	result, err := orders.Execute(ctx, "order-457", decide, eventsource.CommandID(requestID))
//	state, version, err := orders.Load(ctx, "order-457")
//
// An aggregate's state is always the fold of its events. It is stored, so a load
// replays nothing. An aggregate that ends leaves no state, and with [DropHistory]
// nothing at all.
//
// On Kafka, several processes can open one store. One of them writes, and the
// others serve reads, and take over when it goes.
//
// Everything here is safe for concurrent use. docs/event-sourcing.md is the manual.
package eventsource

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/eventsource/internal/ledger"
	"github.com/weir/weir/eventsource/internal/replica"
	"github.com/weir/weir/eventsource/internal/turns"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/schema"
	"github.com/weir/weir/serde"
)

// A Store holds the aggregates of one kind, whose state is an S and whose events
// are each an E.
type Store[S, E any] struct {
	fold       fold[S, E]
	name, span string
	log        *core.Log
	ledger     *ledger.Ledger
	replica    *replica.Replica
	turns      turns.Turns
	detach     func()
}

// Open opens the store of that name, and creates its topics if need be. It
// returns once the local copy is up to date, and ctx covers only that.
//
// evolve folds one event into the state, which is the zero S before the first.
// Returning false ends the aggregate, and a later event then begins it anew. Its
// result must follow from its arguments alone: see [FoldVersion].
func Open[S, E any](ctx context.Context, log *changelog.Log, name string, events serde.Serde[E], evolve func(S, E) (S, bool), options ...Option) (*Store[S, E], error) {
	s := &Store[S, E]{name: name, span: "command " + name, log: (*core.Log)(log)}
	if err := s.open(ctx, events, evolve, options); err != nil {
		return nil, fmt.Errorf("opening store %q: %w", name, public(err))
	}
	return s, nil
}

func (s *Store[S, E]) open(ctx context.Context, events serde.Serde[E], evolve func(S, E) (S, bool), options []Option) error {
	c, err := configure(s.name, options)
	if err != nil {
		return err
	}
	if s.fold, err = newFold(events, evolve, c); err != nil {
		return err
	}
	c.Setup.Event, c.Setup.State, c.Refold = formatOf(s.fold.events), schema.Of(s.fold.states), s.fold.refold
	if s.ledger, err = ledger.Open(ctx, s.log, c.Config); err != nil {
		return err
	}
	s.replica = replica.New(s.log, s.ledger.Replica(c.address))
	detach, err := s.log.Attach(fmt.Sprintf("store %q", s.name), func() error {
		s.replica.Close()
		return nil
	})
	if err != nil {
		s.replica.Close()
		return err
	}
	s.detach = sync.OnceFunc(detach)
	if err := s.replica.Start(ctx); err != nil {
		_ = s.Close() // which would only repeat err
		return err
	}
	return nil
}

// Erase ends aggregates, and removes their events and state from all files of
// the log and its local state. Their IDs and command IDs stay until they expire
// or are compacted away. What projections have copied is theirs to erase.
//
// It reads the whole store, so erase many at a time. If it is cut short, the
// next Erase or Open finishes it. On Kafka it fails with [errors.ErrUnsupported].
func (s *Store[S, E]) Erase(ctx context.Context, ids ...string) error {
	if s.log.Driver().Traits().Shared {
		return s.wrap(fmt.Errorf("%w: Erase needs an embedded log: on Kafka, end the aggregate and use DropHistory", errors.ErrUnsupported))
	}
	for _, id := range ids {
		if err := checkID(id); err != nil {
			return s.wrap(err)
		}
	}
	t, err := s.writer(ctx)
	if err == nil {
		err = s.ledger.Erase(ctx, t, ids...)
	}
	return s.wrap(err)
}

// writer returns the present term, if this process is the writer in it.
func (s *Store[S, E]) writer(ctx context.Context) (*replica.Term, error) {
	t, err := s.replica.Term(ctx)
	switch {
	case err != nil || t.Writer != nil:
		return t, err
	case s.log.Driver().Traits().ReadOnly:
		return nil, changelog.ErrReadOnly
	}
	address, err := s.replica.Leader(ctx)
	if err != nil {
		return nil, err
	}
	return nil, &NotWriterError{address}
}

// Wait returns the cause once the store has failed, nil once it is closed, or
// the error of ctx.
func (s *Store[S, E]) Wait(ctx context.Context) error { return s.wrap(s.replica.Wait(ctx)) }

// Close finishes the commits that are under way, lets another replica take over,
// and returns why the store failed if it did. It is safe twice, and the log's
// Close closes the store too.
func (s *Store[S, E]) Close() error {
	s.replica.Close()
	s.detach()
	return s.Wait(context.Background())
}

func (s *Store[S, E]) wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("store %q: %w", s.name, public(err))
}

func (s *Store[S, E]) wrapFor(id string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("store %q, aggregate %.100q: %w", s.name, id, public(err))
}
