package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/mail"
	"regexp"
	"strings"
	"time"

	"github.com/weir/weir/eventsource"
)

const (
	maxBody        = 16 << 10
	requestTimeout = 30 * time.Second
)

func (b *bank) handler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("PUT /accounts/{id}", endpoint(b.open))
	mux.Handle("GET /accounts/{id}", endpoint(b.show))
	mux.Handle("DELETE /accounts/{id}", endpoint(b.close))
	mux.Handle("GET /accounts/{id}/history", endpoint(b.history))
	mux.Handle("PUT /accounts/{id}/deposits/{key}", endpoint(b.deposit))
	mux.Handle("PUT /accounts/{id}/transfers/{key}", endpoint(b.transfer))
	mux.Handle("GET /accounts/{id}/transfers/{key}", endpoint(b.showTransfer))
	mux.Handle("POST /saga", endpoint(b.forwarded))
	return mux
}

func (b *bank) open(r *http.Request) (any, error) {
	in, err := body[struct{ Email string }](r)
	if err != nil {
		return nil, err
	}
	address, err := mail.ParseAddress(in.Email)
	if err != nil {
		return nil, badRequest{fmt.Errorf("email: %w", err)}
	}
	return b.accounts.Append(r.Context(), r.PathValue("id"), eventsource.NoVersion, []Event{Opened{strings.ToLower(address.Address)}})
}

func (b *bank) show(r *http.Request) (any, error) {
	if err := b.accounts.CatchUp(r.Context()); err != nil {
		return nil, err
	}
	account, _, err := b.accounts.Load(r.Context(), r.PathValue("id"))
	return account, err
}

func (b *bank) close(r *http.Request) (any, error) {
	return b.accounts.Execute(r.Context(), r.PathValue("id"), closeAccount)
}

func (b *bank) history(r *http.Request) (any, error) {
	if err := b.accounts.CatchUp(r.Context()); err != nil {
		return nil, err
	}
	events := []wireEvent{}
	for e, err := range b.accounts.History(r.Context(), r.PathValue("id")) {
		if err != nil {
			return nil, err
		}
		wire, err := toWire(e)
		if err != nil {
			return nil, err
		}
		events = append(events, wire)
	}
	return events, nil
}

func (b *bank) deposit(r *http.Request) (any, error) {
	in, err := body[struct{ Cents int64 }](r)
	if err == nil {
		err = checkAmount(in.Cents)
	}
	if err != nil {
		return nil, err
	}
	return b.accounts.Execute(r.Context(), r.PathValue("id"), deposit(in.Cents), eventsource.CommandID("deposit/"+r.PathValue("key")))
}

func (b *bank) transfer(r *http.Request) (any, error) {
	leg, err := body[Leg](r)
	if err == nil {
		err = errors.Join(checkName("to", leg.To), checkAmount(leg.Cents))
	}
	if err != nil {
		return nil, err
	}
	leg.From = r.PathValue("id")
	return b.accounts.Execute(r.Context(), leg.From, send(leg),
		eventsource.CommandID("transfer/"+r.PathValue("key")), eventsource.CorrelationID(transferID(r)))
}

func transferID(r *http.Request) string { return r.PathValue("id") + "/" + r.PathValue("key") }

// showTransfer waits for the projection, so a caller sees the transfer that it has just made.
func (b *bank) showTransfer(r *http.Request) (any, error) {
	ctx := r.Context()
	if err := errors.Join(b.projector.CatchUp(ctx), b.transfers.CatchUp(ctx)); err != nil {
		return nil, err
	}
	transfer, ok, err := b.transfers.Get(ctx, transferID(r))
	if err == nil && !ok {
		err = eventsource.ErrNotFound
	}
	return transfer, err
}

type badRequest struct{ error }

func body[T any](r *http.Request) (v T, err error) {
	if err := json.NewDecoder(r.Body).Decode(&v); err != nil {
		return v, badRequest{fmt.Errorf("the body, which is JSON of at most %d bytes: %w", maxBody, err)}
	}
	return v, nil
}

var namePattern = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)

func checkName(what, name string) error {
	if !namePattern.MatchString(name) {
		return badRequest{fmt.Errorf("%s must be 1 to 64 letters, digits, hyphens and underscores", what)}
	}
	return nil
}

func checkAmount(cents int64) error {
	if cents < 1 || cents > maxCents {
		return badRequest{fmt.Errorf("cents must be from 1 to %d", int64(maxCents))}
	}
	return nil
}

// An endpoint returns what to answer as JSON, or nil for nothing.
type endpoint func(*http.Request) (any, error)

func (e endpoint) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), requestTimeout)
	defer cancel()
	r = r.WithContext(ctx)
	r.Body = http.MaxBytesReader(w, r.Body, maxBody)
	var answer any
	var err error
	for _, part := range []string{"id", "key"} {
		if value := r.PathValue(part); value != "" && err == nil {
			err = checkName(part, value)
		}
	}
	if err == nil {
		answer, err = e(r)
	}
	other, elsewhere := errors.AsType[*eventsource.NotWriterError](err)
	switch {
	case elsewhere:
		http.Redirect(w, r, "http://"+other.Address+r.URL.EscapedPath(), http.StatusTemporaryRedirect)
	case err != nil:
		http.Error(w, err.Error(), statusOf(err))
	case answer == nil:
		w.WriteHeader(http.StatusNoContent)
	default:
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(answer) // the client may have gone
	}
}

func statusOf(err error) int {
	switch {
	case errors.As(err, new(badRequest)), errors.Is(err, eventsource.ErrInvalid):
		return http.StatusBadRequest
	case errors.Is(err, eventsource.ErrNotFound):
		return http.StatusNotFound
	case errors.Is(err, errFunds), errors.Is(err, errFull), errors.Is(err, errNotEmpty),
		errors.As(err, new(*eventsource.ConflictError)), errors.As(err, new(*eventsource.UniqueError)):
		return http.StatusConflict
	}
	return http.StatusServiceUnavailable // the same request is safe to send again
}
