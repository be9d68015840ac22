package store

import (
	"context"
	"errors"
	"fmt"

	"github.com/weir/weir/internal/store/disk"
)

// maxRepairs is how often an open store is rebuilt before its disk is taken to have failed.
const maxRepairs = 8

var errRebuilt = fmt.Errorf("%w, since the local state was damaged and is being restored: watch again", ErrBehind)

// mend returns err, unless it is about damage. Then it empties the store, and
// restores the shards in use, whose users wait meanwhile. writing is held.
func (s *Store) mend(err error) error {
	if !errors.Is(err, disk.ErrDamaged) || s.ctx.Err() != nil {
		return err
	}
	if !s.disk.Damaged() {
		return s.err() // another call has mended it
	}
	if s.repairs++; s.repairs > maxRepairs {
		return s.disk.Fail(fmt.Errorf("it was found damaged %d times", s.repairs))
	}
	healings := map[*Shard]chan struct{}{}
	for _, sh := range s.list() {
		sh.stored = false
		if sh.scratch {
			sh.end(ErrDiscarded)
			continue
		}
		sh.mu.Lock()
		sh.empty(errRebuilt)
		if sh.inUse.Load() || sh.healing != nil {
			healings[sh] = make(chan struct{})
			sh.setHealing(healings[sh])
		}
		sh.mu.Unlock()
	}
	if err := s.disk.Reset(); err != nil {
		return err
	}
	for sh, healing := range healings {
		s.spawn(func() { sh.heal(healing) })
	}
	return nil
}

func (sh *Shard) heal(healing chan struct{}) {
	s := sh.store
	if err := (reading{shard: sh, healer: true}).run(s.ctx); err != nil {
		// Its next user gets a new shard, and tries again.
		_ = s.drop(s.ctx, []*Shard{sh}, func(*Shard) error { return err })
		return
	}
	sh.mu.Lock()
	defer sh.mu.Unlock()
	if sh.healing == healing {
		sh.setHealing(nil)
	}
}

// startAgain empties a shard that is being healed.
func (sh *Shard) startAgain(ctx context.Context) error {
	s := sh.store
	if err := s.writing.acquire(ctx); err != nil {
		return err
	}
	defer s.writing.release()
	sh.mu.Lock()
	healing := sh.healing != nil
	if healing {
		sh.empty(errRebuilt)
	}
	sh.mu.Unlock()
	if !healing {
		return errMoved
	}
	records, rows := s.disk.NewWriter(), s.disk.NewWriter()
	sh.remove(records, rows)
	return s.mend(s.disk.Ingest(records, rows))
}
