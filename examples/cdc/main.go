// Command cdc keeps the revenue of each country, from a PostgreSQL database's
// orders joined to its customers, and prints each change to it.
//
//	export WEIR_POSTGRES_DSN=$(scripts/postgres start)
//	psql "$WEIR_POSTGRES_DSN" -f examples/cdc/schema.sql
//	go run ./examples/cdc
//
// Then change an order, move a customer or delete one, in psql.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"

	"github.com/weir/weir/cdc"
	"github.com/weir/weir/cdc/postgres"
	"github.com/weir/weir/changelog"
	"github.com/weir/weir/stream"
)

// A Customer is a row of customers. Columns with no field are left out.
type Customer struct {
	Country string
}

// An Order is a row of orders.
type Order struct {
	CustomerID int64
	Total      cdc.Decimal
}

// A Sale is an order with its customer's country.
type Sale struct {
	Country string
	Cents   int64
}

var tables = []string{"public.customers", "public.orders"}

// revenueByCountry is SELECT country, sum(total) FROM orders JOIN customers ... GROUP BY country.
func revenueByCountry(b *stream.Builder) stream.Table[string, int64] {
	customers := b.Table("public.customers", cdc.KeyColumn[int64]("id"), cdc.Rows[Customer]())
	orders := b.Table("public.orders", cdc.KeyColumn[int64]("id"), cdc.Rows[Order]())

	return orders.
		JoinForeign("sales", customers,
			func(_ int64, o Order) (int64, bool) { return o.CustomerID, true },
			func(o Order, c Customer) Sale {
				cents, _ := o.Total.Units(2) // the column is a finite numeric(12, 2)
				return Sale{c.Country, cents}
			}).
		GroupBy(func(_ int64, s Sale) string { return s.Country }).
		Sum("revenue", func(s Sale) int64 { return s.Cents })
}

func main() {
	dir := flag.String("dir", "data", "the log's folder")
	dsn := flag.String("dsn", os.Getenv("WEIR_POSTGRES_DSN"), "the database's connection string")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	if err := run(ctx, *dir, postgres.Config{DSN: *dsn, Tables: tables}); err != nil && ctx.Err() == nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(ctx context.Context, dir string, config postgres.Config) (err error) {
	log, err := changelog.Open(dir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, log.Close()) }() // which closes the copier and the app

	copier, err := postgres.Start(ctx, log, config)
	if err != nil {
		return err
	}
	b := stream.NewBuilder("shop")
	revenue := revenueByCountry(b)
	app, err := b.Start(ctx, log)
	if err != nil {
		return err
	}
	// All that the database has committed passes through the copies, the join and the sum.
	if err := copier.CatchUp(ctx, app); err != nil {
		return err
	}

	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	go func() { stop(copier.Wait(ctx)) }()
	for change, err := range app.View(revenue).Watch(ctx) {
		if err != nil {
			return err
		}
		fmt.Printf("%s\t%d.%02d\n", change.Key, change.Value/100, change.Value%100)
	}
	return nil
}
