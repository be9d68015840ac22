package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/changelog/kafka"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/stream"
)

// The steps are given the topic's name.
var kafkaSumSteps = steps{"client": readWithClient, "sum": sumOnKafka}

func kafkaBrokers() []string { return strings.Split(os.Getenv(brokersVariable), ",") }

func openKafka(ctx context.Context, e env, options ...changelog.Option) (*changelog.Log, error) {
	if os.Getenv(brokersVariable) == "" {
		return nil, errNoKafka
	}
	dir, err := os.MkdirTemp(e.Dir, "state")
	if err != nil {
		return nil, err
	}
	return kafka.Open(ctx, kafka.Config{Brokers: kafkaBrokers(), StateDir: dir}, options...)
}

// onKafka runs f with a prefix for its names, and then deletes the topics that have it.
func onKafka(ctx context.Context, e env, f func(log *changelog.Log, prefix string) error) error {
	log, err := openKafka(ctx, e)
	if err != nil {
		return err
	}
	prefix := fmt.Sprint("benchmark-", time.Now().UnixNano(), "-")
	err = f(log, prefix)
	return errors.Join(err, deleteTopics(ctx, log, prefix), log.Close())
}

func deleteTopics(ctx context.Context, log *changelog.Log, prefix string) error {
	names, err := log.Topics(ctx)
	for _, name := range names {
		if strings.HasPrefix(name, prefix) {
			err = errors.Join(err, log.DeleteTopic(ctx, name))
		}
	}
	return err
}

func runKafkaSum(ctx context.Context, e env) (results []result, err error) {
	err = onKafka(ctx, e, func(log *changelog.Log, prefix string) error {
		topic, input := prefix+eventsTopic, sumEvents(e)
		if err := input.fill(ctx, log, topic); err != nil {
			return err
		}
		runs, err := e.interleave(5,
			func() (sample, error) { return e.child(ctx, "client", topic) },
			func() (sample, error) { return e.child(ctx, "sum", topic) })
		if err != nil {
			return err
		}
		client, sum := runs[0].median(), runs[1].median()
		results = append(results, atLeast("kafka-sum", 100*client.Took.Seconds()/sum.Took.Seconds(), 40,
			"%% of franz-go alone: %.1f against %.1f M events a second", millionsPerSecond(input.count, sum), millionsPerSecond(input.count, client)))
		return nil
	})
	return results, err
}

// readWithClient is the baseline: franz-go's consumer and the same serdes, with
// nothing summed by key and nothing stored.
func readWithClient(ctx context.Context, e env) (sample, error) {
	input, keys, values, total := sumEvents(e), serde.String(), serde.Int64(), int64(0)
	s, err := timed(func() error {
		client, err := kgo.NewClient(kgo.SeedBrokers(kafkaBrokers()...), kgo.ConsumeTopics(e.Args[0]), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
		if err != nil {
			return err
		}
		defer client.Close()
		for read := 0; read < input.count; {
			fetches := client.PollFetches(ctx)
			if err := fetches.Err(); err != nil {
				return err
			}
			for r := range fetches.RecordsAll() {
				if _, err := keys.Decode(r.Key); err != nil {
					return err
				}
				value, err := values.Decode(r.Value)
				if err != nil {
					return err
				}
				total, read = total+value, read+1
			}
		}
		return nil
	})
	if want := input.total(); err == nil && total != want {
		err = fmt.Errorf("the client's values add up to %d, not %d", total, want)
	}
	return s, err
}

// kafkaSum is the durable sum of a topic, in an app whose name starts with the topic's.
func kafkaSum(topic string) (*stream.Builder, stream.Table[string, int64]) {
	b := stream.NewBuilder(fmt.Sprint(topic, "-", time.Now().UnixNano()))
	return b, b.Stream(topic, serde.String(), serde.Int64()).GroupByKey().
		Aggregate("sums", func(sum, v int64) (int64, bool) { return sum + v, true })
}

// sumOnKafka times all that the baseline does, and creating topics and joining a group too.
func sumOnKafka(ctx context.Context, e env) (sample, error) {
	b, sums := kafkaSum(e.Args[0])
	var log *changelog.Log
	var app *stream.App
	s, err := timed(func() (err error) {
		if log, err = openKafka(ctx, e); err != nil {
			return err
		}
		if app, err = b.Start(ctx, log); err != nil {
			return err
		}
		return app.CatchUp(ctx)
	})
	if err != nil {
		return s, err
	}
	return s, errors.Join(addsUpTo(sums, sumEvents(e).total)(ctx, app), log.Close())
}
