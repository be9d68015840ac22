package stream_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/stream"
)

// logWith returns a log whose topic "in" has records such as "a=1", a second apart.
func logWith(records ...string) *changelog.Log {
	ctx := context.Background()
	log := must(changelog.OpenMemory(quiet))
	check(log.CreateTopic(ctx, "in", changelog.TopicConfig{Partitions: 1}))
	for i, r := range records {
		key, value, _ := strings.Cut(r, "=")
		check(log.Append(ctx, changelog.Record{Topic: "in", Key: []byte(key), Value: []byte(value), Time: time.Unix(int64(i), 0)}))
	}
	return log
}

// printCounts prints a table once its app has caught up, and closes the app.
func printCounts(app *stream.App, counts stream.Table[string, int64]) {
	ctx := context.Background()
	check(app.CatchUp(ctx))
	rows := map[string]int64{}
	for row, err := range app.View(counts).All(ctx) {
		check(err)
		rows[row.Key] = row.Value
	}
	fmt.Println(rows)
	check(app.Close())
}

func ExampleStream_Call() {
	lookUp := func(_ context.Context, _, city string) (string, error) {
		return strings.ToUpper(city), nil // as a service would, slowly
	}
	b := stream.NewBuilder("app")
	b.Stream("in", text, text).
		Call("look-up", lookUp, stream.Concurrency(256), stream.Timeout(2*time.Second), stream.Retries(3, time.Second)).
		To("out", text, text)
	show(b, "ann=oslo", "ann=lima")
	// Output: [ann=OSLO ann=LIMA]
}

func ExampleStream_ForEach() {
	ctx := context.Background()
	log := logWith("ann=shipped", "ann=delivered")
	defer log.Close()
	b := stream.NewBuilder("app")
	b.Stream("in", text, text).ForEach("notify", func(_ context.Context, customer, news string) error {
		_, err := fmt.Printf("%s: your order was %s\n", customer, news)
		return err
	})
	check(must(b.Start(ctx, log)).CatchUp(ctx))
	// Output:
	// ann: your order was shipped
	// ann: your order was delivered
}

// A journal is an outside system that stores its positions with its lines.
type journal struct {
	mu        sync.Mutex
	lines     []string
	positions map[int]stream.Position
}

func (j *journal) Open(_ context.Context, partition int) (stream.SinkWriter[string, int64], stream.Position, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	write := func(_ context.Context, changes []stream.Pair[string, stream.Change[int64]], after stream.Position) error {
		j.mu.Lock()
		defer j.mu.Unlock()
		for _, c := range changes {
			j.lines = append(j.lines, fmt.Sprint(c.Key, "=", c.Value.Value))
		}
		j.positions[partition] = after
		return nil
	}
	return write, j.positions[partition], nil
}

func ExampleSink() {
	ctx := context.Background()
	log := logWith("ann=tea", "bob=jam", "ann=ham")
	defer log.Close()
	outside := &journal{positions: map[int]stream.Position{}}
	b := stream.NewBuilder("app")
	b.Stream("in", text, text).GroupByKey().Count("counts").Sink("journal", outside)
	app := must(b.Start(ctx, log))
	check(errors.Join(app.CatchUp(ctx), app.Close()))
	fmt.Println(outside.lines, outside.positions[0].Count)
	// Output: [ann=1 bob=1 ann=2] 3
}

func ExampleDeadLetters() {
	ctx := context.Background()
	log := logWith("ann=seven")
	defer log.Close()
	b := stream.NewBuilder("app")
	b.Stream("in", text, number).To("out", text, number)
	app := must(b.Start(ctx, log, stream.DeadLetters("dead")))
	check(app.CatchUp(ctx))
	for letter, err := range log.Read(ctx, "dead") {
		check(err)
		fmt.Printf("%s=%s\n", letter.Key, letter.Value)
		for _, h := range letter.Headers[1:] { // the first has the cause
			fmt.Printf("%s: %s\n", h.Name, h.Value)
		}
	}
	// Output:
	// ann=seven
	// weir.topic: in
	// weir.partition: 0
	// weir.offset: 0
}

func ExampleResend() {
	ctx := context.Background()
	log := logWith("ann=oslo", "bob=lima")
	defer log.Close()
	countries := map[string]string{"oslo": "no"}
	b := stream.NewBuilder("app")
	counts := b.Stream("in", text, text).Call("country", func(_ context.Context, _, city string) (string, error) {
		if countries[city] == "" {
			return "", stream.Permanent(errors.New("no such city"))
		}
		return countries[city], nil
	}).GroupBy(func(_, country string) string { return country }).Count("counts")
	printCounts(must(b.Start(ctx, log, stream.DeadLetters("dead"))), counts)

	countries["lima"] = "pe"
	fmt.Println(stream.Resend(ctx, log, "dead"))
	printCounts(must(b.Start(ctx, log, stream.DeadLetters("dead"))), counts)
	// Output:
	// map[no:1]
	// 1 <nil>
	// map[no:1 pe:1]
}

func ExampleReset() {
	ctx := context.Background()
	log := logWith("ann=tea", "bob=jam", "ann=ham")
	defer log.Close()
	b := stream.NewBuilder("app")
	counts := b.Stream("in", text, text).GroupByKey().Count("counts")
	printCounts(must(b.Start(ctx, log)), counts)

	check(stream.Reset(ctx, log, "app", time.Unix(2, 0)))
	printCounts(must(b.Start(ctx, log)), counts)
	// Output:
	// map[ann:2 bob:1]
	// map[ann:1]
}

func ExampleSeed() {
	ctx := context.Background()
	log := logWith("ann=tea")
	defer log.Close()
	check(log.CreateTopic(ctx, "old-counts", changelog.TopicConfig{Policy: changelog.Compact}))
	check(log.Append(ctx, record("old-counts", "ann", 41, 0)))

	b := stream.NewBuilder("app")
	counts := b.Stream("in", text, text).GroupByKey().Count("counts")
	printCounts(must(b.Start(ctx, log, stream.Seed(counts, "old-counts", text, number))), counts)
	// Output: map[ann:42]
}

// Only Kafka has consumer groups, so this example is not run.
func ExampleTakeOver() {
	ctx := context.Background()
	var log *changelog.Log // from kafka.Open
	b := stream.NewBuilder("clicks-go")
	counts := b.Stream("clicks", text, text).GroupByKey().Count("counts")
	app, err := b.Start(ctx, log,
		stream.TakeOver("clicks-java"),
		stream.Seed(counts, "clicks-java-counts-changelog", text, number))
	check(err)
	printCounts(app, counts)
}
