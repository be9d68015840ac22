package goldentest

import (
	"context"
	"fmt"
	"time"

	"github.com/weir/weir/serde"
	"github.com/weir/weir/stream"
	"github.com/weir/weir/table"
)

type order struct {
	Customer string
	Price    float64
}

type windowCounts = stream.Table[stream.Windowed[string], int64]

// A topology has a step of each kind that keeps state. What its streams emit
// goes to the topic "results", as text, under the name of the step.
type topology struct {
	*stream.Builder
	tumbling, hopping, sliding, sessions windowCounts

	orders                                  stream.Table[string, order]
	customers, deliveries, summaries, carts stream.Table[string, string]
	spent, cheapest                         stream.Table[string, float64]
	byCity                                  table.Index[string, string, string]
	lastWords                               *stream.State[string, string]

	call func(context.Context, string, string) (string, error)
}

func newTopology() *topology {
	t := &topology{Builder: stream.NewBuilder("shop")}
	t.addWindows()
	t.addStreamJoins()
	t.addTables()
	t.addProcesses()
	t.call = func(_ context.Context, _, number string) (string, error) { return "dialled " + number, nil }
	report("calls", t.Stream("numbers", text, text).Call("dial",
		func(ctx context.Context, key, number string) (string, error) { return t.call(ctx, key, number) }))
	return t
}

func report[K, V any](step string, s stream.Stream[K, V]) {
	s.Map(func(key K, value V) (string, string) { return step, showKey(key) + "=" + fmt.Sprint(value) }).To("results", text, text)
}

func showKey(key any) string {
	if w, ok := key.(stream.Windowed[string]); ok {
		return fmt.Sprintf("%s[%v,%v]", w.Key, w.Start.Sub(epoch).Seconds(), w.End.Sub(epoch).Seconds())
	}
	return fmt.Sprint(key)
}

func (t *topology) addWindows() {
	clicks := t.Stream("clicks", text, text).GroupByKey()
	t.tumbling = clicks.Window(stream.Tumbling(time.Minute).Grace(10 * time.Second).Retention(time.Hour)).Count("tumbling")
	t.hopping = clicks.Window(stream.Hopping(2*time.Minute, time.Minute)).Count("hopping")
	t.sliding = clicks.Window(stream.Sliding(30 * time.Second)).Count("sliding")
	t.sessions = clicks.Sessions(stream.Session(30 * time.Second)).Count("sessions")
	report("tumbling", t.tumbling.Final().ToStream())
	report("hopping", t.hopping.Final().ToStream())
	report("sliding", t.sliding.Final().ToStream())
	report("sessions", t.sessions.Final().ToStream())
}

func (t *topology) addStreamJoins() {
	asks, answers := t.Stream("asks", text, text), t.Stream("answers", text, text)
	report("talks", asks.OuterJoin("talks", answers, stream.Within(time.Minute),
		func(ask, answer stream.Maybe[string]) string { return ask.Or("none") + "+" + answer.Or("none") }))

	prices := t.Table("prices", text, text, stream.Versioned(time.Hour))
	report("priced", t.Stream("sales", text, text).JoinTable(prices,
		func(sale, price string) string { return sale + " at " + price }, stream.JoinGrace(time.Minute)))
}

func (t *topology) addTables() {
	t.orders, t.customers = t.Table("orders", text, serde.JSON[order]()), t.Table("customers", text, text)
	t.byCity = t.customers.Index("by-city", func(_, city string) (string, bool) { return city, true })
	t.deliveries = t.orders.JoinForeign("deliveries", t.customers,
		func(_ string, o order) (string, bool) { return o.Customer, true },
		func(o order, city string) string { return o.Customer + " in " + city })

	byCustomer := t.orders.GroupBy(func(_ string, o order) string { return o.Customer })
	price := func(o order) float64 { return o.Price }
	t.spent, t.cheapest = byCustomer.Sum("spent", price), byCustomer.Min("cheapest", price)
	t.summaries = t.spent.Join("summaries", t.cheapest, func(sum, least float64) string { return fmt.Sprint(sum, " from ", least) })

	t.carts = t.Table("carts", text, text, stream.TTL(lifetime))
	report("carts", t.carts.Changes().MapValues(func(_ string, c stream.Change[string]) bool { return !c.Deleted }))
}

func (t *topology) addProcesses() {
	words := t.Stream("words", text, text).Deduplicate("unique", time.Minute, func(_, word string) string { return word })
	report("letters", words.Rolling("letters", time.Minute,
		func(n int, word string) int { return n + len(word) },
		func(n int, word string) int { return n - len(word) }))

	t.lastWords = stream.NewState[string, string]("last-words")
	report("timers", words.Process("timers",
		func(c *stream.Context[string, string], speaker, word string) error {
			c.Put(t.lastWords, speaker, word)
			c.SetTimer("quiet", c.Time().Add(time.Minute))
			c.SetClockTimer("forgotten", c.Now().Add(lifetime))
			return nil
		},
		func(c *stream.Context[string, string], speaker, timer string) error {
			word, _ := c.Get(t.lastWords, speaker)
			c.Emit(speaker, timer+" after "+word)
			return nil
		},
		stream.Uses(t.lastWords)))
}
