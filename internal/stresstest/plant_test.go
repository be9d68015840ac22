package stresstest

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/eventsource"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/stream"
	"github.com/weir/weir/table"
)

var (
	text  = serde.String()
	quiet = changelog.Logger(slog.New(slog.DiscardHandler))
)

const (
	patience       = 4 * time.Minute
	liveRows       = 500
	eventsPerRound = 50
)

// A plant is one of everything, on one log.
type plant struct {
	log      *changelog.Log
	rows     *table.Table[string, string]
	copy     *table.Follower[string, string]
	accounts *eventsource.Store[int64, int64]
	app      *stream.App
	counts   stream.Table[string, int64] // the events, by their value
}

func openPlant(ctx context.Context, log *changelog.Log, options ...eventsource.Option) (p *plant, err error) {
	p = &plant{log: log}
	small := map[string]string{"segment.bytes": "1MiB", "delete.retention.ms": "10s"}
	for name, policy := range map[string]changelog.Policy{"events": changelog.Delete, "latest": changelog.Compact} {
		err = log.CreateTopic(ctx, name, changelog.TopicConfig{Partitions: 2, Policy: policy, Settings: small})
		if err != nil && !errors.Is(err, changelog.ErrTopicExists) {
			return nil, err
		}
	}
	if p.rows, err = table.Open(ctx, log, "rows", text, text, table.Partitions(2)); err != nil {
		return nil, err
	}
	if p.copy, err = table.Follow(ctx, log, "latest", text, text); err != nil {
		return nil, err
	}
	// An account ends at an event of 0.
	evolve := func(balance, amount int64) (int64, bool) { return balance + amount, amount != 0 }
	if p.accounts, err = eventsource.Open(ctx, log, "accounts", serde.Int64(), evolve, options...); err != nil {
		return nil, err
	}

	b := stream.NewBuilder("app")
	events := b.Stream("events", text, text)
	p.counts = events.GroupBy(func(_, value string) string { return value }).Count("counts")
	events.JoinTable(b.From(p.rows), func(_, row string) string { return row }).To("latest", text, text)
	events.GroupByKey().Window(stream.Tumbling(time.Second)).Count("each-second")
	p.app, err = b.Start(ctx, log)
	return p, err
}

func rowKey(round int) string { return "row-" + strconv.Itoa(round) }

// rowValue is a kilobyte that does not compress.
func rowValue(round int) string {
	random, value := rand.New(rand.NewPCG(uint64(round), 0)), make([]byte, 1000)
	for i := range value {
		value[i] = byte('!' + random.IntN(94))
	}
	return string(value)
}

// work does one round: it adds a row, appends events, and deposits 1.
func (p *plant) work(ctx context.Context, round int, account string) error {
	if err := p.rows.Put(ctx, rowKey(round), rowValue(round)); err != nil {
		return err
	}
	events := make([]changelog.Record, eventsPerRound)
	for i := range events {
		events[i] = changelog.Record{Topic: "events", Key: []byte(rowKey(round - i*i)), Value: fmt.Append(nil, i)}
	}
	if err := p.log.Append(ctx, events...); err != nil {
		return err
	}
	_, err := p.accounts.Append(ctx, account, eventsource.AnyVersion, []int64{1})
	return err
}

// counted returns how many events the app has counted, once it has caught up.
func (p *plant) counted(ctx context.Context) (total int64, err error) {
	if err := p.app.CatchUp(ctx); err != nil {
		return 0, err
	}
	for row, err := range p.app.View(p.counts).All(ctx) {
		if err != nil {
			return 0, err
		}
		total += row.Value
	}
	return total, nil
}

// drain reads to the end, and returns how many came and what ended it.
func drain[T any](items iter.Seq2[T, error]) (n int, err error) {
	for _, err := range items {
		if err != nil {
			return n, err
		}
		n++
	}
	return n, nil
}

func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

func until(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting until", what)
		}
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// openFolder opens a log for the length of the test.
func openFolder(t *testing.T, dir string, options ...changelog.Option) *changelog.Log {
	t.Helper()
	log, err := changelog.Open(dir, append(options, quiet)...)
	check(t, err)
	t.Cleanup(func() { _ = log.Close() }) // it repeats the errors that a test has provoked
	return log
}
