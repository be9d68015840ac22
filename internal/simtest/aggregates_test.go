package simtest

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/weir/weir/eventsource"
	"github.com/weir/weir/serde"
)

const aggregateIDs = 5

// aggregates sends commands to a store, and sends each again until it is answered.
// An event is a token, and the state is the tokens since the aggregate began.
// The model holds each aggregate's history.
type aggregates struct {
	model      model
	partitions int
	unanswered *command
	answered   *command // the last, unless its aggregate may have been erased
	store      *eventsource.Store[string, string]
}

type command struct {
	aggregate string
	events    []string
}

func newAggregates(d dice) *aggregates {
	return &aggregates{model: newModel(), partitions: 1 + d.IntN(2)}
}

func evolve(state, event string) (string, bool) {
	return state + event + " ", !strings.HasSuffix(event, "!")
}

// fold returns the state after a history, which is empty if the aggregate has ended.
func fold(history string) string {
	return strings.TrimPrefix(history[strings.LastIndex(history, "!")+1:], " ")
}

func (w *aggregates) open(l *life) (err error) {
	w.store, err = eventsource.Open(l.ctx, l.log, "accounts", serde.String(), evolve,
		eventsource.Partitions(w.partitions), eventsource.KeepCommandIDs(100*365*24*time.Hour))
	return err
}

func (w *aggregates) step(l *life, d dice) error {
	if w.unanswered != nil {
		return w.send(l)
	}
	id := d.key(aggregateIDs)
	switch n := d.IntN(40); {
	case n < 1:
		return w.erase(l, id)
	case n < 4:
		return w.check(l)
	case n < 7:
		return l.compactSome(d, "accounts")
	case n < 11 && w.answered != nil: // as a client would that missed the answer
		w.unanswered = w.answered
		return w.send(l)
	}
	w.unanswered = &command{aggregate: id}
	for range 1 + d.IntN(3) {
		w.unanswered.events = append(w.unanswered.events, d.token())
	}
	if d.chance(0.2) {
		w.unanswered.events[len(w.unanswered.events)-1] += "!"
	}
	return w.send(l)
}

func (w *aggregates) send(l *life) error {
	c := *w.unanswered
	_, err := w.store.Execute(l.ctx, c.aggregate, func(string) ([]string, error) { return c.events, nil }, eventsource.CommandID(c.events[0]))
	if err == nil && !l.dead() {
		w.unanswered, w.answered = nil, &c
	}
	return w.model.wrote(l, fmt.Sprint("execute ", c), err, func(s state) {
		if !strings.Contains(s[c.aggregate], c.events[0]) {
			s[c.aggregate] += strings.Join(c.events, " ") + " "
		}
	})
}

func (w *aggregates) erase(l *life, id string) error {
	w.answered = nil
	// A command's ID, which is its first event, outlives an erasure.
	var tokens []string
	for r, err := range w.store.History(l.ctx, id) {
		if err != nil {
			return err
		}
		if !strings.HasPrefix(r.Event, r.CommandID) {
			tokens = append(tokens, r.Event)
		}
	}
	err := w.model.erased(l, "erase aggregate "+id, w.store.Erase(l.ctx, id), func(s state) { delete(s, id) })
	if err == nil {
		l.gone(tokens)
	}
	return err
}

func (w *aggregates) check(l *life) error {
	got := state{}
	for n := range aggregateIDs {
		id, last := fmt.Sprint("k", n), int64(0)
		for r, err := range w.store.History(l.ctx, id) {
			if err != nil {
				return err
			}
			if r.Version <= last || fold(got[id]) != "" && r.Version != last+1 {
				l.failf("P1: aggregate %s has version %d after %d", id, r.Version, last)
			}
			got[id], last = got[id]+r.Event+" ", r.Version
		}
		state, version, err := w.store.Load(l.ctx, id)
		if err != nil && !errors.Is(err, eventsource.ErrNotFound) {
			return err
		}
		if state != fold(got[id]) || err == nil && version != last {
			l.failf("P1: aggregate %s is %q at version %d, and its events up to %d are %q", id, state, version, last, got[id])
		}
	}
	w.model.saw(l, "the aggregates", got)
	return nil
}

func (w *aggregates) settle(l *life) error {
	if w.unanswered != nil {
		if err := w.send(l); err != nil {
			return err
		}
	}
	if err := l.eachCompacted("accounts", l.compact); err != nil {
		return err
	}
	return w.check(l)
}

func (w *aggregates) close() (err error) {
	if w.store != nil {
		err, w.store = w.store.Close(), nil
	}
	return err
}
