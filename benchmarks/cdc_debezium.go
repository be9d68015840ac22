package main

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/internal/connecttest"
)

// debezium times Debezium as it drains a slot's changes into Kafka, from its
// first event to its last. It is tuned for throughput, and writes no schemas.
func (s *cdcSource) debezium(ctx context.Context, e env, slot string, changes int) (took time.Duration, err error) {
	if os.Getenv(brokersVariable) == "" {
		return 0, errNoKafka
	}
	brokers, topic := kafkaBrokers(), s.name+"."+cdcTable
	client, err := kgo.NewClient(kgo.SeedBrokers(brokers...), kgo.MetadataMinAge(100*time.Millisecond))
	if err != nil {
		return 0, err
	}
	defer client.Close()
	admin := kadm.NewClient(client)
	if _, err := admin.CreateTopic(ctx, 1, 1, nil, topic); err != nil {
		return 0, err
	}
	defer func() {
		_, failure := admin.DeleteTopic(ctx, topic)
		err = errors.Join(err, failure)
	}()
	if os.Getenv("WEIR_CONNECT_JVM") == "" && e.Scale >= 0.1 { // The script's default leaves the compiler off.
		if err := os.Setenv("WEIR_CONNECT_JVM", "-Xmx1g -XX:+UseParallelGC"); err != nil {
			return 0, err
		}
	}
	const converter = "org.apache.kafka.connect.json.JsonConverter"
	worker, err := connecttest.Start(ctx, e.Dir, brokers, s.dsn, map[string]string{
		"slot.name": slot, "publication.name": s.slot(0), "publication.autocreate.mode": "disabled", "snapshot.mode": "no_data",
		"key.converter": converter, "key.converter.schemas.enable": "false",
		"value.converter": converter, "value.converter.schemas.enable": "false",
		"max.batch.size": "8192", "max.queue.size": "32768", "poll.interval.ms": "10",
		"producer.override.batch.size": "524288", "producer.override.linger.ms": "10",
	})
	if err != nil {
		return 0, err
	}
	defer worker.Stop()
	var first time.Time
	err = worker.Await(func() bool {
		ends, _ := admin.ListEndOffsets(ctx, topic) // A failure reads as no events yet.
		end, _ := ends.Lookup(topic, 0)
		if first.IsZero() && end.Offset > 0 {
			first = time.Now()
		}
		return end.Offset >= int64(changes)
	})
	return time.Since(first), err
}
