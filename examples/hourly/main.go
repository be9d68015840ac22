// Hourly counts the rows of a file of yours, by key and hour:
//
//	weir --dir data produce events visits.csv --key-field page --time-field at
//	go run ./examples/hourly
package main

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/stream"
)

func main() {
	b := stream.NewBuilder("hourly")
	hours := stream.Tumbling(time.Hour).Grace(100 * 365 * 24 * time.Hour) // a file may be in any order
	counts := b.Stream("events", serde.String(), serde.Bytes()).GroupByKey().Window(hours).Count("counts")

	ctx := context.Background()
	data, err := changelog.Open("data")
	check(err)
	app, err := b.Start(ctx, data)
	check(err)
	check(app.CatchUp(ctx))
	for row, err := range app.View(counts).All(ctx) {
		check(err)
		fmt.Println(row.Key.Start.Format("2006-01-02 15:04"), row.Key.Key, row.Value)
	}
	check(data.Close())
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
