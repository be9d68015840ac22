// Package store keeps local copies of changelog partitions, called shards, in
// one Pebble database and within one memory budget.
//
// A shard holds committed rows only. New ones, from a commit or a restore, go
// into a layer in memory. A flush sorts the layers of all shards, writes them
// as sstables, and ingests those together with each shard's position. That
// ingest is the commit point: after a crash a shard is exactly its changelog up
// to the stored position, and goes on from there.
//
// In Pebble, with numbers in big-endian order:
//
//	0 (4 bytes), shard number (4)  ->  the shard's record, as JSON
//	shard number (4), 1, row key   ->  time (8), row value
//
// Everything is safe for concurrent use, but for a [Snapshot] and a [Stage].
// Locks are taken in this order: Store.writing, Store.mu, each Shard.mu by
// rising number, and then those of package disk.
package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/store/disk"
	"github.com/weir/weir/internal/store/layer"
	"github.com/weir/weir/internal/vfs"
)

// A Row is a key's value, and the time of its record. Where changes are passed,
// a nil Value is a tombstone.
type Row = layer.Row

// Options configure a [Store]. Dir and Driver are required.
type Options struct {
	Dir    string
	FS     vfs.FS
	Driver driver.Driver
	Budget int64 // in bytes; zero means DefaultBudget
	Clock  clock.Clock
	Logger *slog.Logger
	// Restoring, if not nil, is told when a restore begins, and how it ends.
	Restoring func(context.Context, driver.Partition) (end func(offsets int64, err error))
}

// A Store is the local state of one log.
type Store struct {
	driver driver.Driver
	traits driver.Traits
	clock  clock.Clock
	logger *slog.Logger
	disk   *disk.Disk
	budget budget
	census census

	restoring func(context.Context, driver.Partition) func(int64, error) // may be nil

	ctx       context.Context // ends at Close
	stop      context.CancelCauseFunc
	work      sync.WaitGroup
	wake      chan struct{} // of the maintenance loop
	flushDue  atomic.Bool
	closeOnce sync.Once

	writing token // held while Pebble is changed
	repairs int   // guarded by writing
	cursors cursors
	erasing token

	mu       sync.Mutex
	shards   map[uint32]*Shard
	named    map[name]*Shard // all but the scratch shards
	lastID   uint32
	erasures map[string]int64 // by topic
}

// A name is how a shard is found again.
type name struct {
	driver.Partition
	follower int // zero for the copy of a writer or standby
}

// Open opens the store in a folder. It drops what came from another log.
func Open(o Options) (*Store, error) {
	s := &Store{
		driver: o.Driver, traits: o.Driver.Traits(), restoring: o.Restoring,
		clock:  cmp.Or[clock.Clock](o.Clock, clock.System{}),
		logger: cmp.Or(o.Logger, slog.New(slog.DiscardHandler)),
		wake:   make(chan struct{}, 1), writing: newToken(), erasing: newToken(),
		cursors: cursors{moving: newToken()},
		shards:  map[uint32]*Shard{}, named: map[name]*Shard{}, erasures: map[string]int64{},
	}
	s.budget.total = cmp.Or(o.Budget, DefaultBudget)
	var err error
	s.disk, err = disk.Open(disk.Options{
		Dir: o.Dir, FS: cmp.Or[vfs.FS](o.FS, vfs.OS), CacheBytes: s.budget.blocks(), Logger: s.logger, Wake: s.wake,
	})
	if err != nil {
		return nil, err
	}
	s.ctx, s.stop = context.WithCancelCause(context.Background())
	if err = s.loadRecords(); err == nil {
		s.work.Go(s.maintain)
		s.work.Go(s.patrol)
		err = s.finishErasures()
	}
	if err != nil {
		_ = s.Close()
		return nil, err
	}
	return s, nil
}

// Close flushes, and closes the store. It is safe twice.
func (s *Store) Close() (err error) {
	s.closeOnce.Do(func() {
		closed := fmt.Errorf("local state in %s: %w", s.disk.Dir, driver.ErrClosed)
		s.mu.Lock()
		s.stop(closed)
		s.mu.Unlock()
		s.work.Wait()
		ctx := context.Background()
		if err = s.Flush(ctx); errors.Is(err, disk.ErrDamaged) {
			err = nil // the next Open starts afresh
		}
		err = errors.Join(err, s.shutDown(closed))
		s.cursors.close()
	})
	return err
}

// shutDown ends every shard, and closes the disk.
func (s *Store) shutDown(cause error) error {
	s.writing.wait()
	defer s.writing.release()
	for _, sh := range s.list() {
		sh.end(cause)
	}
	return s.disk.Close()
}

// spawn runs f until the store closes, unless it has closed.
func (s *Store) spawn(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() == nil {
		s.work.Go(f)
	}
}

func (s *Store) err() error { return cmp.Or(s.disk.Err(), context.Cause(s.ctx)) }

