package main

import (
	"time"

	"github.com/weir/weir/serde"
	"github.com/weir/weir/stream"
)

// A Sale is an order, with its customer's city.
type Sale struct {
	City  string
	Cents int64
}

// A Shop is a topology, with the tables that can be queried.
type Shop struct {
	Builder *stream.Builder
	Cities  stream.Table[string, string]
	Hourly  stream.Table[stream.Windowed[string], int64]
}

var text, cents = serde.String(), serde.JSON[int64]()

func newShop() Shop {
	b := stream.NewBuilder("shop")
	cities := b.Table("cities", text, text)

	sales := b.Stream("orders", text, cents).
		LeftJoinTable(cities, func(cents int64, city stream.Maybe[string]) Sale {
			return Sale{City: city.Or("unknown"), Cents: cents}
		})

	hourly := sales.
		GroupBy(func(_ string, s Sale) string { return s.City }).
		Window(stream.Tumbling(time.Hour).Grace(5*time.Minute).Retention(7*24*time.Hour)).
		Aggregate("hourly", func(total int64, s Sale) (int64, bool) { return total + s.Cents, true })

	hourly.Final().ToStream().
		SelectKey(func(w stream.Windowed[string], _ int64) string { return w.Key }).
		To("closed-hours", text, cents)

	return Shop{Builder: b, Cities: cities, Hourly: hourly}
}
