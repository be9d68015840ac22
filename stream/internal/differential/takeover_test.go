package differential

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/changelog/kafka"
	"github.com/weir/weir/internal/kafkatest"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/stream"
)

func TestTakingOverFromKafkaStreamsKeepsCountsExact(t *testing.T) {
	for _, protocol := range []string{"classic", "streams"} {
		t.Run(protocol, func(t *testing.T) {
			t.Parallel()
			takeOver(t, kafkatest.Real(t), needPeer(t), protocol)
		})
	}
}

func takeOver(t *testing.T, cluster *kafkatest.Cluster, p *peer, protocol string) {
	ctx, cancel := context.WithTimeout(t.Context(), 6*time.Minute)
	defer cancel()
	ok := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	open := func() *changelog.Log {
		log, err := kafka.Open(ctx, kafka.Config{Brokers: cluster.Brokers, SessionTimeout: time.Minute})
		ok(err)
		t.Cleanup(func() { ok(log.Close()) })
		return log
	}
	log, clicks, totals, java := open(), cluster.Name("clicks"), cluster.Name("totals"), cluster.Name("java")
	for _, topic := range []string{clicks, totals} {
		ok(log.CreateTopic(ctx, topic, changelog.TopicConfig{Partitions: 3}))
	}
	var fed int64
	want := map[string]int64{}
	feed := func(n, users int) {
		records := make([]changelog.Record, n)
		for i := range records {
			fed++
			user := fmt.Sprint("user-", fed*fed%int64(users))
			want[user]++
			records[i] = changelog.Record{Topic: clicks, Key: []byte(user), Value: []byte("click")}
		}
		ok(log.Append(ctx, records...))
	}
	start := func(log *changelog.Log) (*stream.App, error) {
		b := stream.NewBuilder(cluster.Name("go"))
		counts := b.Stream(clicks, serde.String(), serde.String()).GroupByKey().Count("counts")
		counts.ToStream().To(totals, serde.String(), serde.Int64())
		return b.Start(ctx, log, stream.TakeOver(java), stream.Seed(counts, java+"-counts-changelog", serde.String(), serde.Int64()))
	}

	feed(10_000, 1009) // most of these users never come again
	counter := exec.CommandContext(ctx, "java", p.arguments("weir.Counter", strings.Join(cluster.Brokers, ","), cluster.Prefix, t.TempDir(), protocol)...)
	counter.Stderr = os.Stderr
	running, err := counter.StdinPipe()
	ok(errors.Join(err, counter.Start()))
	for _, err := range log.Read(ctx, totals, changelog.Follow()) {
		ok(err)
		break
	}
	if _, err := start(log); err == nil || !strings.Contains(err.Error(), "stop them first") {
		t.Fatalf("starting beside Kafka Streams: %v", err)
	}
	feed(10_000, 101) // it is stopped somewhere in these
	ok(errors.Join(running.Close(), counter.Wait()))
	feed(20_000, 101)

	// Two instances start at once, as a deployment would have them.
	var apps [2]*stream.App
	var errs [2]error
	var starting sync.WaitGroup
	for i, log := range []*changelog.Log{log, open()} {
		starting.Go(func() {
			// The group's member may take a moment to go.
			for apps[i], errs[i] = start(log); errs[i] != nil && strings.Contains(errs[i].Error(), "stop them first"); {
				time.Sleep(100 * time.Millisecond)
				apps[i], errs[i] = start(log)
			}
		})
	}
	starting.Wait()
	ok(errors.Join(errs[:]...))
	ok(errors.Join(apps[0].CatchUp(ctx), apps[0].Close(), apps[1].Close()))
	if processed := apps[0].Stats().Processed + apps[1].Stats().Processed; processed >= fed {
		t.Errorf("weir processed %d of %d records, so it replayed some", processed, fed)
	}

	// The options stay in the program, and do nothing at the next start.
	feed(1000, 1009)
	app, err := start(log)
	ok(err)
	ok(errors.Join(app.CatchUp(ctx), app.Close()))
	got := map[string]int64{}
	for r, err := range log.Read(ctx, totals) {
		ok(err)
		got[string(r.Key)], err = serde.Int64().Decode(r.Value)
		ok(err)
	}
	if !maps.Equal(got, want) {
		t.Fatalf("the counts are %v,\nand the input has %v", got, want)
	}
}
