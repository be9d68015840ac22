package debezium_test

import (
	"context"
	"fmt"

	"github.com/weir/weir/cdc"
	"github.com/weir/weir/cdc/debezium"
	"github.com/weir/weir/changelog"
	"github.com/weir/weir/stream"
)

func ExampleTable() {
	type Order struct {
		Product  string
		Quantity int64
	}
	b := stream.NewBuilder("shop")
	orders := debezium.Table(b, "shop.public.orders", cdc.KeyColumn[int64]("id"), cdc.Rows[Order](), debezium.Config{})
	orders.GroupBy(func(_ int64, o Order) string { return o.Product }).
		Sum("sold", func(o Order) int64 { return o.Quantity })
}

func ExampleWriter() {
	ctx := context.Background()
	log, _ := changelog.OpenMemory()
	defer log.Close()

	w, _ := debezium.OpenWriter(ctx, log, "orders", debezium.Config{})
	defer w.Close()
	fmt.Println(w.Apply(ctx, []byte(`{"id":7}`), []byte(`{"op":"c","after":{"id":7,"product":"tea"}}`)))
	fmt.Println(w.Commit(ctx), w.Stats().Applied)
	// Output:
	// <nil>
	// <nil> 1
}
