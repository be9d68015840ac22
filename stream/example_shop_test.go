package stream_test

import (
	"context"
	"fmt"
	"time"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/stream"
)

type (
	Event struct {
		Kind, Customer string
		Cents          int64
	}
	Order struct {
		Customer string
		Cents    int64
	}
	Customer struct{ Country string }
	Sale     struct {
		Country string
		Cents   int64
	}
)

// shopLog returns a log with a shop's customers, and some minutes of its orders.
func shopLog(ctx context.Context) *changelog.Log {
	log := must(changelog.OpenMemory())
	check(log.CreateTopic(ctx, "customers", changelog.TopicConfig{Partitions: 2, Policy: changelog.Compact}))
	check(log.CreateTopic(ctx, "order-events", changelog.TopicConfig{Partitions: 3}))
	at := func(second int64, topic, key, value string) changelog.Record {
		return changelog.Record{Topic: topic, Key: []byte(key), Value: []byte(value), Time: time.Unix(1_700_000_040+second, 0)}
	}
	event := func(second int64, order, kind, customer string, cents int) changelog.Record {
		return at(second, "order-events", order, fmt.Sprintf(`{"Kind":%q,"Customer":%q,"Cents":%d}`, kind, customer, cents))
	}
	check(log.Append(ctx,
		at(0, "customers", "c1", `{"Country":"NZ"}`),
		at(0, "customers", "c2", `{"Country":"NZ"}`),
		event(1, "order-456", "paid", "c1", 500),
		event(2, "order-457", "paid", "c2", 250),
		event(3, "order-456", "shipped", "c1", 0),
		event(4, "order-458", "paid", "unknown", 999),
		event(61, "order-457", "paid", "c2", 100),
		event(130, "order-459", "paid", "c2", 70),
	))
	return log
}

func Example_shop() {
	ctx := context.Background()
	log := shopLog(ctx)
	defer log.Close()

	b := stream.NewBuilder("shop")
	events := b.Stream("order-events", serde.String(), serde.JSON[Event]())
	customers := b.Table("customers", serde.String(), serde.JSON[Customer]())

	// Returning false deletes the row: a shipped order leaves the table, the changelog and the disk.
	open := events.GroupByKey().Aggregate("open-orders", func(o Order, e Event) (Order, bool) {
		return Order{e.Customer, o.Cents + e.Cents}, e.Kind != "shipped"
	})

	open.GroupBy(func(_ string, o Order) string { return o.Customer }).Count("open-per-customer")

	events.
		Filter(func(_ string, e Event) bool { return e.Kind == "paid" }).
		SelectKey(func(_ string, e Event) string { return e.Customer }).
		JoinTable(customers, func(e Event, c Customer) Sale { return Sale{c.Country, e.Cents} }).
		GroupBy(func(_ string, s Sale) string { return s.Country }).
		Window(stream.Tumbling(time.Minute).Grace(10*time.Second)).
		Aggregate("revenue", func(sum int64, s Sale) (int64, bool) { return sum + s.Cents, true }).
		Final().
		ToStream().
		Map(func(w stream.Windowed[string], sum int64) (string, int64) { return w.Key, sum }).
		To("revenue-per-minute", serde.String(), serde.Int64())

	app, err := b.Start(ctx, log) // reports every mistake in the topology, each with its file and line
	check(err)
	defer app.Close()

	err = app.CatchUp(ctx) // all input that exists now has been processed, through every stage
	check(err)
	order, ok, err := app.View(open).Get(ctx, "order-457") // a *table.View, which reads as a table does
	fmt.Println(order, ok, err)
	fmt.Println(app.View(open).Get(ctx, "order-456"))

	for r, err := range log.Read(ctx, "revenue-per-minute") {
		check(err)
		fmt.Println(string(r.Key), must(serde.Int64().Decode(r.Value)))
	}
	// Output:
	// {c2 350} true <nil>
	// { 0} false <nil>
	// NZ 750
	// NZ 100
}
