package deployment

import (
	"errors"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/kafkatest"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/stream"
)

// A stillClock tells one time, so that no reading outlasts the tombstones'
// retention by accident. Its timers run as usual.
type stillClock struct {
	clock.System
	now time.Time
}

func (c stillClock) Now() time.Time { return c.now }

func at(now time.Time) changelog.Option {
	return func(o *core.Options) { o.Clock = stillClock{now: now} }
}

func TestDeleteThatWasCompactedAwayWhileTheAppWasStopped(t *testing.T) {
	t.Parallel()
	s, now := newSite(t, kafkatest.New(t)), time.Now()
	topic, log := s.name("customers"), s.open(at(now))
	eager := map[string]string{"cleanup.policy": "compact", "segment.ms": "1", "delete.retention.ms": "100"}
	if s.Fake == nil {
		eager["min.cleanable.dirty.ratio"] = "0.0001"
	}
	s.ok(log.CreateTopic(s.ctx, topic, changelog.TopicConfig{Settings: eager}))
	write := func(key string, tombstone bool) {
		s.ok(log.Append(s.ctx, changelog.Record{Topic: topic, Key: []byte(key), Tombstone: tombstone, Time: time.Now()}))
	}
	b := stream.NewBuilder(s.name("app"))
	customers := b.Table(topic, serde.String(), serde.String()).Materialize("all")
	run := func(now time.Time, want ...string) {
		app, err := b.Start(s.ctx, s.open(at(now), changelog.Logger(quiet)), stream.CommitInterval(0))
		s.ok(err)
		s.ok(app.CatchUp(s.ctx))
		rows := map[string]bool{}
		for row, err := range app.View(customers).All(s.ctx) {
			s.ok(err)
			rows[row.Key] = true
		}
		if got := slices.Sorted(maps.Keys(rows)); !slices.Equal(got, want) {
			t.Fatalf("the table has %q, want %q", got, want)
		}
		s.ok(app.Close())
	}
	write("gone", false)
	write("kept", false)
	run(now, "gone", "kept")

	write("gone", true)
	s.until("the broker has dropped the tombstone", func() bool {
		if write("new", false); s.Fake != nil {
			s.Fake.Compact()
		}
		for r, err := range log.Read(s.ctx, topic) {
			if s.ok(err); string(r.Key) == "gone" {
				return false
			}
		}
		return true
	})
	later := now.Add(time.Minute)

	// A copy would hide from the app that it has missed something.
	folder, err := changelog.OpenMemory()
	s.ok(err)
	defer folder.Close()
	if _, err := changelog.Copy(s.ctx, folder, s.open(at(later)), topic); !errors.Is(err, changelog.ErrMissedDeletes) {
		t.Fatalf("copying the app's cursor gave %v", err)
	}
	run(later, "kept", "new")
}
