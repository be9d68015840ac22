package stream_test

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/stream"
	"github.com/weir/weir/stream/streamtest"
)

// Each new pair of types costs compile time, so the tests keep to few.
var (
	text   = serde.String()
	number = serde.Int64()
	quiet  = changelog.Logger(slog.New(slog.DiscardHandler))
)

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// patient returns a context that ends long after any test should have.
func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	t.Cleanup(cancel)
	return ctx
}

// newLog returns a log in memory, with topics of the given partition count.
func newLog(t *testing.T, partitions int, topics []string, opts ...changelog.Option) *changelog.Log {
	log := must(changelog.OpenMemory(append([]changelog.Option{quiet}, opts...)...))
	t.Cleanup(func() { log.Close() })
	for _, topic := range topics {
		check(log.CreateTopic(t.Context(), topic, changelog.TopicConfig{Partitions: partitions}))
	}
	return log
}

// record returns a record with a number for its value, at a time in milliseconds.
func record(topic, key string, value, millis int64) changelog.Record {
	return changelog.Record{Topic: topic, Key: []byte(key), Value: must(number.Append(nil, value)), Time: time.UnixMilli(millis)}
}

// caughtUp starts an app, and waits for it to process its input.
func caughtUp(t *testing.T, b *stream.Builder, log *changelog.Log, opts ...stream.AppOption) *stream.App {
	t.Helper()
	app, err := b.Start(patient(t), log, opts...)
	if err == nil {
		err = app.CatchUp(patient(t))
	}
	if err != nil {
		t.Fatal(err)
	}
	return app
}

func rowsOf[K comparable, V any](t *testing.T, app *stream.App, table stream.Table[K, V]) map[K]V {
	t.Helper()
	rows := map[K]V{}
	for row, err := range app.View(table).All(patient(t)) {
		if err != nil {
			t.Fatal(err)
		}
		rows[row.Key] = row.Value
	}
	return rows
}

// numbersOf returns the values of each key of a topic, in order.
func numbersOf(t *testing.T, log *changelog.Log, topic string) map[string][]int64 {
	values := map[string][]int64{}
	for r, err := range log.Read(patient(t), topic) {
		check(err)
		values[string(r.Key)] = append(values[string(r.Key)], must(number.Decode(r.Value)))
	}
	return values
}

func sameRows[K, V comparable](t *testing.T, got, want map[K]V) {
	t.Helper()
	if !maps.Equal(got, want) {
		t.Fatalf("rows:\n got %.2000s\nwant %.2000s", fmt.Sprint(got), fmt.Sprint(want))
	}
}

// emits checks what has come out since the last look, as "a=1 b=∅".
func emits[K, V any](t *testing.T, out streamtest.Output[K, V], want string) {
	t.Helper()
	if got := fmt.Sprint(out.Read()); got != "["+want+"]" {
		t.Fatalf("output is %s, want [%s]", got, want)
	}
}

func mentions(t *testing.T, err error, words ...string) {
	t.Helper()
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			t.Fatalf("the error does not mention %q: %v", word, err)
		}
	}
}

func add(sum, v int64) (int64, bool) { return sum + v, true }
