// Hello keeps the totals of open orders in the folder "data". Run it twice: the
// second run goes on from the first.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/stream"
)

// An Event is something that happened to an order.
type Event struct {
	Cents   int64
	Shipped bool
}

func main() {
	if err := run(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	log, err := changelog.Open("data") // or kafka.Open, for a cluster
	if err != nil {
		return err
	}
	defer log.Close()

	events, err := changelog.OpenTopic(ctx, log, "order-events", serde.String(), serde.JSON[Event]())
	if err != nil {
		return err
	}
	err = errors.Join(
		events.Put(ctx, "order-1", Event{Cents: 450}),
		events.Put(ctx, "order-2", Event{Cents: 900}),
		events.Put(ctx, "order-2", Event{Shipped: true}),
	)
	if err != nil {
		return err
	}

	b := stream.NewBuilder("shop")
	open := b.Stream("order-events", serde.String(), serde.JSON[Event]()).
		GroupByKey().
		Aggregate("open-orders", func(cents int64, e Event) (int64, bool) {
			return cents + e.Cents, !e.Shipped // false deletes the row, from the disk too
		})

	app, err := b.Start(ctx, log)
	if err != nil {
		return err
	}
	if err := app.CatchUp(ctx); err != nil {
		return err
	}
	for row, err := range app.View(open).All(ctx) {
		if err != nil {
			return err
		}
		fmt.Println(row.Key, row.Value)
	}
	return app.Close()
}
