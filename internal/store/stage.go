package store

import (
	"context"
	"errors"
	"iter"
	"maps"
	"slices"

	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/driver"
)

// A Stage holds any number of changes to several shards, on the disk if need
// be, until they are committed. Nobody else sees them, and a crash discards
// them. It is for one goroutine.
type Stage struct {
	store *Store
	rows  *Shard // a key is its shard's number and its own; a value is a mark and its own
	used  map[*Shard]struct{}

	key, value []byte
}

const stagedDelete, stagedPut = 0, 1

// Stage returns an empty stage. The caller closes it.
func (s *Store) Stage() *Stage {
	return &Stage{store: s, rows: s.newScratch(driver.Partition{}, ""), used: map[*Shard]struct{}{}}
}

// Put stages a row, or a tombstone, in place of any staged earlier for its key.
func (st *Stage) Put(ctx context.Context, sh *Shard, row Row) error {
	st.used[sh] = struct{}{}
	st.key = appendKey(st.key[:0], sh.id, row.Key)
	if st.value = append(st.value[:0], stagedDelete); row.Value != nil {
		st.value = append(append(st.value[:0], stagedPut), row.Value...)
	}
	at := driver.Position{Offset: driver.Oldest}
	return reading{shard: st.rows}.advance(ctx, at, []batch.Record{{Key: st.key, Value: st.value, Time: row.Time}}, at)
}

// Get returns what is staged for a key, which may be a tombstone.
func (st *Stage) Get(ctx context.Context, sh *Shard, key []byte) (Row, bool, error) {
	st.key = appendKey(st.key[:0], sh.id, key)
	row, ok, err := st.rows.GetContext(ctx, st.key, nil)
	if !ok {
		return Row{}, false, err
	}
	row = unstage(row)
	row.Key = key
	return row, true, nil
}

func unstage(row Row) Row {
	value := row.Value[1:]
	if row.Value[0] == stagedDelete {
		value = nil
	}
	return Row{Key: row.Key[prefixSize:], Value: value, Time: row.Time}
}

// Shards returns the shards for which something is staged.
func (st *Stage) Shards() []*Shard { return slices.SortedFunc(maps.Keys(st.used), byNumber) }

// Changes yields what is staged for a shard as of its start, in key order. A
// Row is valid until the next.
func (st *Stage) Changes(sh *Shard) iter.Seq2[Row, error] {
	return func(yield func(Row, error) bool) {
		for row, err := range st.rows.Scan(Range{From: appendKey(nil, sh.id, nil), To: appendLimit(nil, sh.id)}) {
			if err == nil {
				row = unstage(row)
			}
			if !yield(row, err) {
				return
			}
		}
	}
}

// Apply shows all the staged changes to readers at once. The caller has just
// committed them: for each shard, records says how many, and ends where to.
func (st *Stage) Apply(records map[*Shard]int64, ends map[driver.Partition]driver.Position) error {
	s := st.store
	var loads []load
	var err error
	for _, sh := range st.Shards() {
		l := load{shard: sh, from: sh.Position(), to: ends[sh.name.Partition], changes: st.Changes(sh)}
		if l.to.Offset <= l.from.Offset || !s.traits.Shared && l.to.Offset-records[sh] != l.from.Offset {
			err = errMoved
		}
		loads = append(loads, l)
	}
	if err == nil {
		err = s.load(s.ctx, loads)
	}
	if !errors.Is(err, errMoved) && !errors.Is(err, ErrDiscarded) {
		return err
	}
	// An erasure or a repair came between. The changelogs have it all.
	for _, sh := range st.Shards() {
		if err := sh.Restore(s.ctx, nil); err != nil {
			return err
		}
	}
	return nil
}

// Close discards the stage. It is safe twice.
func (st *Stage) Close() { st.rows.Release() }
