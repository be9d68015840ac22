package debezium_test

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"strings"
	"testing"

	"github.com/weir/weir/cdc"
	"github.com/weir/weir/cdc/debezium"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/stream"
	"github.com/weir/weir/stream/streamtest"
)

// The events are a fixture of Arroyo's, and the figures are its own results for
// them. The file lies beside the checkout, with the acceptance checks.
func TestAggregatesEqualArroyos(t *testing.T) {
	data, err := os.ReadFile("../../../shared/data/debezium/arroyo-pg-orders.jsonl")
	if errors.Is(err, fs.ErrNotExist) {
		t.Skip(err)
	}
	check(t, err)

	type Order struct {
		CustomerName, ProductName string
		Quantity                  int64
	}
	type Buyer struct{ Product, Customer string }
	b := stream.NewBuilder("app")
	orders := debezium.Table(b, "events", cdc.KeyColumn[int64]("id"), cdc.Rows[Order](), debezium.Config{Key: []string{"id"}})
	products := orders.GroupBy(func(_ int64, o Order) string { return o.ProductName })
	counts, sums := products.Count("counts"), products.Sum("sums", func(o Order) int64 { return o.Quantity + 5 })
	customers := orders.GroupBy(func(_ int64, o Order) Buyer { return Buyer{o.ProductName, o.CustomerName} }).Count("buyers").
		GroupBy(func(b Buyer, _ int64) string { return b.Product }).Count("customers")
	d := streamtest.New(t, b)
	var events []message
	for line := range strings.Lines(string(data)) {
		events = append(events, message{Value: line})
	}
	d.Input("events", serde.Nullable(serde.String()), serde.String()).Send(events...)

	got := map[string][3]int64{}
	for product, count := range d.Map(counts) {
		got[product] = [3]int64{count, d.Map(customers)[product], d.Map(sums)[product] + 10}
	}
	want := map[string][3]int64{
		"Headphones": {90, 90, 722}, "Keyboard": {92, 92, 751}, "Laptop": {104, 103, 838},
		"Monitor": {87, 87, 694}, "Mouse": {101, 100, 799}, "Smartphone": {85, 85, 699},
	}
	if !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
