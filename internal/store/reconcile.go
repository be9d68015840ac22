package store

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/driver"
)

// A reconcile that compaction overtakes starts again: at once at first, and
// then, so as not to spin, with a pause.
const (
	eagerAttempts  = 8
	reconcilePause = time.Second
)

// ErrDiscarded ends a scratch shard.
var ErrDiscarded = errors.New("temporary rows were discarded by an erasure or a repair: try again")

func discarded(*Shard) error { return ErrDiscarded }

// newScratch returns an empty shard for rows of passing use.
func (s *Store) newScratch(p driver.Partition, topicID string) *Shard {
	s.mu.Lock()
	defer s.mu.Unlock()
	sh := s.add(s.lastID+1, record{Topic: p.Topic, TopicID: topicID, Partition: p.Index, Scratch: true, Offset: driver.Oldest})
	sh.err = s.err()
	return sh
}

// Scratch returns an empty copy of a partition that has no cursor, and is
// dropped at Release. An erasure or a repair ends it with [ErrDiscarded].
func (s *Store) Scratch(_ context.Context, topic driver.Topic, partition int) (*Shard, error) {
	return s.newScratch(driver.Partition{Topic: topic.Name, Index: partition}, topic.ID), s.err()
}

// reconcile reads the whole changelog into a scratch shard, and gives the shard
// what differs, at once. A crash leaves the shard as it was.
func (r reading) reconcile(ctx context.Context, cause error) error {
	sh, s := r.shard, r.shard.store
	for attempt := 1; ; attempt++ {
		s.logger.Info("reading a changelog again", "topic", sh.name.Topic, "partition", sh.name.Index, "cause", cause)
		if cause = r.reconcileOnce(ctx); errors.Is(cause, ErrDiscarded) {
			return errMoved
		}
		if !lostPlace(cause) {
			return cause
		}
		if attempt >= eagerAttempts {
			s.logger.Warn("compaction keeps overtaking a restore: raise the topic's delete.retention.ms", "topic", sh.name.Topic, "partition", sh.name.Index)
			if err := clock.Sleep(ctx, s.clock, reconcilePause); err != nil {
				return err
			}
		}
	}
}

func (r reading) reconcileOnce(ctx context.Context) error {
	sh, s := r.shard, r.shard.store
	if r.healer { // nobody has seen its rows yet, so it can start again from none
		return sh.startAgain(ctx)
	}
	if topic, err := s.driver.Topic(ctx, sh.name.Topic); err != nil || topic.ID != sh.topicID {
		return cmp.Or(err, deleted(sh))
	}
	fresh := s.newScratch(sh.name.Partition, sh.topicID)
	defer fresh.Release()
	if err := (reading{shard: fresh, progress: r.progress}).read(ctx); err != nil {
		return err
	}
	from := sh.Position()
	old, err := NewSnapshot(ctx, []*Shard{sh}, Range{}, nil)
	if err != nil {
		return err
	}
	defer old.Close()
	now, err := NewSnapshot(ctx, []*Shard{fresh}, Range{}, nil)
	if err != nil {
		return err
	}
	defer now.Close()
	err = s.load(ctx, []load{{shard: sh, from: from, to: fresh.Position(), changes: difference(old, now, s.clock.Now().UnixMilli())}})
	if errors.Is(err, ErrErased) {
		return errMoved
	}
	return err
}

// difference yields the changes that turn old into now. Its tombstones bear the given time.
func difference(old, now *Snapshot, millis int64) iter.Seq2[Row, error] {
	return func(yield func(Row, error) bool) {
		was, hasWas := old.Next()
		is, hasIs := now.Next()
		for (hasWas || hasIs) && old.Err() == nil && now.Err() == nil {
			order := bytes.Compare(was.Key, is.Key)
			if !hasIs {
				order = -1
			} else if !hasWas {
				order = 1
			}
			change, differs := is, order != 0 || was.Time != is.Time || !bytes.Equal(was.Value, is.Value)
			if order < 0 {
				change = Row{Key: was.Key, Time: millis}
			}
			if differs && !yield(change, nil) {
				return
			}
			if order <= 0 {
				was, hasWas = old.Next()
			}
			if order >= 0 {
				is, hasIs = now.Next()
			}
		}
		if err := cmp.Or(old.Err(), now.Err()); err != nil {
			yield(Row{}, fmt.Errorf("comparing with the changelog: %w", err))
		}
	}
}
