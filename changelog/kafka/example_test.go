package kafka_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"os"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/changelog/kafka"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/table"
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func ExampleOpen() {
	cluster := kfake.MustCluster() // stands in for Kafka
	defer cluster.Close()
	dir, err := os.MkdirTemp("", "state")
	check(err)
	defer os.RemoveAll(dir)
	ctx, brokers := context.Background(), cluster.ListenAddrs()

	log, err := kafka.Open(ctx, kafka.Config{Brokers: brokers, StateDir: dir})
	check(err)
	defer log.Close()

	status, err := table.Open(ctx, log, "status", serde.String(), serde.String())
	check(err)
	check(status.Put(ctx, "user_123", "Away"))
	fmt.Println(status.Get(ctx, "user_123"))
	// Output: Away true <nil>
}

func ExampleConfig() {
	auth := scram.Auth{User: "shop", Pass: os.Getenv("KAFKA_PASSWORD")}
	config := kafka.Config{
		Brokers: []string{"k1:9093", "k2:9093"},
		ClientOptions: []kgo.Opt{
			kgo.DialTLSConfig(&tls.Config{}),
			kgo.SASL(auth.AsSha512Mechanism()),
		},
	}
	fmt.Println(config.Brokers)
	// Output: [k1:9093 k2:9093]
}

// A log in a folder moves to a cluster.
func Example_copy() {
	brokers := kfake.MustCluster()
	defer brokers.Close()
	ctx := context.Background()
	cluster, err := kafka.Open(ctx, kafka.Config{Brokers: brokers.ListenAddrs()})
	check(err)
	defer cluster.Close()
	embedded, err := changelog.OpenMemory()
	check(err)
	defer embedded.Close()
	check(embedded.CreateTopic(ctx, "orders", changelog.TopicConfig{Partitions: 4}))
	check(embedded.Append(ctx, changelog.Record{Topic: "orders", Key: []byte("order-457"), Value: []byte("paid")}))

	copied, err := changelog.Copy(ctx, cluster, embedded)
	check(err)
	fmt.Printf("%+v\n", copied)
	// Output: [{Topic:orders Partitions:4 Records:1 Cursors:0}]
}
