package postgres_test

import (
	"context"
	"fmt"
	"os"

	"github.com/weir/weir/cdc"
	"github.com/weir/weir/cdc/postgres"
	"github.com/weir/weir/changelog"
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// This example needs a database: examples/cdc has one.
func Example() {
	ctx, dsn := context.Background(), os.Getenv("WEIR_POSTGRES_DSN")
	log, err := changelog.Open("data")
	check(err)
	defer log.Close()

	type Customer struct{ Name, Country string }
	config := postgres.Config{DSN: dsn, Tables: []string{"public.customers"}}
	copier, err := postgres.Start(ctx, log, config)
	check(err)
	customers, err := copier.View(ctx, "public.customers", cdc.KeyColumn[int64]("id"), cdc.Rows[Customer]())
	check(err)
	check(copier.CatchUp(ctx))
	fmt.Println(customers.Get(ctx, 7))

	fmt.Println(postgres.Verify(ctx, log, config, nil))
	check(copier.Close())
	fmt.Println(postgres.Remove(ctx, log, config))
}

func ExampleTopic() {
	fmt.Println(postgres.Topic("Orders"))
	fmt.Println(postgres.Topic(`sales."Order Items"`))
	// Output:
	// public.orders <nil>
	// sales.Order_20Items <nil>
}
