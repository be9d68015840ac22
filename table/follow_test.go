package table_test

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/table"
)

func (r *rig) follow(log *changelog.Log, options ...table.Option) *table.Follower[string, string] {
	r.Helper()
	f, err := table.Follow(r.ctx, log, "rows", serde.String(), serde.String(), options...)
	r.must(err)
	return f
}

// A stoppable driver's readers stand still while stop is locked, and then go on
// from their positions with no file open, as those of a stopped process might.
type stoppable struct {
	driver.Driver
	stop *sync.RWMutex
}

type stoppableReader struct {
	driver.Reader
	stop   *sync.RWMutex
	reopen func(driver.Position) (driver.Reader, error)
}

func (d stoppable) Reader(ctx context.Context, p driver.Partition, from driver.Position, o driver.ReadOptions) (driver.Reader, error) {
	reopen := func(at driver.Position) (driver.Reader, error) { return d.Driver.Reader(ctx, p, at, o) }
	inner, err := reopen(from)
	if err != nil {
		return nil, err
	}
	return &stoppableReader{inner, d.stop, reopen}, nil
}

func (r *stoppableReader) Poll() ([]batch.Record, error) {
	r.stop.RLock()
	defer r.stop.RUnlock()
	fresh, err := r.reopen(r.Position())
	if err != nil {
		return nil, err
	}
	r.Close()
	r.Reader = fresh
	return fresh.Poll()
}

func TestAStoppedFollowerLearnsOfACompactedDelete(t *testing.T) {
	r := newRig(t)
	rows := r.open()
	r.putAll(rows, map[string]string{"a": "1", "b": "2", "c": "3"})
	var stop sync.RWMutex
	follower := r.follow(r.openReadOnly(func(o *core.Options) {
		o.Wrap = func(d driver.Driver) driver.Driver { return stoppable{d, &stop} }
	}))
	next := r.watch(follower.View)
	r.expect(next, "a=1", "b=2", "c=3")

	func() {
		stop.Lock()
		defer stop.Unlock()
		r.must(rows.Delete(r.ctx, "b"))
		r.dropTombstones()
		if got := r.records(); !slices.Equal(got, []string{"a=1", "c=3"}) {
			t.Fatalf("the changelog still has %q", got)
		}
	}()
	r.must(follower.CatchUp(r.ctx))
	r.check(follower.View, map[string]string{"a": "1", "c": "3"})
	r.must(rows.Put(r.ctx, "last", "4"))
	r.expect(next, "b deleted", "last=4")
}

func TestAClosedFollowerMissesNoDelete(t *testing.T) {
	for name, options := range map[string][]table.Option{"cursor": nil, "no cursor": {table.NoCursor()}} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			rows := r.open()
			r.putAll(rows, map[string]string{"a": "1", "b": "2", "c": "3"})
			r.must(r.follow(r.log, options...).Close())
			r.must(errors.Join(rows.Delete(r.ctx, "b"), rows.Put(r.ctx, "c", "4"), rows.Put(r.ctx, "d", "5")))
			r.dropTombstones()
			if held := slices.Contains(r.records(), "b deleted"); held != (options == nil) {
				t.Errorf("the changelog has %q", r.records())
			}
			r.check(r.follow(r.log, options...).View, map[string]string{"a": "1", "c": "4", "d": "5"})
		})
	}
}

func TestARestoreBesidePassesBringsNoDeletedKeyBack(t *testing.T) {
	r := newRig(t)
	rows := r.open(table.TopicSettings(map[string]string{"segment.bytes": "256KiB"}))
	model := numbered(3000, strings.Repeat("v", 1000))
	r.putAll(rows, model)
	// After each step of the restore, delete keys that it has read, and drop their tombstones.
	doomed := slices.Collect(slices.Chunk(slices.Sorted(maps.Keys(model))[:30], 10))
	follower := r.follow(r.openReadOnly(), table.OnRestore(func(p table.Progress) {
		if p.Done == 0 || len(doomed) == 0 {
			return
		}
		for _, key := range doomed[0] {
			delete(model, key)
			if err := rows.Delete(r.ctx, key); err != nil {
				t.Error(err)
			}
		}
		doomed = doomed[1:]
		r.dropTombstones()
	}))
	r.must(follower.CatchUp(r.ctx))
	if len(model) == 3000 {
		t.Error("no pass ran during the restore")
	}
	r.check(follower.View, model)
}

func TestFollowersOfAPlainCompactedTopic(t *testing.T) {
	r := newRig(t)
	_, err := (*core.Log)(r.log).Ensure(r.ctx, "rows", 3, driver.Plain, map[string]string{"cleanup.policy": "compact"})
	r.must(err)
	first, second := r.follow(r.log), r.follow(r.log)
	model := numbered(20, "v")
	for key, value := range model {
		r.must(r.log.Append(r.ctx, changelog.Record{Topic: "rows", Key: []byte(key), Value: []byte(value)}))
	}
	for _, f := range []*table.Follower[string, string]{first, second} {
		r.must(f.CatchUp(r.ctx))
		r.check(f.View, model)
	}
	r.must(r.log.DeleteTopic(r.ctx, "rows"))
	if err := first.Wait(r.ctx); !errors.Is(err, driver.ErrNoTopic) {
		t.Errorf("after its topic was deleted: %v", err)
	}
	for range 2 {
		if err := first.Close(); !errors.Is(err, driver.ErrNoTopic) {
			t.Errorf("Close gave %v", err)
		}
	}
	if second.Wait(r.ctx) == nil {
		t.Error("the second follower was not stopped")
	}
	r.must(r.log.Close()) // which does not repeat the second's failure
}
