package store

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/store/disk"
	"github.com/weir/weir/internal/store/layer"
)

// A Shard is the local copy of one changelog partition.
type Shard struct {
	store   *Store
	id      uint32
	name    name
	topicID string
	scratch bool // dropped after use, and after a crash

	inUse     atomic.Bool
	hasCursor atomic.Bool
	erased    atomic.Int64 // how many erasures have ended its snapshots
	stored    bool         // whether Pebble has its record; guarded by Store.writing
	cursorAt  int64        // guarded by cursors.moving

	mu         sync.Mutex
	err        error           // why it can be used no more
	healing    chan struct{}   // not nil while it is restored after damage; closed then
	position   driver.Position // that of the rows in all three places below
	moved      chan struct{}   // if not nil, closed when position changes
	growing    *layer.Layer    // the newest rows
	flushing   *layer.Layer    // older rows, on their way to Pebble
	flushed    driver.Position // that of the rows in Pebble
	rows       int64           // roughly how many Pebble has; zero only if it has none
	dirty      bool            // whether its record is out of date
	tombstones bool            // whether growing has any
	erasures   int64           // how many of its topic's erasures it has been through
	filter     filterState
	watchers   []*Watcher
	figures    figures
}

// Partition is the partition that the shard is a copy of.
func (sh *Shard) Partition() driver.Partition { return sh.name.Partition }

// Position is how much of the changelog the shard holds.
func (sh *Shard) Position() driver.Position {
	sh.mu.Lock()
	defer sh.mu.Unlock()
	return sh.position
}

// Release ends this use of the shard. Its rows stay, for a warm start, unless
// it is a scratch shard.
func (sh *Shard) Release() {
	sh.mu.Lock()
	sh.figures.restored = false
	sh.mu.Unlock()
	sh.inUse.Store(false)
	if sh.scratch {
		_ = sh.store.drop(sh.store.ctx, []*Shard{sh}, discarded) // or else the next Open drops it
	}
}

// end makes all further use of the shard fail. Store.writing is held.
func (sh *Shard) end(cause error) {
	sh.mu.Lock()
	defer sh.mu.Unlock()
	sh.err = cmp.Or(sh.err, cause)
	sh.empty(cause)
	sh.setHealing(nil)
}

// empty forgets all rows, and ends the watchers. Store.writing and mu are held.
func (sh *Shard) empty(cause error) {
	sh.store.budget.growing.Add(-sh.growing.Size())
	sh.store.budget.flushing.Add(-sh.flushing.Size())
	sh.moveTo(driver.Position{Offset: driver.Oldest})
	sh.growing, sh.flushing, sh.rows, sh.dirty, sh.tombstones = nil, nil, 0, false, false
	sh.flushed = sh.position
	sh.dropFilters()
	for _, w := range sh.watchers {
		w.Fail(cause)
	}
}

func (sh *Shard) setHealing(healing chan struct{}) {
	if sh.healing != nil {
		close(sh.healing)
	}
	sh.healing = healing
}

// lock locks the shard once it can be read.
func (sh *Shard) lock(ctx context.Context) error { return lockAll(ctx, []*Shard{sh}) }