// list returns all shards, by number.
func (s *Store) list() []*Shard {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.SortedFunc(maps.Values(s.shards), byNumber)
}

func byNumber(a, b *Shard) int { return cmp.Compare(a.id, b.id) }

// Shard returns the local copy of a changelog partition, for its one user, a
// writer or a standby. A copy of an earlier topic of that name is dropped.
func (s *Store) Shard(ctx context.Context, topic driver.Topic, partition int) (*Shard, error) {
	return s.use(ctx, topic, partition, 0, true)
}

// Follower returns a copy of a partition that nobody else is using. With
// cursor, it holds tombstones back until it has stored them, where the log
// allows that.
func (s *Store) Follower(ctx context.Context, topic driver.Topic, partition int, cursor bool) (*Shard, error) {
	for follower := 1; ; follower++ {
		if sh, err := s.use(ctx, topic, partition, follower, cursor); !errors.Is(err, errInUse) {
			return sh, err
		}
	}
}

var errInUse = errors.New("its local copy is in use: close the table or app that has it first")

func (s *Store) use(ctx context.Context, topic driver.Topic, partition, follower int, cursor bool) (*Shard, error) {
	if err := s.drop(ctx, s.stale(topic), deleted); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.err(); err != nil {
		return nil, err
	}
	n := name{driver.Partition{Topic: topic.Name, Index: partition}, follower}
	sh := s.named[n]
	if sh == nil {
		sh = s.add(s.lastID+1, record{
			Topic: topic.Name, TopicID: topic.ID, Partition: partition, Follower: follower,
			Offset: driver.Oldest, Erasures: s.erasures[topic.Name],
		})
	}
	if sh.inUse.Swap(true) {
		return nil, fmt.Errorf("topic %q, partition %d: %w", topic.Name, partition, errInUse)
	}
	sh.hasCursor.Store(cursor)
	return sh, nil
}

// stale returns the shards of earlier topics of the same name.
func (s *Store) stale(topic driver.Topic) (shards []*Shard) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for n, sh := range s.named {
		if n.Topic == topic.Name && sh.topicID != topic.ID {
			shards = append(shards, sh)
		}
	}
	return shards
}

// add is called with mu held.
func (s *Store) add(id uint32, r record) *Shard {
	sh := &Shard{
		store: s, id: id, topicID: r.TopicID, scratch: r.Scratch,
		name:     name{driver.Partition{Topic: r.Topic, Index: r.Partition}, r.Follower},
		position: r.position(), flushed: r.position(), cursorAt: driver.Oldest,
		rows: r.Rows, erasures: r.Erasures,
	}
	sh.hasCursor.Store(r.Cursor)
	s.shards[id], s.lastID = sh, max(s.lastID, id)
	if !r.Scratch {
		s.named[sh.name] = sh
	}
	return sh
}

// Held returns how far the writer's or standby's copy of a partition has got,
// whether it is in use or not.
func (s *Store) Held(topic driver.Topic, partition int) (offset int64, ok bool) {
	s.mu.Lock()
	sh := s.named[name{Partition: driver.Partition{Topic: topic.Name, Index: partition}}]
	s.mu.Unlock()
	if sh == nil || sh.topicID != topic.ID {
		return 0, false
	}
	offset = sh.Position().Offset
	return max(offset, 0), offset != driver.Oldest
}

// Drop removes the shards of a topic that was deleted.
func (s *Store) Drop(ctx context.Context, topic string) error {
	return s.drop(ctx, s.stale(driver.Topic{Name: topic}), deleted)
}

// deleted is what the user of a dropped shard is told.
func deleted(sh *Shard) error {
	return fmt.Errorf("topic %q was deleted while it was in use: %w: open its table or app again", sh.name.Topic, driver.ErrNoTopic)
}

// drop ends shards, and removes them from Pebble.
func (s *Store) drop(ctx context.Context, shards []*Shard, cause func(*Shard) error) error {
	if len(shards) == 0 {
		return nil
	}
	if err := s.writing.acquire(ctx); err != nil {
		return err
	}
	defer s.writing.release()
	if err := s.err(); err != nil {
		return err
	}
	records, rows := s.disk.NewWriter(), s.disk.NewWriter()
	for _, sh := range slices.SortedFunc(slices.Values(shards), byNumber) {
		s.mu.Lock()
		delete(s.shards, sh.id)
		if s.named[sh.name] == sh {
			delete(s.named, sh.name)
		}
		s.mu.Unlock()
		sh.end(cause(sh))
		sh.remove(records, rows)
	}
	return s.mend(s.disk.Ingest(records, rows))
}

// A token is a lock that can be waited for with a context.
type token chan struct{}

func newToken() token    { return make(token, 1) }
func (t token) wait()    { t <- struct{}{} }
func (t token) release() { <-t }

func (t token) acquire(ctx context.Context) error {
	select {
	case t <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
