package drivertest

import (
	"slices"
	"strings"

	"github.com/weir/weir/internal/driver"
)

func topicsAreCreatedOnce(s *suite) {
	if traits := s.d.Traits(); traits.Identity == "" || traits.ReadOnly || traits.BatchBytes <= 0 {
		s.Fatalf("traits %+v", traits)
	}
	s.topic("b", 1, driver.Plain, nil)
	created, err := s.d.CreateTopic(s.ctx, s.prefix+"a", 3, driver.Plain, nil)
	s.ok(err)
	_, err = s.d.CreateTopic(s.ctx, s.prefix+"a", 3, driver.Plain, nil)
	s.is("creating a topic twice", err, driver.ErrTopicExists)

	found, err := s.d.Topic(s.ctx, created.Name)
	s.ok(err)
	if found.Name != s.prefix+"a" || found.Partitions != 3 || found.ID == "" || found.ID != created.ID {
		s.Fatalf("created %+v, found %+v", created, found)
	}
	bounds, err := s.d.Bounds(s.ctx, created.Name)
	s.ok(err)
	if len(bounds) != 3 || bounds[2].Start != 0 || bounds[2].End != 0 {
		s.Fatalf("a new topic has bounds %+v", bounds)
	}
	s.wantKeys(driver.Partition{Topic: created.Name, Index: 2}, oldest)

	topics, err := s.d.Topics(s.ctx)
	s.ok(err)
	topics = slices.DeleteFunc(topics, func(t driver.Topic) bool { return !strings.HasPrefix(t.Name, s.prefix) })
	if len(topics) != 2 || topics[0].ID != created.ID || topics[0].Config["cleanup.policy"] != "delete" || topics[1].Partitions != 1 {
		s.Fatalf("listed %+v", topics)
	}
	for _, name := range []string{"", "..", "a/b", strings.Repeat("x", 250)} {
		if _, err := s.d.CreateTopic(s.ctx, name, 1, driver.Plain, nil); err == nil {
			s.Errorf("created a topic named %q", name)
		}
	}
}

func rolesAndSettings(s *suite) {
	want := func(p driver.Partition, name, value string) {
		s.Helper()
		topic, err := s.d.Topic(s.ctx, p.Topic)
		s.ok(err)
		if topic.Config[name] != value {
			s.Errorf("%s has %s = %q, want %q", p.Topic, name, topic.Config[name], value)
		}
	}
	state := s.topic("state", 1, driver.Changelog, map[string]string{"delete.retention.ms": "7200000"})[0]
	want(state, "cleanup.policy", "compact")
	want(state, "delete.retention.ms", "7200000")
	between := s.topic("between", 1, driver.Repartition, nil)[0]
	want(between, "cleanup.policy", "delete")
	want(between, "retention.ms", "-1")

	s.ok(s.d.AlterTopic(s.ctx, state.Topic, map[string]string{"segment.ms": "60000"}))
	want(state, "segment.ms", "60000")
	want(state, "delete.retention.ms", "7200000")
	if err := s.d.AlterTopic(s.ctx, state.Topic, map[string]string{"cleanup.policy": "shred"}); err == nil {
		s.Error("a wrong value was accepted")
	}
	if _, err := s.d.CreateTopic(s.ctx, s.prefix+"odd", 1, driver.Plain, map[string]string{"retension.ms": "1"}); err == nil {
		s.Error("a wrong setting was accepted")
	}
}

func missingTopic(s *suite) {
	p := driver.Partition{Topic: s.prefix + "missing"}
	_, err := s.d.Topic(s.ctx, p.Topic)
	s.is("Topic", err, driver.ErrNoTopic)
	_, err = s.d.Bounds(s.ctx, p.Topic)
	s.is("Bounds", err, driver.ErrNoTopic)
	_, err = s.d.OffsetAt(s.ctx, p, 0)
	s.is("OffsetAt", err, driver.ErrNoTopic)
	_, err = s.d.Reader(s.ctx, p, oldest, driver.ReadOptions{})
	s.is("Reader", err, driver.ErrNoTopic)
	s.is("Purge", s.d.Purge(s.ctx, p, 1), driver.ErrNoTopic)
	s.is("AlterTopic", s.d.AlterTopic(s.ctx, p.Topic, map[string]string{"retention.ms": "1000"}), driver.ErrNoTopic)
	s.is("DeleteTopic", s.d.DeleteTopic(s.ctx, p.Topic), driver.ErrNoTopic)

	beyond := s.partition()
	beyond.Index = 1
	if _, err := s.d.Reader(s.ctx, beyond, oldest, driver.ReadOptions{}); err == nil {
		s.Error("opened a reader on a partition that the topic lacks")
	}
	if _, err := s.writer("").Commit(s.ctx, driver.Commit{Appends: []driver.Append{keys(beyond, "a")}}); err == nil {
		s.Error("appended to a partition that the topic lacks")
	}
}

func deletedTopicStartsAfresh(s *suite) {
	p, w, name := s.partition(), s.writer("w"), s.prefix+"reader"
	first, err := s.d.Topic(s.ctx, p.Topic)
	s.ok(err)
	_, err = w.Commit(s.ctx, driver.Commit{
		Appends: []driver.Append{keys(p, "old")},
		Cursors: []driver.Cursor{{Name: name, Partition: p}},
	})
	s.ok(err)
	s.ok(s.d.DeleteTopic(s.ctx, p.Topic))
	_, err = s.d.Topic(s.ctx, p.Topic)
	s.is("a deleted topic", err, driver.ErrNoTopic)
	if cursors := s.cursors(name); len(cursors) != 0 {
		s.Fatalf("cursors outlived their topic: %+v", cursors)
	}

	second, err := s.d.CreateTopic(s.ctx, p.Topic, 1, driver.Plain, nil)
	s.ok(err)
	if second.ID == first.ID {
		s.Fatalf("both topics have the ID %q", first.ID)
	}
	s.commit(s.writer("w"), keys(p, "new"))
	s.wantKeys(p, oldest, "new")
}

func purgeKeepsLaterRecords(s *suite) {
	p, w := s.topic("between", 1, driver.Repartition, nil)[0], s.writer("w")
	consumed := s.commit(w, keys(p, "a", "b")).Ends[p]
	s.commit(w, keys(p, "c"))
	s.ok(s.d.Purge(s.ctx, p, consumed.Offset))
	s.ok(s.d.Purge(s.ctx, p, 1)) // a purge that comes late does no harm
	if start := s.bounds(p).Start; start > consumed.Offset {
		s.Fatalf("purging below %d moved the start to %d", consumed.Offset, start)
	}
	s.wantKeys(p, consumed, "c")
}

func closedDriverRefuses(s *suite) {
	p, w := s.partition(), s.writer("w")
	s.ok(s.d.Close())
	s.ok(s.d.Close())
	_, err := s.d.Bounds(s.ctx, p.Topic)
	s.is("Bounds", err, driver.ErrClosed)
	_, err = s.d.CreateTopic(s.ctx, s.prefix+"late", 1, driver.Plain, nil)
	s.is("CreateTopic", err, driver.ErrClosed)
	_, err = s.d.Reader(s.ctx, p, oldest, driver.ReadOptions{})
	s.is("Reader", err, driver.ErrClosed)
	_, err = w.Commit(s.ctx, driver.Commit{Appends: []driver.Append{keys(p, "a")}})
	s.is("Commit", err, driver.ErrClosed)
}