// lockAll locks shards, which are in order, once all can be read.
func lockAll(ctx context.Context, shards []*Shard) error {
	for i := 0; i < len(shards); i++ {
		sh := shards[i]
		sh.mu.Lock()
		err, healing := sh.err, sh.healing
		if err == nil && healing == nil {
			continue
		}
		unlockAll(shards[:i+1])
		if err != nil {
			return err
		}
		select {
		case <-healing:
			i = -1
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

func unlockAll(shards []*Shard) {
	for _, sh := range shards {
		sh.mu.Unlock()
	}
}

func inLockOrder(shards []*Shard) []*Shard {
	return slices.Compact(slices.SortedFunc(slices.Values(shards), byNumber))
}

// Get returns a key's row, with its Value appended to buf[:0].
func (sh *Shard) Get(key, buf []byte) (Row, bool, error) {
	return sh.GetContext(context.Background(), key, buf)
}

// GetContext is Get, but stops waiting for a repair when ctx ends.
func (sh *Shard) GetContext(ctx context.Context, key, buf []byte) (Row, bool, error) {
	if buf == nil {
		buf = []byte{} // an empty value is no tombstone
	}
	for {
		row, ok, err := sh.get(ctx, key, buf[:0])
		if err == nil {
			return row, ok, nil
		}
		if err = sh.store.recover(ctx, err); err != nil {
			return Row{}, false, err
		}
	}
}

func (sh *Shard) get(ctx context.Context, key, buf []byte) (Row, bool, error) {
	hash := layer.Hash(key)
	if err := sh.lock(ctx); err != nil {
		return Row{}, false, err
	}
	row, ok := sh.growing.Get(key, hash)
	if !ok {
		row, ok = sh.flushing.Get(key, hash)
	}
	if ok || sh.rows == 0 || !sh.filter.current.mayHave(hash) {
		sh.figures.hits++
		sh.mu.Unlock()
		if row.Value == nil {
			return Row{}, false, nil
		}
		return Row{Key: key, Value: append(buf, row.Value...), Time: row.Time}, true, nil
	}
	sh.figures.misses++
	it, err := sh.store.disk.Acquire()
	sh.mu.Unlock()
	if err != nil {
		return Row{}, false, err
	}
	err = it.Get(appendKey(it.Spare(prefixSize+len(key)), sh.id, key), func(value []byte) {
		row, ok = Row{Key: key, Value: append(buf, value[timeSize:]...), Time: int64(be.Uint64(value))}, true
	})
	it.Release()
	if !ok && err == nil {
		sh.missed()
	}
	return row, ok, err
}

// An Update is rows that were just committed to a shard's changelog.
type Update struct {
	Shard *Shard
	Run   batch.Run
	End   driver.Position // from the commit's receipt
}

// Apply adds committed rows to their shards, which were restored before the
// commit. Readers see all the updates at once. It copies what it keeps, and
// waits for a flush if the budget is spent.
func (s *Store) Apply(updates ...Update) error {
	if err := s.makeRoom(s.ctx); err != nil {
		return err
	}
	shards := make([]*Shard, len(updates))
	for i, u := range updates {
		shards[i] = u.Shard
	}
	shards = inLockOrder(shards)
	if err := lockAll(s.ctx, shards); err != nil {
		return err
	}
	var behind []*Shard
	for _, sh := range shards {
		if !sh.apply(updates) {
			behind = append(behind, sh)
		}
	}
	unlockAll(shards)
	for _, sh := range behind {
		if err := sh.Restore(s.ctx, nil); err != nil {
			return err
		}
	}
	return nil
}

// apply takes the updates that are this shard's, unless the changelog has
// records before them that the shard lacks, such as those of an erasure.
func (sh *Shard) apply(updates []Update) (ok bool) {
	end, records := sh.position, 0
	for i := range updates {
		if u := &updates[i]; u.Shard == sh && u.End.Offset > sh.position.Offset {
			records += u.Run.Records
			if u.End.Offset > end.Offset {
				end = u.End
			}
		}
	}
	// Only on a log that is not shared are offsets free of gaps.
	if records > 0 && !sh.store.traits.Shared && end.Offset-int64(records) != max(sh.position.Offset, 0) {
		return false
	}
	scratch := recordLists.Get().(*[]batch.Record)
	for i := range updates {
		if u := &updates[i]; u.Shard == sh && u.End.Offset > sh.position.Offset {
			for b := range u.Run.Batches() {
				*scratch, _ = b.AppendRecords((*scratch)[:0]) // a Builder made them
				sh.put(*scratch)
			}
		}
	}
	recordLists.Put(scratch)
	sh.moveTo(end)
	return true
}

var recordLists = sync.Pool{New: func() any { return new([]batch.Record) }}

// put adds records to the growing layer. mu is held.
func (sh *Shard) put(records []batch.Record) {
	if len(records) == 0 {
		return
	}
	if sh.growing == nil {
		sh.growing = new(layer.Layer)
	}
	before := sh.growing.Size()
	for i := range records {
		r := &records[i]
		if r.Key == nil { // from before its topic was compacted: no row
			continue
		}
		sh.growing.Put(r.Key, r.Value, r.Time)
		sh.tombstones = sh.tombstones || r.Value == nil
		for _, w := range sh.watchers {
			w.add(Row{Key: r.Key, Value: r.Value, Time: r.Time})
		}
	}
	sh.dirty = true
	sh.store.grew(sh.growing.Size() - before)
}

func (sh *Shard) moveTo(p driver.Position) {
	sh.dirty = sh.dirty || p != sh.position
	sh.position = p
	if sh.moved != nil {
		close(sh.moved)
		sh.moved = nil
	}
}

// Await waits until the shard, which something else is feeding, has reached an offset.
func (sh *Shard) Await(ctx context.Context, offset int64) error {
	for {
		if err := sh.lock(ctx); err != nil {
			return err
		}
		if sh.moved == nil {
			sh.moved = make(chan struct{})
		}
		reached, moved := sh.position.Offset >= offset, sh.moved
		sh.mu.Unlock()
		if reached {
			return nil
		}
		select {
		case <-moved:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// recover returns nil if a read that failed with err should be tried again.
func (s *Store) recover(ctx context.Context, err error) error {
	switch {
	case errors.Is(err, disk.ErrEnded):
		return s.err()
	case errors.Is(err, disk.ErrDamaged):
		if err := s.writing.acquire(ctx); err != nil {
			return err
		}
		defer s.writing.release()
		return s.mend(err)
	}
	return err
}
