package eventsource

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"go.opentelemetry.io/otel/attribute"

	"github.com/weir/weir/eventsource/internal/ledger"
	"github.com/weir/weir/eventsource/internal/replica"
	"github.com/weir/weir/internal/commit"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/telemetry"
)

// What [Store.Append] can expect, beside an exact version.
const (
	NoVersion  = 0  // that the aggregate has not begun, or has ended
	AnyVersion = -1 // nothing
)

const (
	// maxText bounds an aggregate's ID, which is repeated with each event, and
	// maxLabel a command's IDs, which leaves room for any EventID.
	maxText, maxLabel = 1024, 2048
	// maxCommandBytes keeps a command's commit in memory, with its headers. Each
	// event counts for eventOverhead beside its own bytes and its IDs.
	maxCommandBytes = 4 << 20
	eventOverhead   = 256
)

// A Result is what a command did.
type Result struct {
	// Version is that of its last event or, if it had none, the one that it found.
	Version  int64
	Appended int  // how many events
	Ended    bool // whether they ended the aggregate
	// Repeated says that the command had been carried out before. The rest is
	// then the result of that first time.
	Repeated bool
}

// A CommandOption adds to a command. Each is stored with its events.
type CommandOption func(*command)

type command ledger.Change

// CommandID makes a command safe to send again. If one with this ID has succeeded
// on this aggregate, within the time of [KeepCommandIDs], nothing is run or
// appended, and its result is returned. A refused command is not remembered. An
// empty ID is none.
func CommandID(id string) CommandOption { return func(c *command) { c.Command = id } }

// CorrelationID names the larger piece of work that a command is part of.
func CorrelationID(id string) CommandOption { return func(c *command) { c.Correlation = id } }

// CausationID names what led to a command, such as [Recorded.EventID].
func CausationID(id string) CommandOption { return func(c *command) { c.Causation = id } }

// Execute gives decide the aggregate's state, which is the zero S if it has none,
// and commits the events that it returns together with the new state. They are
// durable when it returns.
//
// An error from decide is returned as it is, and a panic as an error. Neither
// changes anything, whatever decide did to the state. Commands on one aggregate
// take turns, so decide must not wait for another on the same one. It runs again
// in the rare case that a command which had given up commits after all.
//
// An ID is 1 to 1,024 bytes of UTF-8, with no NUL.
func (s *Store[S, E]) Execute(ctx context.Context, id string, decide func(S) ([]E, error), options ...CommandOption) (Result, error) {
	return s.execute(ctx, id, AnyVersion, decide, options)
}

// Append is [Store.Execute] for events that are already decided. It fails with a
// [ConflictError] unless the aggregate is at the expected version, which may
// also be [NoVersion] or [AnyVersion].
//
// Versions rise by one with each event. A new aggregate's start above every
// version that has ended in the store, so one from an earlier life never matches.
func (s *Store[S, E]) Append(ctx context.Context, id string, expected int64, events []E, options ...CommandOption) (Result, error) {
	if expected < AnyVersion {
		return Result{}, s.wrapFor(id, fmt.Errorf("%w: %d is no version", ErrInvalid, expected))
	}
	return s.execute(ctx, id, expected, func(S) ([]E, error) { return events, nil }, options)
}

// execute gives a command its span, whose trace context goes with the events.
func (s *Store[S, E]) execute(ctx context.Context, id string, expected int64, decide func(S) ([]E, error), options []CommandOption) (Result, error) {
	ctx, span := s.log.Tracer().Start(ctx, s.span)
	result, err := s.carryOut(ctx, &ledger.Change{ID: id, Headers: telemetry.Inject(ctx, nil)}, expected, decide, options)
	if span.IsRecording() {
		span.SetAttributes(attribute.Int("weir.events", result.Appended), attribute.Bool("weir.repeated", result.Repeated))
	}
	telemetry.End(span, err)
	return result, err
}

