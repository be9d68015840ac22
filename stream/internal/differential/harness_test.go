package differential

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/stream"
)

// Each scenario runs this many sequences, each of at least this many records.
const sequences, leastRecords = 200, 100

var text = serde.String()

// A record's key and value hold no tab and no newline.
type record struct {
	topic, key, value string
	time              int64
	deleted           bool
}

func (r record) String() string {
	if r.deleted {
		r.value = "∅"
	}
	return fmt.Sprintf("%s:%s=%s@%d", r.topic, r.key, r.value, r.time)
}

// A run is one sequence, with the parameters of its topology.
type run struct {
	parameters []int64
	input      []record
}

// A scenario is a topology in both libraries.
type scenario struct {
	peer string // Class.method, which is static void method(StreamsBuilder, long[] parameters)
	// inputs are in the order that weir takes them at equal times: tables
	// first, and then by name. Every topic has one partition.
	inputs, outputs []string

	generate func(*rand.Rand) run
	build    func(b *stream.Builder, parameters []int64)
	// normalize, if it is set, reduces one topic of either library's output to
	// what must be equal.
	normalize func(r run, output []record) []record
}

// compare runs a scenario's sequences through both libraries.
func (s scenario) compare(t *testing.T) {
	kafka := needPeer(t)
	first, _ := strconv.ParseUint(os.Getenv("WEIR_SEED"), 10, 64)
	compared := map[string]int{}
	for seed := first; seed < first+sequences; seed++ {
		r := s.generate(rand.New(rand.NewPCG(seed, 0)))
		if r.input = s.merge(r.input); len(r.input) < leastRecords {
			t.Fatalf("seed %d has only %d records", seed, len(r.input))
		}
		var theirs map[string][]record
		answered := make(chan error)
		go func() {
			var err error
			theirs, err = kafka.run(s, r)
			answered <- err
		}()
		ours, err := s.runWeir(t.Context(), r)
		if err := errors.Join(err, <-answered); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		for _, topic := range s.outputs {
			got, want := ours[topic], theirs[topic]
			if s.normalize != nil {
				got, want = s.normalize(r, got), s.normalize(r, want)
			}
			if compared[topic] += len(want); !slices.Equal(got, want) {
				t.Fatalf("seed %d, parameters %v, topic %s: %s\ninput %v", seed, r.parameters, topic, difference(got, want), r.input)
			}
		}
	}
	for topic, n := range compared {
		if t.Logf("%s: %d records agree", topic, n); n < sequences {
			t.Errorf("%s has too few records to prove anything", topic)
		}
	}
}

func difference(got, want []record) string {
	at := 0
	for at < len(got) && at < len(want) && got[at] == want[at] {
		at++
	}
	near := func(all []record) []record { return all[at:min(at+6, len(all))] }
	return fmt.Sprintf("after %v, from record %d on\n weir %v\nKafka %v", got[max(at-3, 0):at], at, near(got), near(want))
}

// merge keeps each topic's order, and interleaves the topics as a task does that
// finds all its input waiting: the oldest first record goes next. Kafka Streams'
// test driver takes records as they are piped, so it is given that order.
func (s scenario) merge(input []record) (merged []record) {
	queues := make([][]record, len(s.inputs))
	for _, r := range input {
		i := slices.Index(s.inputs, r.topic)
		queues[i] = append(queues[i], r)
	}
	for range input {
		oldest := -1
		for i, q := range queues {
			if len(q) > 0 && (oldest < 0 || q[0].time < queues[oldest][0].time) {
				oldest = i
			}
		}
		merged, queues[oldest] = append(merged, queues[oldest][0]), queues[oldest][1:]
	}
	return merged
}

// runWeir returns what weir makes of a run, by topic.
func (s scenario) runWeir(ctx context.Context, r run) (_ map[string][]record, err error) {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Minute)
	defer cancel()
	log, err := changelog.OpenMemory(changelog.Logger(slog.New(slog.DiscardHandler)), changelog.ManualCompaction())
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, log.Close()) }()
	for _, topic := range s.inputs {
		config := changelog.TopicConfig{Partitions: 1}
		if topic == "global" {
			config.Policy = changelog.Compact
		}
		if err := log.CreateTopic(ctx, topic, config); err != nil {
			return nil, err
		}
	}
	records := make([]changelog.Record, len(r.input))
	for i, in := range r.input {
		records[i] = changelog.Record{Topic: in.topic, Key: []byte(in.key), Time: time.UnixMilli(in.time), Tombstone: in.deleted}
		if !in.deleted {
			records[i].Value = []byte(in.value)
		}
	}
	if err := log.Append(ctx, records...); err != nil {
		return nil, err
	}

	b := stream.NewBuilder("app")
	s.build(b, r.parameters)
	app, err := b.Start(ctx, log)
	if err == nil {
		err = app.CatchUp(ctx)
	}
	if err != nil {
		return nil, err
	}
	outputs := map[string][]record{}
	for _, topic := range s.outputs {
		for out, err := range log.Read(ctx, topic) {
			if err != nil {
				return nil, err
			}
			outputs[topic] = append(outputs[topic], record{topic, string(out.Key), string(out.Value), out.Time.UnixMilli(), out.Tombstone})
		}
	}
	return outputs, nil
}

// disordered returns times that mostly rise by up to step. Some repeat, some fall
// back by up to late, and a few leap ahead by as much.
func disordered(random *rand.Rand, n int, step, late int64) []int64 {
	times, now := make([]int64, n), int64(0)
	for i := range times {
		if now += random.Int64N(step + 1); random.IntN(25) == 0 {
			now += random.Int64N(late + 1)
		}
		if times[i] = now; random.IntN(3) == 0 {
			times[i] = max(now-random.Int64N(late+1), 0)
		}
	}
	return times
}
