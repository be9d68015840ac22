package goldentest

import (
	"errors"
	"fmt"

	"github.com/weir/weir/eventsource"
)

type account struct {
	Email string
	Cents int64
}

type (
	opened struct{ Email string }
	paid   struct{ Cents int64 }
	closed struct{}
)

func evolve(a account, event any) (account, bool) {
	switch e := event.(type) {
	case opened:
		a.Email = e.Email
	case paid:
		a.Cents += e.Cents
	}
	return a, event != closed{}
}

type accounts struct {
	site
	store *eventsource.Store[account, any]
}

func (s site) openAccounts(more ...eventsource.Option) (*eventsource.Store[account, any], error) {
	events := eventsource.Types[any]{}.Add[opened]("opened").Add[paid]("paid").Add[closed]("closed")
	return eventsource.Open(s.ctx, s.log, "accounts", events, evolve, append(more,
		eventsource.Partitions(2), eventsource.KeepCommandIDs(lifetime),
		eventsource.Unique("email", func(a account) string { return a.Email }))...)
}

func (s site) accounts(more ...eventsource.Option) accounts {
	store, err := s.openAccounts(more...)
	ok(s.T, err)
	return accounts{s, store}
}

func (a accounts) send(id, command string, events ...any) (eventsource.Result, error) {
	return a.store.Append(a.ctx, id, eventsource.AnyVersion, events,
		eventsource.CommandID(command), eventsource.CorrelationID("flow"), eventsource.CausationID("cause"))
}

func (a accounts) do(id, command string, events ...any) string {
	result, err := a.send(id, command, events...)
	ok(a.T, err)
	return fmt.Sprintf("version %d, repeated %v", result.Version, result.Repeated)
}

func (a accounts) state(id string) string {
	state, version, err := a.store.Load(a.ctx, id)
	if errors.Is(err, eventsource.ErrNotFound) {
		return "none"
	}
	ok(a.T, err)
	return fmt.Sprint(state, " at ", version)
}

func (a accounts) history(id string) []string {
	return lines(a.site, a.store.History(a.ctx, id), func(e eventsource.Recorded[any]) string {
		return fmt.Sprintf("%d %#v %s %s %s %s", e.Version, e.Event, e.CommandID, e.CorrelationID, e.CausationID, e.Time.UTC().Format("2006-01-02"))
	})
}

func (a accounts) write() {
	a.do("ada", "c1", opened{"ada@example.com"}, paid{100})
	a.do("bob", "c2", opened{"bob@example.com"}, paid{5}, closed{})
	a.do("ada", "c3", paid{20})
}

func (a accounts) check() {
	a.equal("a living aggregate", a.state("ada"), "{ada@example.com 120} at 3")
	a.equal("an ended aggregate", a.state("bob"), "none")
	a.want("a living history", a.history("ada"),
		`1 goldentest.opened{Email:"ada@example.com"} c1 flow cause 2026-01-01`,
		`2 goldentest.paid{Cents:100} c1 flow cause 2026-01-01`,
		`3 goldentest.paid{Cents:20} c3 flow cause 2026-01-01`)
	a.want("an ended history", a.history("bob"),
		`1 goldentest.opened{Email:"bob@example.com"} c2 flow cause 2026-01-01`,
		`2 goldentest.paid{Cents:5} c2 flow cause 2026-01-01`,
		`3 goldentest.closed{} c2 flow cause 2026-01-01`)
}

// goOn sends commands whose results follow from what was stored.
func (a accounts) goOn() {
	a.equal("a remembered command", a.do("ada", "c1", paid{1}), "version 2, repeated true")
	a.equal("a new command", a.do("ada", "c4", paid{3}), "version 4, repeated false")
	a.equal("its state", a.state("ada"), "{ada@example.com 123} at 4")
	if _, err := a.send("eve", "c5", opened{"ada@example.com"}); !errors.As(err, new(*eventsource.UniqueError)) {
		a.Errorf("taking a claimed value gave %v", err)
	}
	a.equal("a released value, above the ended versions", a.do("eve", "c6", opened{"bob@example.com"}), "version 4, repeated false")

	ok(a.T, a.store.Close())
	refolded := a.accounts(eventsource.FoldVersion(2))
	a.equal("a refolded aggregate", refolded.state("ada"), "{ada@example.com 123} at 4")
	a.equal("a refolded end", refolded.state("bob"), "none")
}
