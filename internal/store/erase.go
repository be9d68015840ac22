package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/store/disk"
)

// erasuresCursor counts a topic's erasures, in the data of a cursor on its
// first partition. A store that was closed during one learns of it there.
const erasuresCursor = "_weir_erasures"

// Erase removes from the store's files every value of the topic that its
// changelog has since replaced or deleted. It covers shards in use and idle
// ones, and ends their scans with [ErrErased]. Other stores of the same log do
// the same when they are next opened.
func (s *Store) Erase(ctx context.Context, topic driver.Topic) error {
	if err := s.erasing.acquire(ctx); err != nil {
		return err
	}
	defer s.erasing.release()
	s.mu.Lock()
	s.erasures[topic.Name]++
	count := s.erasures[topic.Name]
	s.mu.Unlock()
	if err := s.cursors.moving.acquire(ctx); err != nil {
		return err
	}
	err := s.commitCursors(ctx, []driver.Cursor{{
		Name: erasuresCursor, Partition: driver.Partition{Topic: topic.Name},
		Position: driver.Position{Offset: driver.Oldest}, Data: strconv.AppendInt(nil, count, 10),
	}})
	s.cursors.moving.release()
	if err != nil {
		return err
	}
	return s.purge(ctx, topic, count)
}

// finishErasures purges the topics that had an erasure while the store was closed.
func (s *Store) finishErasures() error {
	if !s.ownsLog() {
		return nil
	}
	cursors, err := s.driver.Cursors(s.ctx, erasuresCursor)
	if err != nil {
		return err
	}
	for _, c := range cursors {
		count, _ := strconv.ParseInt(string(c.Data), 10, 64) // nonsense only costs a purge
		s.mu.Lock()
		s.erasures[c.Partition.Topic] = count
		s.mu.Unlock()
		if !slices.ContainsFunc(s.list(), func(sh *Shard) bool { return sh.name.Topic == c.Partition.Topic && sh.erasures != count }) {
			continue
		}
		topic, err := s.driver.Topic(s.ctx, c.Partition.Topic)
		if err == nil {
			err = s.purge(s.ctx, topic, count)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) purge(ctx context.Context, topic driver.Topic, count int64) error {
	var shards, useless []*Shard
	for _, sh := range s.list() {
		switch {
		case sh.name.Topic != topic.Name:
		case sh.scratch || sh.topicID != topic.ID:
			useless = append(useless, sh)
		default:
			shards = append(shards, sh)
		}
	}
	err := s.drop(ctx, useless, discarded)
	for _, sh := range shards {
		if err == nil && sh.Position().Offset != driver.Oldest {
			err = sh.Restore(ctx, nil)
		}
	}
	if err == nil {
		err = s.rewrite(ctx, shards)
	}
	if errors.Is(err, disk.ErrDamaged) { // the repair leaves no old file at all
		err = s.recover(ctx, err)
	}
	if err != nil {
		return fmt.Errorf("erasing from the local state of topic %q: %w", topic.Name, err)
	}
	for _, sh := range shards {
		sh.mu.Lock()
		sh.erasures, sh.dirty = count, sh.err == nil
		sh.mu.Unlock()
	}
	return s.Flush(ctx)
}

// rewrite makes Pebble replace every file that holds a row of the shards.
func (s *Store) rewrite(ctx context.Context, shards []*Shard) error {
	err := s.withWriting(ctx, func() error {
		if err := s.flush(); err != nil {
			return err
		}
		// A file that spans a shard is merged with all others that do, where
		// a tombstone alone could sink to the lowest level and stay.
		w := s.disk.NewWriter()
		for _, sh := range shards {
			sh.erased.Add(1)
			w.Delete(shardStart(sh.id))
			w.Delete(appendLimit(nil, sh.id))
			w.Cut()
		}
		return s.disk.Ingest(w)
	})
	if err == nil {
		err = s.disk.Compact(ctx)
	}
	if err != nil {
		return err
	}
	// The MANIFEST names the first and last key of each file, and Pebble keeps
	// the MANIFEST before the present one too. So two openings leave those
	// behind, and a third waits until they are removed.
	return s.withWriting(ctx, func() (err error) {
		for i := 0; i < 3 && err == nil; i++ {
			err = s.disk.Reopen()
		}
		return err
	})
}

func (s *Store) withWriting(ctx context.Context, f func() error) error {
	if err := s.writing.acquire(ctx); err != nil {
		return err
	}
	defer s.writing.release()
	if err := s.err(); err != nil {
		return err
	}
	return f()
}
