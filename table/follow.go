package table

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/schema"
	"github.com/weir/weir/internal/status"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/view"
	"github.com/weir/weir/serde"
)

// A Follower is a View of a compacted topic that keeps itself up to date. Each
// partition moves by itself, so a commit to several may show in one first.
type Follower[K, V any] struct {
	*View[K, V]
	follower *follower
}

// Follow keeps a local, read-only copy of any compacted topic, on a read-only
// log too. It returns once the copy has caught up, and ctx covers only that. A
// topic can have any number of followers.
//
// A follower that was away for so long that tombstones are gone reads the topic
// again, and passes on to its watchers only what differs.
func Follow[K, V any](ctx context.Context, log *changelog.Log, topic string, keys serde.Serde[K], values serde.Serde[V], options ...Option) (*Follower[K, V], error) {
	formats, err := describe(keys, values)
	var f *follower
	if err == nil {
		f, err = openFollower(ctx, (*core.Log)(log), topic, formats, options)
	}
	if err != nil {
		return nil, fmt.Errorf("following topic %q: %w", topic, err)
	}
	return &Follower[K, V]{newView(f.source, keys, values), f}, nil
}

// CatchUp waits until the view shows every commit that had returned before the call.
func (f *Follower[K, V]) CatchUp(ctx context.Context) error {
	return f.follower.source.Wrap(f.follower.catchUp(ctx))
}

// Wait returns the cause once the follower has failed, nil once it is closed,
// or the error of ctx.
func (f *Follower[K, V]) Wait(ctx context.Context) error { return f.follower.wait(ctx) }

// Close stops the follower, ends all reads, and returns why it failed if it did.
// The local copy stays, for a warm start. It is safe twice, and the log's Close
// closes the follower too.
func (f *Follower[K, V]) Close() error {
	f.follower.close()
	return f.follower.failure()
}

// A follower is a Follower without its types.
type follower struct {
	lifetime
	log    *core.Log
	source *view.Source
	shards []*store.Shard
	name   string // among all that is on its log
	unlist func() // takes it out of the log's status
}

// followers numbers the followers, each of which needs a name of its own on its log.
var followers atomic.Int64

func openFollower(ctx context.Context, log *core.Log, name string, formats schema.Topic, options []Option) (*follower, error) {
	c, err := configure(options)
	if err != nil {
		return nil, err
	}
	if len(c.settings) > 0 {
		return nil, errors.New("the option TopicSettings is for Open")
	}
	f := &follower{log: log, name: fmt.Sprintf("follower %d of topic %q", followers.Add(1), name), unlist: func() {}}
	ctx, opened, err := f.begin(ctx, log, f.name, f.close)
	if err != nil {
		return nil, err
	}
	err = f.open(ctx, name, formats, c)
	if opened(); err != nil {
		f.close()
		return nil, err
	}
	return f, nil
}

func (f *follower) open(ctx context.Context, name string, formats schema.Topic, c config) error {
	topic, err := f.log.Driver().Topic(ctx, name)
	switch {
	case err != nil:
		return err
	case !topic.Compacted():
		return fmt.Errorf("it has cleanup.policy=%s, and only a compacted topic is a table: set cleanup.policy=compact", topic.Config["cleanup.policy"])
	case c.partitions != 0 && c.partitions != topic.Partitions:
		return fmt.Errorf("it has %d partitions, not %d", topic.Partitions, c.partitions)
	}
	stored, described, err := f.log.Description(ctx, name)
	if described {
		err = schema.Readable(stored, formats)
	}
	if err != nil {
		return err
	}
	local, err := f.log.Store()
	if err != nil {
		return err
	}
	for p := range topic.Partitions {
		sh, err := local.Follower(ctx, topic, p, !c.noCursor)
		if err != nil {
			return err
		}
		f.shards = append(f.shards, sh)
	}
	var restored atomic.Bool
	f.unlist = f.log.Status().Add(f.name, func(s *status.Snapshot) {
		health := status.HealthOf(status.Restoring, unlessClosed(context.Cause(f.ctx)))
		if restored.Load() && health.State == status.Restoring {
			health.State = status.Running
		}
		s.Tables = append(s.Tables, store.Describe(status.Table{Name: name, Topic: name, Kind: status.Followed, Health: health}, f.shards))
	})
	progress := c.reporter(name)
	if err := store.RestoreAll(ctx, f.shards, progress.reach); err != nil {
		return err
	}
	restored.Store(true)
	progress.finish()
	source := c.source(topic, f.log.Clock())
	source.Anywhere = true // its writers may place keys in any way
	f.source = view.NewSource(source)
	for p, sh := range f.shards {
		f.source.Serve(p, sh)
		f.work.Go(func() {
			f.cancel(sh.Follow(f.ctx))
			f.source.Fail(context.Cause(f.ctx))
		})
	}
	if described {
		formats = stored
	}
	f.hide = f.log.Views().Add(view.Open{Source: f.source, Formats: formats, Follows: true, CatchUp: f.catchUp})
	return nil
}

func (f *follower) catchUp(ctx context.Context) error {
	if err := context.Cause(f.ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(f.ctx, func() { cancel(context.Cause(f.ctx)) })()
	bounds, err := f.log.Driver().Bounds(ctx, f.source.Config().Topic)
	if err != nil {
		return err
	}
	if len(bounds) != len(f.shards) {
		return fmt.Errorf("the topic now has %d partitions, not %d: follow it again", len(bounds), len(f.shards))
	}
	for p, sh := range f.shards {
		if err := sh.Await(ctx, bounds[p].End); err != nil {
			return err
		}
	}
	return nil
}

func (f *follower) wait(ctx context.Context) error {
	select {
	case <-f.ctx.Done():
		return f.failure()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (f *follower) failure() error { return f.source.Wrap(unlessClosed(context.Cause(f.ctx))) }

func (f *follower) close() {
	f.end(func() {
		f.unlist()
		for _, sh := range f.shards {
			sh.Release()
		}
	})
}
