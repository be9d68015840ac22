package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/driver"
)

const (
	kafkaCleaner   = "Kafka's cleaner"
	cleanerRecords = 16_900_000 // 2 GiB
	recordBytes    = 127
)

var peerCompactSteps = steps{"weir": func(ctx context.Context, e env) (sample, error) {
	return compactLog(ctx, filepath.Join(e.Dir, "log"), compactMemory)
}}

// runPeerCompact gives the same records to weir's cleaner and to the broker's.
// Each has one thread and 128 MiB for its keys.
func runPeerCompact(ctx context.Context, e env) (results []result, err error) {
	records := e.scaled(cleanerRecords)
	peer := e.Peers && os.Getenv(brokersVariable) != ""
	for _, millions := range []int{1, 10} {
		keys := e.scaled(millions * 1_000_000)
		// Every key comes once, and then they come at random.
		newKeys := func() func(int) int {
			rng := rand.New(rand.NewPCG(1, 1))
			return func(i int) int {
				if i < keys {
					return i
				}
				return rng.IntN(keys)
			}
		}
		var f field
		f.enter(weirEmbedded, func() (sample, error) {
			dir := filepath.Join(e.Dir, "log")
			want, err := writeDirtyLog(ctx, dir, keys, records, 100, newKeys())
			if err != nil {
				return sample{}, err
			}
			s, err := e.child(ctx, "weir")
			return s, errors.Join(err, want.checkCompacted(ctx, dir))
		})
		if peer {
			f.enter(kafkaCleaner, func() (s sample, err error) {
				err = onKafka(ctx, e, func(log *changelog.Log, prefix string) (err error) {
					s, err = cleanOnBroker(ctx, log, prefix+compactTopic, keys, records, newKeys())
					return err
				})
				return s, err
			})
		}
		all, err := f.rank(e, float64(records)*recordBytes/1e6)
		if err != nil {
			return results, err
		}
		name := fmt.Sprintf("peer-compact/%dM", millions)
		results = append(results, all.report(name, fmt.Sprintf("MB of %d records with %d keys", records, keys)))
		if peer {
			results = append(results, atLeast(name+"-rate", all[weirEmbedded].PerSecond/all[kafkaCleaner].PerSecond, 2.5, "times the MB a second of Kafka's cleaner"))
		}
	}
	if e.Peers && !peer {
		return results, errNoKafka
	}
	return results, nil
}

// cleanOnBroker fills a topic that is never dirty enough to clean, and times the
// broker from when it always is. The last record but one is superseded, so the
// broker has finished when that is gone.
func cleanOnBroker(ctx context.Context, log *changelog.Log, topic string, keys, records int, keyOf func(int) int) (s sample, err error) {
	const dirtyRatio = "min.cleanable.dirty.ratio"
	client, err := kgo.NewClient(kgo.SeedBrokers(kafkaBrokers()...))
	if err != nil {
		return s, err
	}
	defer client.Close()
	admin, later := kadm.NewClient(client), 30*24*time.Hour
	if _, err := admin.CreateTopic(ctx, 1, 1, map[string]*string{
		"cleanup.policy": new("compact"), dirtyRatio: new("1"), "message.timestamp.after.max.ms": new(fmt.Sprint(2 * later.Milliseconds())),
	}, topic); err != nil {
		return s, err
	}
	want, err := fillDirty(ctx, log, topic, keys, records, 100, keyOf)
	if err != nil {
		return s, err
	}
	bounds, err := (*core.Log)(log).Driver().Bounds(ctx, topic)
	if err != nil {
		return s, err
	}
	// A record that far ahead starts a new segment, which lets the broker clean all before it.
	marker := changelog.Record{Topic: topic, Key: []byte("end"), Value: []byte("first")}
	if err := errors.Join(log.Append(ctx, marker, changelog.Record{Topic: topic, Key: marker.Key}),
		log.Append(ctx, changelog.Record{Topic: topic, Key: []byte("roll"), Time: time.Now().Add(later)})); err != nil {
		return s, err
	}
	s, err = timed(func() error {
		altered, err := admin.AlterTopicConfigs(ctx, []kadm.AlterConfig{{Name: dirtyRatio, Value: new("0.000001")}}, topic)
		if err != nil {
			return err
		}
		for err = altered[0].Err; err == nil; time.Sleep(100 * time.Millisecond) {
			var first changelog.Record
			for first, err = range log.Read(ctx, topic, changelog.FromOffsets(map[int]int64{0: bounds[0].End})) {
				break
			}
			if err == nil && len(first.Value) == 0 {
				return nil
			}
		}
		return err
	})
	if err != nil {
		return s, err
	}
	return s, want.checkLeft(ctx, log, driver.Partition{Topic: topic})
}
