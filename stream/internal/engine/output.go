package engine

import (
	"fmt"

	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/settings"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/stream/internal/plan"
	"github.com/weir/weir/stream/internal/rows"
)

// An outbox gathers a task's records for one partition until the next commit.
type outbox struct {
	partition driver.Partition
	builder   batch.Builder
	spare     []byte       // the buffer of the commit before
	shard     *store.Shard // if the partition is a changelog
	end       int64        // where the task has left the shard
}

func (t *Task) newOutbox(p driver.Partition) *outbox {
	o := &outbox{partition: p, builder: batch.Builder{Limit: t.app.traits.BatchBytes}}
	t.outboxes = append(t.outboxes, o)
	return o
}

// An Output is a task's way to a topic.
type Output struct {
	task     *Task
	topic    string
	muted    bool      // in a replay, which writes no output
	outboxes []*outbox // made on first use
}

// maxRoutes bounds the topics that one task writes to, since a route function
// with a fault would create them without end.
const maxRoutes = 1024

// Output returns the way to a topic, which it creates if need be. It cannot
// fail for a topic that a node Writes or Feeds.
func (t *Task) Output(name string) (*Output, error) {
	if out := t.outputs[name]; out != nil {
		return out, nil
	}
	if err := settings.CheckTopicName(name); err != nil {
		return nil, err
	}
	if _, known := t.app.topics.Load(name); !known && len(t.outputs) >= maxRoutes {
		return nil, fmt.Errorf("topic %q: a task writes to at most %d topics", name, maxRoutes)
	}
	topic, err := t.app.output(t.ctx, name, t.runner.part.Partitions, false)
	if err != nil {
		return nil, &rows.Failure{Err: err}
	}
	return t.outputTo(topic), nil
}

// Planned is Output for a topic that a node Writes or Feeds.
func (t *Task) Planned(name string) *Output { return t.outputTo(t.app.topic(name)) }

func (t *Task) outputTo(topic driver.Topic) *Output {
	if t.outputs[topic.Name] == nil {
		t.outputs[topic.Name] = &Output{task: t, topic: topic.Name, muted: t.app.replay != nil, outboxes: make([]*outbox, topic.Partitions)}
	}
	return t.outputs[topic.Name]
}

// Partitions is the topic's partition count.
func (o *Output) Partitions() int { return len(o.outboxes) }

// Send adds a record, with the task's Time and Headers, to the next commit.
func (o *Output) Send(partition int, key, value []byte) {
	if o.muted {
		return
	}
	t, box := o.task, o.outboxes[partition]
	if box == nil {
		box = t.newOutbox(driver.Partition{Topic: o.topic, Index: partition})
		o.outboxes[partition] = box
	}
	box.builder.Add(t.Time, key, value, t.Headers)
	t.buffered += len(key) + len(value) + len(t.Headers) + 8
	t.ledger.Effects++
	t.Counters.Written++
}

// A Shuffle is a task's way to a repartition.
type Shuffle struct {
	*Output
	clock *Clock // nil if its readers do not follow time
}

// Shuffle returns the way to a repartition.
func (t *Task) Shuffle(s *plan.Source) Shuffle {
	shuffle := Shuffle{Output: t.Planned(s.Topic)}
	if shuffle.muted = !t.Runs(s.Sink); s.Tracked() {
		shuffle.clock = t.Clock(s.Sink)
	}
	return shuffle
}

// Stamp starts a value for Send. The reader's handler gets what follows it.
func (s Shuffle) Stamp(dst []byte) []byte {
	var lead int64
	if s.clock != nil {
		lead = s.clock.Now - s.task.Time
	}
	return appendStamp(dst, s.task.Partition(), lead)
}
