package main

import (
	"errors"

	"github.com/weir/weir/eventsource"
)

// An Account is the aggregate.
type Account struct {
	Email   string `json:"email"` // empty unless it is open
	Cents   int64  `json:"cents"`
	Pending int    `json:"pending"` // transfers that it has sent, and that may yet come back
}

// An Event is something that happened to an account.
type Event interface{ apply(*Account) }

// The events. A transfer is Sent, then Received or Bounced by the other account,
// and then Settled or Refunded.
type (
	Opened    struct{ Email string }
	Deposited struct{ Cents int64 }
	Sent      Leg
	Received  Leg
	Bounced   Leg
	Settled   Leg
	Refunded  Leg
	Closed    struct{}
)

// A Leg is what each event of a transfer says.
type Leg struct {
	From, To string
	Cents    int64
}

var eventTypes = eventsource.Types[Event]{}.
	Add[Opened]("opened").
	Add[Deposited]("deposited").
	Add[Sent]("sent").
	Add[Received]("received").
	Add[Bounced]("bounced").
	Add[Settled]("settled").
	Add[Refunded]("refunded").
	Add[Closed]("closed")

func (e Opened) apply(a *Account)    { a.Email = e.Email }
func (e Deposited) apply(a *Account) { a.Cents += e.Cents }
func (e Sent) apply(a *Account)      { a.Cents, a.Pending = a.Cents-e.Cents, a.Pending+1 }
func (e Received) apply(a *Account)  { a.Cents += e.Cents }
func (Bounced) apply(*Account)       {}
func (Settled) apply(a *Account)     { a.Pending-- }
func (e Refunded) apply(a *Account)  { a.Cents, a.Pending = a.Cents+e.Cents, a.Pending-1 }
func (Closed) apply(a *Account)      { *a = Account{} }

func evolve(a Account, e Event) (Account, bool) {
	e.apply(&a)
	return a, a.open()
}

func (a Account) open() bool { return a.Email != "" }

// maxCents bounds an amount, and the balance that takes more, far below overflow.
const maxCents = 1e12

var (
	errFunds    = errors.New("the account has too little money")
	errFull     = errors.New("the account can take no more money")
	errNotEmpty = errors.New("the account still has money, or transfers under way")
)

// A command decides what happens to an account.
type command = func(Account) ([]Event, error)

// onOpen makes the command that gives one event, on an open account that passes a check.
func onOpen(e Event, refusal error, allowed func(Account) bool) command {
	return func(a Account) ([]Event, error) {
		switch {
		case !a.open():
			return nil, eventsource.ErrNotFound
		case !allowed(a):
			return nil, refusal
		}
		return []Event{e}, nil
	}
}

func deposit(cents int64) command {
	return onOpen(Deposited{cents}, errFull, func(a Account) bool { return a.Cents <= maxCents })
}

func send(leg Leg) command {
	return onOpen(Sent(leg), errFunds, func(a Account) bool { return a.Cents >= leg.Cents })
}

var closeAccount = onOpen(Closed{}, errNotEmpty, func(a Account) bool { return a.Cents == 0 && a.Pending == 0 })

// receive never refuses. A refusal would not be remembered, and a repeat of the
// command could then take money that had been refunded.
func receive(leg Leg) command {
	return func(a Account) ([]Event, error) {
		if !a.open() || a.Cents > maxCents {
			return []Event{Bounced(leg)}, nil
		}
		return []Event{Received(leg)}, nil
	}
}

func record(e Event) command {
	return func(Account) ([]Event, error) { return []Event{e}, nil }
}
