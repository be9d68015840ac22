package cdc_test

import (
	"fmt"
	"time"

	"github.com/weir/weir/cdc"
)

func ExampleRows() {
	type Order struct {
		CustomerID int64
		Total      cdc.Decimal
		Placed     time.Time `json:"created_at"`
		Note       *string
	}
	order, err := cdc.Rows[Order]().Decode([]byte(`{"id":7,"customer_id":9007199254740993,"total":19.90,"created_at":"2024-01-02T03:04:05","note":null}`))
	cents, exact := order.Total.Units(2)
	fmt.Println(order, cents, exact, err)
	// Output: {9007199254740993 19.90 2024-01-02 03:04:05 +0000 UTC <nil>} 1990 true <nil>
}

func ExampleKeyOf() {
	fmt.Println(cdc.KeyOf("order_id", 7).And("line", "a"))
	// Output: {"order_id":7,"line":"a"}
}

func ExampleKeys() {
	key, err := cdc.Keys("order_id", "line").Append(nil, cdc.KeyOf("line", "a").And("order_id", 7))
	fmt.Println(string(key), err)
	// Output: {"order_id":7,"line":"a"} <nil>
}

func ExampleKeyColumn() {
	fmt.Println(cdc.KeyColumn[int64]("id").Decode([]byte(`{"id":7}`)))
	// Output: 7 <nil>
}
