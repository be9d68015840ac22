package goldentest

import (
	"fmt"
	"strings"
	"time"

	"github.com/weir/weir/changelog"
)

var codecs = []string{"gzip", "snappy", "lz4", "zstd"}

func record(topic, key, value string, at int) changelog.Record {
	return changelog.Record{Topic: topic, Key: []byte(key), Value: []byte(value), Tombstone: value == "", Time: second(at)}
}

func (s site) append(records ...changelog.Record) { ok(s.T, s.log.Append(s.ctx, records...)) }

func (s site) create(topic string, c changelog.TopicConfig) {
	ok(s.T, s.log.CreateTopic(s.ctx, topic, c))
}

func (s site) compact(topic string) {
	_, err := s.log.Compact(s.ctx, topic)
	ok(s.T, err)
}

func (s site) writeTopics() {
	s.create("plain", changelog.TopicConfig{Partitions: 2})
	traced := record("plain", "ada", "one", 1)
	traced.Headers = []changelog.Header{{Name: "trace", Value: []byte("t-1")}}
	s.append(traced, record("plain", "bob", "two", 2), record("plain", "dee", "three", 3))

	// The first tombstone is dropped, and the second is held back by a cursor.
	s.create("compacted", changelog.TopicConfig{Policy: changelog.Compact, Settings: map[string]string{"delete.retention.ms": "0"}})
	s.append(record("compacted", "a", "old", 1), record("compacted", "b", "old", 2), record("compacted", "c", "old", 3))
	s.append(record("compacted", "a", "new", 4), record("compacted", "b", "", 5), record("compacted", "d", "new", 6), record("compacted", "c", "", 7))
	ok(s.T, s.log.Commit(s.ctx, nil, changelog.Cursor{Name: "holder", Topic: "compacted", Offset: 5, Data: []byte("note")}))
	s.compact("compacted")
	s.compact("compacted")

	s.create("retained", changelog.TopicConfig{Retention: time.Minute})
	s.append(record("retained", "a", "expired", 1))
	s.compact("retained")
	s.append(record("retained", "a", "kept", 2))

	for _, codec := range codecs {
		s.create(codec, changelog.TopicConfig{Compression: codec})
		s.append(record(codec, "a", strings.Repeat(codec, 200), 1), record(codec, "b", "short", 2))
	}

	s.create("doomed", changelog.TopicConfig{})
	s.append(record("doomed", "a", "gone", 1))
	ok(s.T, s.log.Commit(s.ctx, nil, changelog.Cursor{Name: "retired", Topic: "plain"}))
}

// writeTail makes the changes that the journal alone will hold.
func (s site) writeTail() {
	ok(s.T, s.log.DeleteTopic(s.ctx, "doomed"))
	ok(s.T, s.log.DeleteCursor(s.ctx, "retired"))
	ok(s.T, s.log.AlterTopic(s.ctx, "plain", changelog.TopicConfig{MaxMessageBytes: 4096}))
	s.create("fresh", changelog.TopicConfig{})
	ok(s.T, s.log.Commit(s.ctx,
		[]changelog.Record{record("plain", "ada", "four", 4), record("fresh", "a", "first", 5)},
		changelog.Cursor{Name: "reader", Topic: "plain", Partition: 1, Offset: 1}))
}

func (s site) records(topic string) []string {
	s.Helper()
	return lines(s, s.log.Read(s.ctx, topic), func(r changelog.Record) string {
		value := string(r.Value)
		if r.Tombstone {
			value = "deleted"
		}
		for _, h := range r.Headers {
			value += fmt.Sprintf(" %s:%s", h.Name, h.Value)
		}
		return fmt.Sprintf("%d/%d %s=%s @%v", r.Partition, r.Offset, r.Key, value, r.Time.Sub(epoch))
	})
}

var plain = []string{"0/0 bob=two @2s", "0/1 dee=three @3s", "1/0 ada=one trace:t-1 @1s", "1/1 ada=four @4s"}

func (s site) checkTopics() {
	s.wantSet("plain", s.records("plain"), plain...)
	s.want("compacted", s.records("compacted"), "0/3 a=new @4s", "0/5 d=new @6s", "0/6 c=deleted @7s")
	s.want("retained", s.records("retained"), "0/1 a=kept @2s")
	s.want("fresh", s.records("fresh"), "0/0 a=first @5s")
	for _, codec := range codecs {
		s.want(codec, s.records(codec), "0/0 a="+strings.Repeat(codec, 200)+" @1s", "0/1 b=short @2s")
		s.equal("the compression", s.topic(codec).Compression, codec)
	}
	s.equal("an altered setting", s.topic("plain").MaxMessageBytes, "4096")
	s.equal("the policy", s.topic("compacted").Policy, "compact")
	s.equal("the retention", s.topic("retained").Retention, "1m0s")
	_, err := s.log.Topic(s.ctx, "doomed")
	s.is(err, changelog.ErrNoTopic)

	s.want("a cursor with data", s.cursors("holder"), "compacted/0 at 5 note")
	s.want("a cursor of the tail", s.cursors("reader"), "plain/1 at 1 ")
	s.want("a deleted cursor", s.cursors("retired"))

	topics, err := s.core().Driver().Topics(s.ctx)
	ok(s.T, err)
	for _, topic := range topics {
		if damage, err := s.log.Verify(s.ctx, topic.Name); err != nil || len(damage) > 0 {
			s.Errorf("verifying %s: %v, %v", topic.Name, damage, err)
		}
	}
}

func (s site) topic(name string) changelog.Topic {
	topic, err := s.log.Topic(s.ctx, name)
	ok(s.T, err)
	return topic
}

func (s site) cursors(name string) (shown []string) {
	cursors, err := s.log.Cursors(s.ctx, name)
	ok(s.T, err)
	for _, c := range cursors {
		shown = append(shown, fmt.Sprintf("%s/%d at %d %s", c.Topic, c.Partition, c.Offset, c.Data))
	}
	return shown
}

// continueTopics appends and compacts where the stored log left off.
func (s site) continueTopics() {
	s.append(record("plain", "ada", "five", 8), record("compacted", "a", "newest", 8))
	s.wantSet("plain again", s.records("plain"), append([]string{"1/2 ada=five @8s"}, plain...)...)
	ok(s.T, s.log.DeleteCursor(s.ctx, "holder"))
	s.compact("compacted")
	s.want("compacted again", s.records("compacted"), "0/5 d=new @6s", "0/7 a=newest @8s")
}
