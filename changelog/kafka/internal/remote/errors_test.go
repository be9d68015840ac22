package remote_test

import (
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/weir/weir/changelog/kafka/internal/remote"
	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/driver/drivertest"
	"github.com/weir/weir/internal/kafkatest"
)

func TestRecreatedTopicIsRefused(t *testing.T) {
	t.Parallel()
	c := kafkatest.New(t)
	r, name := open(t, c), c.Name("app")
	p, w := r.topic("t", 1, driver.Plain, nil), r.writer("w")
	end := r.commit(w, rows(p, "a=1", "b=1", "c=1", "d=1")).Ends[p]
	r.commit(w, driver.Commit{Cursors: []driver.Cursor{{Name: name, Partition: p, Position: driver.Position{Offset: 1, Floor: end.Floor}}}})
	reader, err := r.Reader(r.ctx, p, end, driver.ReadOptions{})
	ok(t, err)
	defer reader.Close()

	// Kafka's own tools know nothing of cursors.
	other := open(t, c)
	_, err = kadm.NewClient(c.Client(t)).DeleteTopic(r.ctx, p.Topic)
	ok(t, err)
	r.until("the topic is back", func() bool {
		_, err := other.CreateTopic(r.ctx, p.Topic, 1, driver.Plain, nil)
		return err == nil
	})
	other.commit(other.writer("other"), rows(p, "new=1", "new=2"))

	r.until("the reader fails", func() bool {
		records, failed := reader.Poll()
		if err = failed; len(records) > 0 {
			t.Fatalf("the old topic's reader read %+v", records)
		}
		return err != nil
	})
	if !errors.Is(err, driver.ErrNoTopic) {
		says(t, err, p.Topic, "created again", "reset")
	}
	cursors, err := other.Cursors(r.ctx, name)
	ok(t, err)
	_, err = other.Reader(r.ctx, p, cursors[0].Position, driver.ReadOptions{})
	says(t, err, p.Topic, "created again", "reset")
	_, err = w.Commit(r.ctx, rows(p, "e=1"))
	says(t, err, p.Topic, "created again", "restart")
	other.want(p, oldest, "new=1", "new=2")
}

func TestPurgedRecordsAreARangeError(t *testing.T) {
	t.Parallel()
	r := open(t, kafkatest.New(t))
	p, w := r.topic("t", 1, driver.Repartition, nil), r.writer("w")
	end := r.commit(w, rows(p, "a=1", "b=1")).Ends[p]
	r.commit(w, rows(p, "c=1"))
	ok(t, r.Purge(r.ctx, p, driver.Oldest))
	r.want(p, oldest, "a=1", "b=1", "c=1")
	ok(t, r.Purge(r.ctx, p, end.Offset))
	r.want(p, oldest, "c=1")
	_, _, err := r.read(p, driver.Position{Offset: 1})
	if outside, ok := errors.AsType[*driver.RangeError](err); !ok || outside.Start != end.Offset {
		t.Fatalf("got %v, want a RangeError with start %d", err, end.Offset)
	}
}

func TestReplicationFactor(t *testing.T) {
	t.Parallel()
	c := kafkatest.New(t)
	for asked, want := range map[int]int{0: min(len(c.Brokers), 3), 1: 1} {
		r := open(t, c, func(o *remote.Options) { o.Replicas = asked })
		p := r.topic(strconv.Itoa(asked), 1, driver.Changelog, nil)
		topics, err := kadm.NewClient(c.Client(t)).ListTopics(r.ctx, p.Topic)
		ok(t, err)
		topic, err := r.Topic(r.ctx, p.Topic)
		ok(t, err)
		if got := len(topics[p.Topic].Partitions[0].Replicas); got != want || want == 3 && topic.Config["min.insync.replicas"] != "2" {
			t.Errorf("asked for %d replicas, and got %d, with %v", asked, got, topic.Config)
		}
	}
	r := open(t, c, func(o *remote.Options) { o.Replicas = 9 })
	_, err := r.CreateTopic(r.ctx, c.Name("nine"), 1, driver.Plain, nil)
	says(t, err, "ReplicationFactor")
}

