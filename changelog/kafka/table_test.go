package kafka_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/kafkatest"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/table"
)

func openTable(t *testing.T, log *changelog.Log, name string, options ...table.Option) *table.Table[string, string] {
	t.Helper()
	opened, err := table.Open(patient(t), log, name, serde.String(), serde.String(), options...)
	ok(t, err)
	return opened
}

func wantRows(t *testing.T, view *table.View[string, string], want map[string]string) {
	t.Helper()
	got := map[string]string{}
	for row, err := range view.All(patient(t)) {
		ok(t, err)
		got[row.Key] = row.Value
	}
	if !maps.Equal(got, want) {
		t.Fatalf("the rows are %v, want %v", got, want)
	}
}

func TestSuccessorFencesATablesWriter(t *testing.T) {
	t.Parallel()
	ctx, c := patient(t), kafkatest.New(t)
	name := c.Name("profiles")
	first := openTable(t, open(t, c), name, table.Partitions(3))
	ok(t, first.Put(ctx, "a", "first"))
	ok(t, first.Put(ctx, "b", "first"))
	var followers []*table.Follower[string, string]
	for range 2 {
		follower, err := table.Follow(ctx, open(t, c, changelog.ReadOnly()), name, serde.String(), serde.String())
		ok(t, err)
		followers = append(followers, follower)
	}

	second := openTable(t, open(t, c), name)
	is(t, first.Put(ctx, "c", "zombie"), changelog.ErrFenced)
	ok(t, second.Put(ctx, "a", "second"))
	ok(t, second.Delete(ctx, "b"))
	wantRows(t, second.View, map[string]string{"a": "second"})
	for _, follower := range followers {
		ok(t, follower.CatchUp(ctx))
		wantRows(t, follower.View, map[string]string{"a": "second"})
	}
}

func TestChangelogThatIsNotCompactedIsRefused(t *testing.T) {
	t.Parallel()
	ctx, c := patient(t), kafkatest.New(t)
	log := open(t, c)
	ok(t, log.CreateTopic(ctx, c.Name("plain"), changelog.TopicConfig{}))
	_, err := table.Open(ctx, log, c.Name("plain"), serde.String(), serde.String())
	says(t, err, c.Name("plain"), "cleanup.policy=compact")
}

// A jumpyClock tells a time that only a test moves, so that no restore outlasts
// the tombstones' retention by accident. Its timers run as usual.
type jumpyClock struct {
	clock.System
	millis atomic.Int64
}

func (c *jumpyClock) Now() time.Time { return time.UnixMilli(c.millis.Load()) }

func TestTableAfterTheBrokerHasCompacted(t *testing.T) {
	t.Parallel()
	ctx, c, now := patient(t), kafkatest.New(t), new(jumpyClock)
	now.millis.Store(time.Now().UnixMilli())
	timed := func(o *core.Options) { o.Clock = now }
	eager := map[string]string{"segment.ms": "1", "delete.retention.ms": "100"}
	if c.Fake == nil {
		eager["min.cleanable.dirty.ratio"] = "0.0001"
	}
	name, dir, model, random := c.Name("rows"), t.TempDir(), map[string]string{}, rand.New(rand.NewPCG(1, 0))
	churn := func(rows *table.Table[string, string]) {
		for i := range 20 {
			now.millis.Add(2)
			ok(t, rows.Batch(ctx, func(b *table.Batch[string, string]) error {
				for range 5 {
					key := fmt.Sprint("key-", random.IntN(30))
					model[key] = fmt.Sprint(i)
					ok(t, b.Put(key, model[key]))
				}
				key := fmt.Sprint("key-", random.IntN(30))
				delete(model, key)
				return b.Delete(key)
			}))
		}
	}

	// One process keeps its state, which has a row that another then deletes.
	log := open(t, c, timed, changelog.StateDir(dir))
	rows := openTable(t, log, name, table.TopicSettings(eager))
	ok(t, rows.Put(ctx, "doomed", "1"))
	churn(rows)
	ok(t, log.Close())
	log = open(t, c, timed)
	rows = openTable(t, log, name)
	ok(t, rows.Delete(ctx, "doomed"))
	churn(rows)

	// A broker cleans a segment only once a newer one exists.
	model["filler"] = "1"
	for compacted := false; !compacted; {
		now.millis.Add(2)
		ok(t, rows.Put(ctx, "filler", "1"))
		ok(t, clock.Sleep(ctx, clock.System{}, 50*time.Millisecond))
		if c.Fake != nil {
			c.Fake.Compact()
		}
		left := 0
		for r, err := range log.Read(ctx, name) {
			if ok(t, err); string(r.Key) != "filler" {
				left++
			}
		}
		compacted = left == len(model)-1
	}
	ok(t, log.Close())

	now.millis.Add(1000)
	wantRows(t, openTable(t, open(t, c, timed), name).View, model)
	wantRows(t, openTable(t, open(t, c, timed, changelog.StateDir(dir)), name).View, model)
}
