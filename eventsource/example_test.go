package eventsource_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/eventsource"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/stream"
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

type Order struct {
	Customer string
	Cents    int64
}

type Event struct {
	Kind     string
	Customer string
	Cents    int64
}

// evolve folds one event into the state. Returning false ends the aggregate.
func evolve(o Order, e Event) (Order, bool) {
	if e.Kind == "placed" {
		o.Customer = e.Customer
	}
	o.Cents += e.Cents
	return o, e.Kind != "shipped"
}

func Example() {
	ctx, requestID := context.Background(), "request-1"
	log, err := changelog.OpenMemory()
	check(err)
	defer log.Close()

	orders, err := eventsource.Open(ctx, log, "orders", serde.JSON[Event](), evolve)
	check(err)
	defer orders.Close()

	place := func(o Order) ([]Event, error) {
		if o.Customer != "" {
			return nil, errors.New("the order exists")
		}
		return []Event{{Kind: "placed", Customer: "ann", Cents: 1200}}, nil
	}
	result, err := orders.Execute(ctx, "order-457", place, eventsource.CommandID(requestID))
	check(err)

	order, version, err := orders.Load(ctx, "order-457")
	check(err)
	fmt.Println(order, version, result.Appended)

	_, err = orders.Append(ctx, "order-457", version, []Event{{Kind: "shipped"}})
	if conflict, ok := errors.AsType[*eventsource.ConflictError](err); ok {
		fmt.Println("it has moved on to version", conflict.Actual)
	}

	_, _, err = orders.Load(ctx, "order-457")
	fmt.Println(errors.Is(err, eventsource.ErrNotFound))
	for e, err := range orders.History(ctx, "order-457") {
		check(err)
		fmt.Println(e.Version, e.Event.Kind)
	}
	// Output:
	// {ann 1200} 1 1
	// true
	// 1 placed
	// 2 shipped
}

func ExampleStore_Events() {
	ctx := context.Background()
	log, err := changelog.OpenMemory()
	check(err)
	defer log.Close()

	orders, err := eventsource.Open(ctx, log, "orders", serde.JSON[Event](), evolve,
		eventsource.DropHistory(30*24*time.Hour, "reports"))
	check(err)

	b := stream.NewBuilder("reports")
	kinds := orders.Events(b).
		GroupBy(func(_ string, e eventsource.Recorded[Event]) string { return e.Event.Kind }).
		Count("kinds")
	open := orders.States(b).
		GroupBy(func(_ string, o Order) string { return o.Customer }).
		Count("open-per-customer")
	app, err := b.Start(ctx, log)
	check(err)

	_, err = orders.Append(ctx, "order-1", eventsource.NoVersion, []Event{{Kind: "placed", Customer: "ann"}})
	check(err)
	check(app.CatchUp(ctx)) // the views now show that order
	placed, _, err := app.View(kinds).Get(ctx, "placed")
	check(err)
	anns, _, err := app.View(open).Get(ctx, "ann")
	check(err)
	fmt.Println(placed, anns)
	// Output: 1 1
}

func ExampleStore_Subscribe() {
	ctx := context.Background()
	log, err := changelog.OpenMemory()
	check(err)
	defer log.Close()
	orders, err := eventsource.Open(ctx, log, "orders", serde.JSON[Event](), evolve)
	check(err)
	_, err = orders.Append(ctx, "order-1", eventsource.NoVersion, []Event{{Kind: "placed"}, {Kind: "shipped"}})
	check(err)

	for e, err := range orders.Subscribe(ctx, "mailer") {
		check(err)
		fmt.Println(e.ID, "was", e.Event.Kind)
		if e.Ended {
			break
		}
	}
	// Output:
	// order-1 was placed
	// order-1 was shipped
}

type (
	Payment interface{ payment() }
	Paid    struct{ Cents int64 }
	Voided  struct{ Reason string }
)

func (Paid) payment()   {}
func (Voided) payment() {}

func ExampleTypes() {
	payments := eventsource.Types[Payment]{}.
		Add[Paid]("paid.v2").
		Add[Voided]("voided").
		Upcast("paid", func(old struct{ Dollars int64 }) (Payment, error) {
			return Paid{Cents: 100 * old.Dollars}, nil
		})

	event, err := payments.Decode([]byte(`{"type":"paid","data":{"Dollars":3}}`))
	check(err)
	data, err := payments.Append(nil, event)
	check(err)
	fmt.Println(string(data))
	// Output: {"type":"paid.v2","data":{"Cents":300}}
}
