package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/weir/weir/eventsource"
	"github.com/weir/weir/stream"
)

type recorded = eventsource.Recorded[Event]

// next returns the step of a transfer that follows an event, if one does.
func next(event Event) (account string, step command) {
	switch e := event.(type) {
	case Sent:
		return e.To, receive(Leg(e))
	case Received:
		return e.From, record(Settled(e))
	case Bounced:
		return e.From, record(Refunded(e))
	}
	return "", nil
}

// saga carries each transfer through its steps.
func (b *bank) saga() *stream.Builder {
	app := stream.NewBuilder(b.name + "-saga")
	b.accounts.Events(app).
		Filter(func(_ string, e recorded) bool { _, step := next(e.Event); return step != nil }).
		ForEach("steps", func(ctx context.Context, _ string, e recorded) error {
			err := b.advance(ctx, e)
			if other, ok := errors.AsType[*eventsource.NotWriterError](err); ok {
				err = forward(ctx, other.Address, e)
			}
			if err != nil { // money is in flight, so never give up
				return fmt.Errorf("%w: %w", stream.ErrUnavailable, err)
			}
			return nil
		}, stream.Timeout(3*time.Second), stream.Retries(3, 100*time.Millisecond))
	return app
}

// advance takes the step that follows an event. It may be called twice, and the
// command ID makes the step happen once.
func (b *bank) advance(ctx context.Context, e recorded) error {
	account, step := next(e.Event)
	if step == nil {
		return badRequest{errors.New("no step follows this event")}
	}
	_, err := b.accounts.Execute(ctx, account, step,
		eventsource.CommandID("saga/"+e.EventID()),
		eventsource.CausationID(e.EventID()),
		eventsource.CorrelationID(e.CorrelationID))
	return err
}

// A wireEvent is a recorded event as the service sends it.
type wireEvent struct {
	Account  string          `json:"account"`
	Version  int64           `json:"version"`
	Time     time.Time       `json:"time"`
	Transfer string          `json:"transfer,omitempty"`
	Event    json.RawMessage `json:"event"`
}

func toWire(e recorded) (wireEvent, error) {
	event, err := eventTypes.Append(nil, e.Event)
	return wireEvent{e.ID, e.Version, e.Time, e.CorrelationID, event}, err
}

// forward has the writer take a step, since the saga's tasks run on every replica.
func forward(ctx context.Context, writer string, e recorded) error {
	wire, err := toWire(e)
	if err != nil {
		return err
	}
	body, err := json.Marshal(wire)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+writer+"/saga", bytes.NewReader(body))
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusNoContent {
		return fmt.Errorf("the writer at %s answered %s", writer, response.Status)
	}
	return nil
}

func (b *bank) forwarded(r *http.Request) (any, error) {
	wire, err := body[wireEvent](r)
	if err != nil {
		return nil, err
	}
	event, err := eventTypes.Decode(wire.Event)
	if err != nil {
		return nil, badRequest{err}
	}
	return nil, b.advance(r.Context(), recorded{ID: wire.Account, Version: wire.Version, CorrelationID: wire.Transfer, Event: event})
}
