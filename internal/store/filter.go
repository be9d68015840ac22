package store

import (
	"math/bits"
	"sync/atomic"

	"github.com/weir/weir/internal/store/layer"
)

const (
	// roomyKeys is how many keys a new filter has for each of its words, which
	// leaves room to grow. At fullKeys, one new key in 30 passes for a known one,
	// and at uselessKeys every other one does.
	roomyKeys   = 2
	fullKeys    = 8
	uselessKeys = 32
	// minMisses and rowsPerMiss say when futile reads of Pebble have cost about
	// as much as building a filter would.
	minMisses   = 1024
	rowsPerMiss = 32
)

// A filter is a Bloom filter over the keys that Pebble has for one shard. Each
// key sets four bits of one word. A nil filter may have any key.
type filter struct {
	words []atomic.Uint64
	keys  int64 // guarded by Shard.mu
}

// filterState is guarded by Shard.mu.
type filterState struct {
	current  *filter
	next     *filter // being built; flushes add to it too
	building bool
	wanted   bool  // whether any read of Pebble was futile
	misses   int64 // futile reads of Pebble since the last build
}

func (f *filter) place(hash uint64) (word *atomic.Uint64, mask uint64) {
	i, _ := bits.Mul64(hash, uint64(len(f.words)))
	return &f.words[i], 1<<(hash&63) | 1<<(hash>>6&63) | 1<<(hash>>12&63) | 1<<(hash>>18&63)
}

func (f *filter) mayHave(hash uint64) bool {
	if f == nil {
		return true
	}
	word, mask := f.place(hash)
	return word.Load()&mask == mask
}

// add reports whether the key is new to the filter.
func (f *filter) add(hash uint64) bool {
	if f.mayHave(hash) {
		return false
	}
	word, mask := f.place(hash)
	word.Or(mask)
	return true
}

// newFilter returns a filter for a shard's keys, out of all that want one, to
// replace old, which may be nil. It returns nil if there is no room for a better one.
func (b *budget) newFilter(keys, all int64, old *filter) *filter {
	var held int64
	if old != nil {
		held = int64(len(old.words))
	}
	free := (b.filters()-b.filtering.Load())/8 + held
	fair := int64(float64(b.filters()/8) * float64(keys) / float64(max(all, keys, 1)))
	words := min(keys/roomyKeys+8, max(fair, free/8), free)
	if words <= keys/uselessKeys || old != nil && 4*(old.keys/held) <= 5*(keys/words) {
		return nil
	}
	b.filtering.Add(8 * words)
	return &filter{words: make([]atomic.Uint64, words)}
}

func (b *budget) freeFilter(f **filter) {
	if *f != nil {
		b.filtering.Add(-8 * int64(len((*f).words)))
		*f = nil
	}
}

func (sh *Shard) dropFilters() {
	sh.store.budget.freeFilter(&sh.filter.current)
	sh.store.budget.freeFilter(&sh.filter.next)
}

// filters are what a flush adds its keys to.
type filters struct {
	current, next *filter
	bare          bool // whether Pebble has no row of the shard
}

// filtersFor prepares for a flush of count changes.
func (sh *Shard) filtersFor(count int) filters {
	sh.mu.Lock()
	defer sh.mu.Unlock()
	bare := sh.rows == 0
	if bare && count > 0 && !sh.scratch {
		sh.store.budget.freeFilter(&sh.filter.current)
		sh.filter.current = sh.store.budget.newFilter(int64(count), 0, nil)
	}
	return filters{sh.filter.current, sh.filter.next, bare}
}

// wrote notes that Pebble is about to get rows, of which added were new to f.
func (sh *Shard) wrote(f *filter, rows, added int64) {
	sh.mu.Lock()
	defer sh.mu.Unlock()
	if f == nil {
		sh.rows += rows
		return
	}
	sh.rows += max(added, min(rows, 1))
	most := int64(uselessKeys)
	if !sh.filter.wanted { // as in a restore, which it would only slow
		most = fullKeys
	}
	if f.keys += added; f.keys > most*int64(len(f.words)) && f == sh.filter.current {
		sh.store.budget.freeFilter(&sh.filter.current)
	}
}

// missed notes a futile read of Pebble. Enough of them bring a new filter, so
// a shard that is never asked for missing keys never pays for one.
func (sh *Shard) missed() {
	sh.mu.Lock()
	f := &sh.filter
	f.misses, f.wanted = f.misses+1, true
	worn := f.current == nil || f.current.keys > fullKeys*int64(len(f.current.words))
	build := worn && !f.building && f.misses > max(minMisses, sh.rows/rowsPerMiss)
	f.building = f.building || build
	sh.mu.Unlock()
	if build {
		sh.store.spawn(sh.buildFilter)
	}
}

// buildFilter reads the shard's keys twice, to count them and to add them.
// Flushes go on meanwhile.
func (sh *Shard) buildFilter() {
	s := sh.store
	var next *filter
	keys, ok := sh.readKeys(nil)
	all := s.keysToFilter()
	// Between two flushes: each is either in Pebble by now, or adds to next.
	if ok && s.writing.acquire(s.ctx) == nil {
		sh.mu.Lock()
		next = s.budget.newFilter(keys, all, sh.filter.current)
		sh.filter.next = next
		sh.mu.Unlock()
		s.writing.release()
	}
	if next != nil {
		keys, ok = sh.readKeys(next)
	}
	sh.mu.Lock()
	defer sh.mu.Unlock()
	if ok && next != nil && sh.filter.next == next {
		next.keys = keys
		sh.rows = min(sh.rows, keys+1)
		sh.filter.current, sh.filter.next = next, sh.filter.current
	}
	s.budget.freeFilter(&sh.filter.next)
	if sh.filter.building, sh.filter.misses = false, 0; next == nil {
		sh.filter.misses = -keys / 4 // the next try is unlikely to fare better
	}
}

// keysToFilter is roughly how many keys the shards have that want a filter.
func (s *Store) keysToFilter() (keys int64) {
	for _, sh := range s.list() {
		sh.mu.Lock()
		if sh.filter.wanted {
			keys += sh.rows
		}
		sh.mu.Unlock()
	}
	return keys
}

// readKeys counts the shard's keys in Pebble, and adds them to f, which may be nil.
func (sh *Shard) readKeys(f *filter) (keys int64, ok bool) {
	it, err := sh.store.disk.Acquire()
	if err != nil {
		return 0, false
	}
	defer it.Release()
	it.Scan(appendKey(nil, sh.id, nil), appendLimit(nil, sh.id), false)
	for key := []byte(nil); keys%4096 != 0 || sh.store.ctx.Err() == nil; keys++ {
		if key, _, err = it.Next(key); err != nil || key == nil {
			return keys, err == nil
		}
		if f != nil {
			f.add(layer.Hash(key[prefixSize:]))
		}
	}
	return 0, false
}
