package deployment

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/changelog/kafka"
	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/kafkatest"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/stream"
)

const partitions = 4

var quiet = slog.New(slog.DiscardHandler)

// wordCount counts the values of the topic "words" across a repartition, and
// writes each new count to "counts".
func wordCount(prefix string) (*stream.Builder, stream.Table[string, int64]) {
	b := stream.NewBuilder(prefix + "app")
	counts := b.Stream(prefix+"words", serde.String(), serde.String()).
		GroupBy(func(_, word string) string { return word }).
		Count("totals")
	counts.ToStream().
		MapValues(func(_ string, n int64) string { return strconv.FormatInt(n, 10) }).
		To(prefix+"counts", serde.String(), serde.String())
	return b, counts
}

// A site is one test's cluster, with a log of its own to feed and watch the app.
type site struct {
	*testing.T
	*kafkatest.Cluster
	ctx context.Context
	log *changelog.Log
	fed int
}

func newSite(t *testing.T, c *kafkatest.Cluster) *site {
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	t.Cleanup(cancel)
	s := &site{T: t, Cluster: c, ctx: ctx}
	s.log = s.open()
	return s
}

func (s *site) name(name string) string { return s.Prefix + name }

func (s *site) ok(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *site) says(err error, parts ...string) {
	s.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			s.Fatalf("got error %v, want one that says %q", err, part)
		}
	}
}

func (s *site) until(what string, done func() bool) {
	s.Helper()
	for !done() {
		if clock.Sleep(s.ctx, clock.System{}, 20*time.Millisecond) != nil {
			s.Fatalf("gave up waiting until %s: %v", what, context.Cause(s.ctx))
		}
	}
}

// open opens the cluster as another process would.
func (s *site) open(options ...changelog.Option) *changelog.Log {
	s.Helper()
	log, err := kafka.Open(s.ctx, kafka.Config{Brokers: s.Brokers, SessionTimeout: time.Minute}, options...)
	s.ok(err)
	s.Cleanup(func() { _ = log.Close() }) // it repeats the errors that a test has provoked
	return log
}

func (s *site) createTopics(log *changelog.Log) {
	s.Helper()
	s.ok(log.CreateTopic(s.ctx, s.name("words"), changelog.TopicConfig{Partitions: partitions}))
	s.ok(log.CreateTopic(s.ctx, s.name("counts"), changelog.TopicConfig{Partitions: 2}))
}

// words returns the next records of an endless input.
func (s *site) words(n int) (records []changelog.Record) {
	for range n {
		s.fed++
		records = append(records, changelog.Record{Topic: s.name("words"), Key: fmt.Append(nil, s.fed), Value: fmt.Append(nil, "word-", s.fed*s.fed%101)})
	}
	return records
}

func (s *site) feed(log *changelog.Log, n int) {
	s.Helper()
	s.ok(log.Append(s.ctx, s.words(n)...))
}

// An instance is the word count, running in the test's own process.
type instance struct {
	*stream.App
	counts stream.Table[string, int64]
}

func (s *site) start(log *changelog.Log, options ...stream.AppOption) instance {
	s.Helper()
	b, counts := wordCount(s.Prefix)
	app, err := b.Start(s.ctx, log, options...)
	s.ok(err)
	return instance{app, counts}
}

// group returns the offsets and the size of the app's consumer group.
func (s *site) group() (offsets map[driver.Partition]int64, members int) {
	s.Helper()
	groups, _ := core.As[driver.GroupOffsets]((*core.Log)(s.log))
	offsets, members, err := groups.GroupOffsets(s.ctx, s.name("app"))
	s.ok(err)
	return offsets, members
}

// A tally checks the output: each word's counts are 1, 2, 3 and so on, with none
// left out and none repeated. One word's counts are in one partition, and so in order.
type tally map[string]int64

func (t tally) add(r changelog.Record) error {
	if t[string(r.Key)]++; string(r.Value) != strconv.FormatInt(t[string(r.Key)], 10) {
		return fmt.Errorf("partition %d, offset %d: the count of %s is %s, want %d", r.Partition, r.Offset, r.Key, r.Value, t[string(r.Key)])
	}
	return nil
}

// wantExact checks the committed output, and the table of an instance that is
// alone, against the committed input.
func (s *site) wantExact(alone instance) {
	s.Helper()
	s.ok(alone.CatchUp(s.ctx))
	want, output, rows := tally{}, tally{}, tally{}
	for r, err := range s.log.Read(s.ctx, s.name("words")) {
		s.ok(err)
		want[string(r.Value)]++
	}
	for r, err := range s.log.Read(s.ctx, s.name("counts")) {
		s.ok(err)
		s.ok(output.add(r))
	}
	s.until("the instance has every partition", func() bool {
		for row, err := range alone.View(alone.counts).All(s.ctx) {
			if err != nil {
				return false
			}
			rows[row.Key] = row.Value
		}
		return true
	})
	if len(want) == 0 || !maps.Equal(output, want) || !maps.Equal(rows, want) {
		s.Fatalf("the input has %v,\nthe output %v,\nand the table %v", want, output, rows)
	}
}
