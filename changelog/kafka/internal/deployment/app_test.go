package deployment

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/internal/kafkatest"
	"github.com/weir/weir/stream"
	"github.com/weir/weir/table"
)

func TestInstancesShareTheWork(t *testing.T) {
	t.Parallel()
	s := newSite(t, kafkatest.New(t))
	s.createTopics(s.log)
	s.feed(s.log, 500)
	first := s.start(s.open(), stream.Standbys(1))
	s.ok(first.CatchUp(s.ctx))
	second := s.start(s.open(), stream.Standbys(1))
	s.until("the second instance has work", func() bool {
		s.feed(s.log, 50)
		return second.Stats().Processed > 0
	})
	s.ok(second.CatchUp(s.ctx))
	s.until("a word is counted at one instance, and the other says so", func() bool {
		_, here, errHere := first.View(first.counts).Get(s.ctx, "word-1")
		_, there, errThere := second.View(second.counts).Get(s.ctx, "word-1")
		return here && errors.Is(errThere, table.ErrElsewhere) || there && errors.Is(errHere, table.ErrElsewhere)
	})

	s.feed(s.log, 500)
	s.ok(first.Close())
	s.feed(s.log, 500)
	s.wantExact(second)
}

func TestAppGoesOnWithoutItsGroupOffsets(t *testing.T) {
	t.Parallel()
	s := newSite(t, kafkatest.New(t))
	s.createTopics(s.log)
	s.feed(s.log, 300)
	app := s.start(s.open())
	s.ok(app.CatchUp(s.ctx))
	s.ok(app.Close())
	if offsets, _ := s.group(); len(offsets) != 2*partitions {
		t.Fatalf("the group's offsets are %v", offsets)
	}

	// Deleting a group leaves what its expiry does.
	admin := kadm.NewClient(s.Client(t))
	s.until("the group's offsets are gone", func() bool {
		_, _ = admin.DeleteGroup(s.ctx, s.name("app"))
		offsets, _ := s.group()
		return len(offsets) == 0
	})
	s.feed(s.log, 300)
	s.wantExact(s.start(s.open()))
}

func TestCopiedAppGoesOn(t *testing.T) {
	t.Parallel()
	s := newSite(t, kafkatest.New(t))
	embedded, err := changelog.Open(t.TempDir())
	s.ok(err)
	defer embedded.Close()
	s.createTopics(embedded)
	app := s.start(embedded)
	for range 3 {
		s.feed(embedded, 300)
		s.ok(app.CatchUp(s.ctx))
	}
	s.ok(app.Close())
	_, err = embedded.Compact(s.ctx, s.topicOf(embedded, "changelog"))
	s.ok(err)
	s.feed(embedded, 200) // which the app has yet to read

	_, err = changelog.Copy(s.ctx, s.log, embedded)
	s.ok(err)
	s.feed(s.log, 100)
	app = s.start(s.open())
	s.wantExact(app)
	s.ok(app.Close())
	if got := app.Stats().Processed; got > 2*300 {
		t.Fatalf("the app processed %d records, and had 300 left for each of two stages", got)
	}
}

// topicOf returns the name of the app's changelog or repartition topic.
func (s *site) topicOf(log *changelog.Log, kind string) string {
	s.Helper()
	names, err := log.Topics(s.ctx)
	s.ok(err)
	i := slices.IndexFunc(names, func(name string) bool { return strings.HasPrefix(name, s.name("app")) && strings.HasSuffix(name, kind) })
	if i < 0 {
		s.Fatalf("no %s topic among %q", kind, names)
	}
	return names[i]
}

func TestConsumedRepartitionRecordsArePurged(t *testing.T) {
	t.Parallel()
	s := newSite(t, kafkatest.New(t))
	s.createTopics(s.log)
	s.start(s.open())
	name := s.topicOf(s.log, "repartition")
	s.until("every partition has been purged", func() bool {
		s.feed(s.log, 20)
		topic, err := s.log.Topic(s.ctx, name)
		s.ok(err)
		return !slices.ContainsFunc(topic.Extents, func(e changelog.Extent) bool { return e.Start == 0 })
	})
}

func TestChangedTopicsStopTheApp(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		change func(*site, *kadm.Client)
		says   []string
	}{
		"more partitions": {func(s *site, admin *kadm.Client) {
			_, err := admin.UpdatePartitions(s.ctx, partitions+1, s.name("words"))
			s.ok(err)
			s.until("the topic has grown", func() bool {
				topic, err := s.log.Topic(s.ctx, s.name("words"))
				return err == nil && topic.Partitions > partitions
			})
		}, []string{"partitions"}},
		"a changelog that is not compacted": {func(s *site, _ *kadm.Client) {
			s.ok(s.log.AlterTopic(s.ctx, s.topicOf(s.log, "changelog"), changelog.TopicConfig{Settings: map[string]string{"cleanup.policy": "delete"}}))
		}, []string{"set cleanup.policy=compact"}},
		"a recreated input": {func(s *site, admin *kadm.Client) {
			_, err := admin.DeleteTopic(s.ctx, s.name("words"))
			s.ok(err)
			s.until("the topic is back", func() bool {
				return s.log.CreateTopic(s.ctx, s.name("words"), changelog.TopicConfig{Partitions: partitions}) == nil
			})
			s.feed(s.open(), 1000)
		}, []string{"created again", "reset"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, kafkatest.New(t))
			s.createTopics(s.log)
			s.feed(s.log, 100)
			app := s.start(s.open())
			s.ok(app.CatchUp(s.ctx))
			s.ok(app.Close())

			test.change(s, kadm.NewClient(s.Client(t)))
			b, _ := wordCount(s.Prefix)
			again, err := b.Start(s.ctx, s.open(changelog.Logger(quiet)))
			if err == nil {
				err = again.Wait(s.ctx)
			}
			s.says(err, test.says...)
		})
	}
}