func (s *Store[S, E]) carryOut(ctx context.Context, c *ledger.Change, expected int64, decide func(S) ([]E, error), options []CommandOption) (_ Result, err error) {
	id := c.ID
	for _, option := range options {
		if option != nil {
			option((*command)(c))
		}
	}
	if err = (*command)(c).check(); err == nil {
		err = s.turns.Take(ctx, id)
	}
	if err != nil {
		return Result{}, s.wrapFor(id, err)
	}
	defer s.turns.Give(id)
	for {
		t, err := s.writer(ctx)
		if err != nil {
			return Result{}, s.wrapFor(id, err)
		}
		a := attempt[S, E]{Store: s, term: t, change: c}
		err = a.run(ctx, expected, decide)
		switch {
		case err == nil && a.refusal != nil:
			return Result{}, a.refusal
		case err == nil:
			return a.result, nil
		case errors.Is(err, ledger.ErrStale):
		case a.mayHaveCommitted(err):
			if errors.Is(err, driver.ErrClosed) && !errors.Is(err, driver.ErrUnknown) { // as when the writer hands over
				err = fmt.Errorf("%w, and %w", err, driver.ErrUnknown)
			}
			return Result{}, s.wrapFor(id, err)
		case !t.Ended(ctx, err):
			return Result{}, s.wrapFor(id, err)
		}
	}
}

// An attempt is one try of a command, in one term.
type attempt[S, E any] struct {
	*Store[S, E]
	term   *replica.Term
	change *ledger.Change

	sent    bool // whether the change has gone to the writer
	result  Result
	refusal error
}

func (a *attempt[S, E]) mayHaveCommitted(err error) bool {
	return a.sent && (!errors.Is(err, driver.ErrFenced) || errors.Is(err, driver.ErrUnknown))
}

func (a *attempt[S, E]) run(ctx context.Context, expected int64, decide func(S) ([]E, error)) error {
	c := a.change
	// The head comes first: if it shows a command, the outcome is there too.
	head, _, err := ledger.ReadHead(ctx, a.term, c.ID)
	if err != nil {
		return err
	}
	if c.Command != "" {
		if first, ok, err := ledger.ReadOutcome(ctx, a.term, c.ID, c.Command); ok || err != nil {
			a.result = Result{first.Version, first.Appended, first.Ended, true}
			return err
		}
	}
	if c.Seen = head.Version; expected != AnyVersion && expected != head.Version {
		a.refusal = a.wrapFor(c.ID, &ConflictError{expected, head.Version})
		return a.confirm(ctx, a.term)
	}
	if a.refusal, err = a.fold.decide(head, decide, c); err != nil {
		a.refusal = a.wrapFor(c.ID, err)
		return nil
	}
	if a.result.Version = head.Version; a.refusal != nil || len(c.Events) == 0 && c.Command == "" {
		return a.confirm(ctx, a.term)
	}
	err = a.term.Writer.Do(ctx, func(tx *commit.Tx) error {
		outcome, err := a.ledger.Apply(tx, c)
		a.result, a.sent = Result{outcome.Version, outcome.Appended, outcome.Ended, false}, err == nil
		return err
	})
	if _, taken := errors.AsType[*ledger.Taken](err); taken {
		a.refusal = a.wrapFor(c.ID, err)
		return a.confirm(ctx, a.term)
	}
	return err
}

// confirm is for an answer that commits nothing. A writer that has been replaced,
// and does not know yet, would give it from stale state.
func (s *Store[S, E]) confirm(ctx context.Context, t *replica.Term) error {
	if !s.log.Driver().Traits().Shared {
		return nil
	}
	return t.Writer.Do(ctx, s.ledger.Confirm)
}

func (c *command) check() error {
	if err := checkID(c.ID); err != nil {
		return err
	}
	for _, id := range [...]string{c.Command, c.Correlation, c.Causation} {
		if len(id) > maxLabel || !utf8.ValidString(id) {
			return fmt.Errorf("%w: a command, correlation or causation ID is at most %d bytes of UTF-8, unlike %.100q", ErrInvalid, maxLabel, id)
		}
	}
	return nil
}

func checkID(id string) error { return checkText("aggregate's ID", id) }

func checkText(what, text string) error {
	if text == "" || len(text) > maxText || !utf8.ValidString(text) || strings.IndexByte(text, 0) >= 0 {
		return fmt.Errorf("%w: the %s must be 1 to %d bytes of UTF-8, with no NUL", ErrInvalid, what, maxText)
	}
	return nil
}
