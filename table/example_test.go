package table_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/table"
)

type Profile struct {
	Status string
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func ExampleOpen() {
	ctx := context.Background()
	log, err := changelog.OpenMemory()
	check(err)
	defer log.Close()

	profiles, err := table.Open(ctx, log, "profiles", serde.String(), serde.MsgPack[Profile]())
	check(err)
	defer profiles.Close()

	check(profiles.Put(ctx, "user_123", Profile{Status: "Away"})) // durable when it returns
	p, ok, err := profiles.Get(ctx, "user_123")
	fmt.Println(p.Status, ok, err)

	check(profiles.Delete(ctx, "user_123")) // writes a tombstone
	_, ok, err = profiles.Get(ctx, "user_123")
	fmt.Println(ok, err)
	// Output:
	// Away true <nil>
	// false <nil>
}

func ExampleTable_Update() {
	ctx := context.Background()
	log, err := changelog.OpenMemory()
	check(err)
	defer log.Close()
	visits, err := table.Open(ctx, log, "visits", serde.String(), serde.Int64())
	check(err)

	for range 3 {
		check(visits.Update(ctx, "/home", func(n int64, _ bool) (int64, bool, error) {
			return n + 1, true, nil // false would delete the row
		}))
	}
	fmt.Println(visits.Get(ctx, "/home"))
	// Output: 3 true <nil>
}

func ExampleTable_Batch() {
	ctx := context.Background()
	log, err := changelog.OpenMemory()
	check(err)
	defer log.Close()
	stock, err := table.Open(ctx, log, "stock", serde.String(), serde.Int64(), table.Partitions(4))
	check(err)
	check(stock.Put(ctx, "depot", 10))

	err = stock.Batch(ctx, func(b *table.Batch[string, int64]) error {
		left, _, err := b.Get("depot")
		if err != nil {
			return err
		}
		return errors.Join(b.Put("depot", left-3), b.Put("shop", 3))
	})
	check(err)

	for row, err := range stock.All(ctx) {
		check(err)
		fmt.Println(row.Key, row.Value)
	}
	// Output:
	// depot 7
	// shop 3
}

func ExampleView_PrefixFields() {
	ctx := context.Background()
	log, err := changelog.OpenMemory()
	check(err)
	defer log.Close()

	type Line struct {
		Order  string
		Number int
	}
	lines, err := table.Open(ctx, log, "lines", serde.Ordered[Line](), serde.String())
	check(err)
	check(lines.Put(ctx, Line{"A1", 10}, "nails"))
	check(lines.Put(ctx, Line{"A1", 9}, "hammer"))
	check(lines.Put(ctx, Line{"A12", 1}, "saw"))

	for row, err := range lines.PrefixFields(ctx, struct{ Order string }{"A1"}) {
		check(err)
		fmt.Println(row.Key.Number, row.Value)
	}
	// Output:
	// 9 hammer
	// 10 nails
}

func ExampleView_Watch() {
	ctx := context.Background()
	log, err := changelog.OpenMemory()
	check(err)
	defer log.Close()
	profiles, err := table.Open(ctx, log, "profiles", serde.String(), serde.MsgPack[Profile](), table.TTL(time.Hour))
	check(err)
	check(profiles.Put(ctx, "user_123", Profile{Status: "Away"}))

	for change, err := range profiles.Watch(ctx) {
		check(err)
		if change.Deleted {
			fmt.Println(change.Key, "is gone")
			break
		}
		fmt.Println(change.Key, "is", change.Value.Status)
		check(profiles.Delete(ctx, change.Key))
	}
	// Output:
	// user_123 is Away
	// user_123 is gone
}

func ExampleFollow() {
	ctx := context.Background()
	log, err := changelog.OpenMemory()
	check(err)
	defer log.Close()
	profiles, err := table.Open(ctx, log, "profiles", serde.String(), serde.MsgPack[Profile]())
	check(err)

	cache, err := table.Follow(ctx, log, "profiles", serde.String(), serde.MsgPack[Profile]())
	check(err)
	defer cache.Close()

	check(profiles.Put(ctx, "user_123", Profile{Status: "Online"}))
	check(cache.CatchUp(ctx)) // it now shows every write that has returned
	fmt.Println(cache.Get(ctx, "user_123"))
	// Output: {Online} true <nil>
}