func TestReadOnlyChangesNothing(t *testing.T) {
	t.Parallel()
	c := kafkatest.New(t)
	p := open(t, c).topic("t", 1, driver.Plain, nil)
	r := open(t, c, func(o *remote.Options) { o.ReadOnly = true })
	_, created := r.CreateTopic(r.ctx, c.Name("u"), 1, driver.Plain, nil)
	_, wrote := r.Writer(r.ctx, "")
	_, joined := r.Join(r.ctx, driver.Group{Name: c.Name("app")}, new(drivertest.Worker))
	for _, err := range []error{created, wrote, joined, r.DeleteTopic(r.ctx, p.Topic), r.AlterTopic(r.ctx, p.Topic, nil), r.Purge(r.ctx, p, 0), r.DeleteCursors(r.ctx, "app")} {
		is(t, err, driver.ErrReadOnly)
	}
	r.want(p, oldest)
}

func TestMissingPermissionIsNamed(t *testing.T) {
	t.Parallel()
	allow := func(kind kmsg.ACLResourceType, name string, operation kmsg.ACLOperation) kfake.ACL {
		return kfake.ACL{Resource: kind, Name: name, Pattern: kmsg.ACLResourcePatternTypeLiteral, Operation: operation, Allow: true}
	}
	c := kafkatest.Fake(t, kfake.EnableSASL(), kfake.EnableACLs(), kfake.SeedTopics(1, "seen", "hidden"), kfake.User("PLAIN", "app", "secret",
		allow(kmsg.ACLResourceTypeTopic, "seen", kmsg.ACLOperationDescribe),
		allow(kmsg.ACLResourceTypeTopic, "seen", kmsg.ACLOperationDescribeConfigs),
		allow(kmsg.ACLResourceTypeTransactionalId, "weir/writer/allowed", kmsg.ACLOperationWrite)))
	r := open(t, c, func(o *remote.Options) {
		o.Client = []kgo.Opt{kgo.SASL(plain.Auth{User: "app", Pass: "secret"}.AsMechanism())}
	})
	seen := driver.Partition{Topic: "seen"}

	_, err := r.Topic(r.ctx, "hidden")
	says(t, err, `topic "hidden"`, "grant", "Describe")
	_, err = r.CreateTopic(r.ctx, "new", 1, driver.Plain, nil)
	says(t, err, `topic "new"`, "grant", "Create")
	says(t, r.Purge(r.ctx, seen, 0), `topic "seen"`, "grant", "Delete")
	_, err = r.Writer(r.ctx, "other")
	says(t, err, `transactional ID "weir/writer/other"`, "grant", "Write")

	w, err := r.Writer(r.ctx, "allowed")
	ok(t, err)
	defer w.Close()
	_, err = w.Commit(r.ctx, rows(seen, "a=1"))
	if says(t, err, `topic "seen"`, "grant", "Write"); driver.Interrupted(err) {
		t.Errorf("%v would be tried again for ever", err)
	}

	reader, err := r.Reader(r.ctx, seen, oldest, driver.ReadOptions{})
	ok(t, err)
	defer reader.Close()
	r.until("the reader fails", func() bool { _, err = reader.Poll(); return err != nil })
	says(t, err, `topic "seen"`, "grant", "Read")

	var worker drivertest.Worker
	member, err := r.Join(r.ctx, driver.Group{Name: "app"}, &worker)
	ok(t, err)
	defer member.Close()
	r.until("the member fails", func() bool { _, err = worker.State(); return err != nil })
	says(t, err, `group "app"`, "grant", "Read")
}

func TestNewTopicKeepsRecordsOfAnyTime(t *testing.T) {
	t.Parallel()
	r := open(t, kafkatest.New(t))
	p := r.topic("t", 1, driver.Plain, nil)
	var b batch.Builder
	b.Add(1, []byte("past"), nil, nil)
	b.Add(time.Now().AddDate(1, 0, 0).UnixMilli(), []byte("future"), nil, nil)
	r.commit(r.writer("w"), driver.Commit{Appends: []driver.Append{{Partition: p, Run: b.Take(nil)}}})
	r.want(p, oldest, "past", "future")
	if topic, err := r.Topic(r.ctx, p.Topic); err != nil || topic.Config["retention.ms"] != "-1" {
		t.Fatalf("the topic is %+v, %v", topic, err)
	}
}
