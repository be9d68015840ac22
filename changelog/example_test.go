package changelog_test

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"time"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/serde"
)

func must(err error) {
	if err != nil {
		panic(err)
	}
}

func ExampleOpen() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "weir")
	must(err)
	defer os.RemoveAll(dir)

	log, err := changelog.Open(dir)
	must(err)
	defer log.Close()

	must(log.CreateTopic(ctx, "profiles", changelog.TopicConfig{Policy: changelog.Compact}))
	must(log.Append(ctx,
		changelog.Record{Topic: "profiles", Key: []byte("ada"), Value: []byte("away")},
		changelog.Record{Topic: "profiles", Key: []byte("bob"), Tombstone: true},
	))
	for r, err := range log.Read(ctx, "profiles") {
		must(err)
		fmt.Printf("%d %s %q %v\n", r.Offset, r.Key, r.Value, r.Tombstone)
	}
	// Output:
	// 0 ada "away" false
	// 1 bob "" true
}

func ExampleReadOnly() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "weir")
	must(err)
	defer os.RemoveAll(dir)
	writer, err := changelog.Open(dir)
	must(err)
	defer writer.Close()

	reader, err := changelog.Open(dir, changelog.ReadOnly())
	must(err)
	defer reader.Close()

	must(writer.CreateTopic(ctx, "events", changelog.TopicConfig{}))
	fmt.Println(reader.Topics(ctx))
	fmt.Println(reader.DeleteTopic(ctx, "events"))
	// Output:
	// [events] <nil>
	// the log is open read-only
}

func ExampleOpenMemory() {
	log, err := changelog.OpenMemory(changelog.MemoryBudget(32 << 20))
	must(err)
	defer log.Close()

	fmt.Println(log.Topics(context.Background()))
	// Output: [] <nil>
}

func ExampleLog_AlterTopic() {
	ctx := context.Background()
	log, err := changelog.OpenMemory()
	must(err)
	defer log.Close()

	must(log.CreateTopic(ctx, "clicks", changelog.TopicConfig{Partitions: 4, Retention: 24 * time.Hour}))
	must(log.AlterTopic(ctx, "clicks", changelog.TopicConfig{Settings: map[string]string{"segment.bytes": "64MiB"}}))

	topic, err := log.Topic(ctx, "clicks")
	must(err)
	fmt.Println(topic.Partitions, topic.SegmentBytes, topic.Settings["retention.ms"])
	// Output: 4 67108864 86400000
}

func ExampleLog_Commit() {
	ctx := context.Background()
	log, err := changelog.OpenMemory()
	must(err)
	defer log.Close()
	must(log.CreateTopic(ctx, "words", changelog.TopicConfig{}))
	must(log.CreateTopic(ctx, "shouts", changelog.TopicConfig{}))

	// Each run handles only what is new, wherever the last one stopped.
	for _, word := range []string{"one", "two"} {
		must(log.Append(ctx, changelog.Record{Topic: "words", Value: []byte(word)}))

		for in, err := range log.Read(ctx, "words", changelog.FromCursor("shouter")) {
			must(err)
			out := changelog.Record{Topic: "shouts", Value: bytes.ToUpper(in.Value)}
			must(log.Commit(ctx, []changelog.Record{out}, in.Cursor("shouter")))
		}
	}
	for r, err := range log.Read(ctx, "shouts") {
		must(err)
		fmt.Printf("%s\n", r.Value)
	}
	cursors, err := log.Cursors(ctx, "shouter")
	must(err)
	fmt.Println(cursors[0].Topic, cursors[0].Offset)
	// Output:
	// ONE
	// TWO
	// words 2
}

func ExampleFollow() {
	ctx := context.Background()
	log, err := changelog.OpenMemory()
	must(err)
	defer log.Close()
	must(log.CreateTopic(ctx, "alarms", changelog.TopicConfig{}))

	appended := make(chan error)
	go func() { appended <- log.Append(ctx, changelog.Record{Topic: "alarms", Value: []byte("smoke")}) }()

	for r, err := range log.Read(ctx, "alarms", changelog.Follow()) {
		must(err)
		fmt.Printf("%s\n", r.Value)
		break
	}
	must(<-appended)
	// Output: smoke
}

func ExampleOpenTopic() {
	type Order struct{ Cents int }
	ctx := context.Background()
	log, err := changelog.OpenMemory()
	must(err)
	defer log.Close()

	orders, err := changelog.OpenTopic(ctx, log, "orders", serde.String(), serde.JSON[Order]())
	must(err)
	must(orders.Put(ctx, "order-457", Order{Cents: 1250}))
	must(orders.Delete(ctx, "order-457"))
	for m, err := range orders.Read(ctx) {
		must(err)
		fmt.Println(m.Key, m.Value.Cents, m.Tombstone)
	}
	// Output:
	// order-457 1250 false
	// order-457 0 true
}

func ExampleCreateWith() {
	ctx := context.Background()
	log, err := changelog.OpenMemory()
	must(err)
	defer log.Close()

	clicks, err := changelog.OpenTopic(ctx, log, "clicks", serde.String(), serde.Int64(),
		changelog.CreateWith(changelog.TopicConfig{Partitions: 4, Retention: 24 * time.Hour}))
	must(err)
	must(clicks.Put(ctx, "/home", 1))

	topic, err := log.Topic(ctx, "clicks")
	fmt.Println(topic.Partitions, topic.Retention, err)
	// Output: 4 24h0m0s <nil>
}
