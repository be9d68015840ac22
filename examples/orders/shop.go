package main

import (
	"fmt"
	"math/rand/v2"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/stream"
)

// An Event is something that happened to an order.
type Event struct {
	Kind    string // "placed", "item" or "shipped"
	Country string
	Cents   int64
}

// An Order is one that has not shipped yet.
type Order struct {
	Country string
	Items   int
	Cents   int64
}

// A shop is the topology, with its two views.
type shop struct {
	*stream.Builder
	open    stream.Table[string, Order]
	revenue stream.Table[string, int64]
}

func newShop(name string) shop {
	b := stream.NewBuilder(name)
	events := b.Stream(name+"-events", serde.String(), serde.MsgPack[Event]())

	// Returning false deletes the row: a shipped order leaves the table, the
	// changelog and the disk.
	open := events.GroupByKey().Aggregate("open-orders", func(o Order, e Event) (Order, bool) {
		if e.Kind == "item" {
			o.Items++
		}
		o.Country, o.Cents = e.Country, o.Cents+e.Cents
		return o, e.Kind != "shipped"
	})

	revenue := events.
		Filter(func(_ string, e Event) bool { return e.Kind == "item" }).
		Map(func(_ string, e Event) (string, int64) { return e.Country, e.Cents }).
		GroupByKey().
		Reduce("revenue", func(a, b int64) int64 { return a + b })

	return shop{b, open, revenue}
}

var countries = []string{"BR", "DE", "IN", "JP", "NG", "US"}

// customers makes up events. Each of its seats has one open order at a time.
type customers struct {
	rng    *rand.Rand
	seats  []int // the order's number, or zero
	orders int
}

func newCustomers(seats int) *customers {
	return &customers{rng: rand.New(rand.NewPCG(1, 2)), seats: make([]int, seats)}
}

func (c *customers) next() changelog.Message[string, Event] {
	seat := &c.seats[c.rng.IntN(len(c.seats))]
	e := Event{Kind: "item", Cents: 100 + c.rng.Int64N(5000)}
	order := *seat
	switch {
	case order == 0:
		c.orders++
		order, *seat, e = c.orders, c.orders, Event{Kind: "placed"}
	case c.rng.IntN(4) == 0:
		*seat, e = 0, Event{Kind: "shipped"}
	}
	e.Country = countries[order%len(countries)]
	return changelog.Message[string, Event]{Key: fmt.Sprint("order-", order), Value: e}
}
