package store

import (
	"math/bits"
	"sync/atomic"

	"github.com/weir/weir/internal/store/layer"
)

const (
	// roomyKeys is how many keys a new filter has for each of its words, which
	// leaves room to grow. At fullKeys, one new key in 30 passes for a known one.
	roomyKeys = 2
	fullKeys  = 8
	// minMisses and rowsPerMiss say when futile reads of Pebble have cost about
	// as much as building a filter would.
	minMisses   = 1024
	rowsPerMiss = 8
)

// A filter is a Bloom filter over the keys that Pebble has for one shard. Each
// key sets five bits of one word. A nil filter may have any key.
type filter struct {
	words []atomic.Uint64
	keys  int64 // guarded by Shard.mu
}

// filterState is guarded by Shard.mu.
type filterState struct {
	current  *filter
	next     *filter // being built; flushes add to it too
	building bool
	misses   int64 // futile reads of Pebble since the last build
}

func (f *filter) place(hash uint64) (word *atomic.Uint64, mask uint64) {
	i, _ := bits.Mul64(hash, uint64(len(f.words)))
	return &f.words[i], 1<<(hash&63) | 1<<(hash>>6&63) | 1<<(hash>>12&63) | 1<<(hash>>18&63) | 1<<(hash>>24&63)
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

// newFilter returns nil if the budget has no room for a useful filter.
func (b *budget) newFilter(keys int64) *filter {
	free := (b.filters() - b.filtering.Load()) / 8
	words := min(keys/roomyKeys+8, free/2) // half stays for other shards
	if words <= keys/fullKeys {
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
		sh.filter.current = sh.store.budget.newFilter(int64(count))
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
	if f.keys += added; f.keys > 2*fullKeys*int64(len(f.words)) && f == sh.filter.current {
		sh.store.budget.freeFilter(&sh.filter.current)
	}
}

// missed notes a futile read of Pebble. Enough of them bring a new filter, so
// a shard that is never asked for missing keys never pays for one.
func (sh *Shard) missed() {
	sh.mu.Lock()
	f := &sh.filter
	f.misses++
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
	// Between two flushes: each is either in Pebble by now, or adds to next.
	if ok && s.writing.acquire(s.ctx) == nil {
		sh.mu.Lock()
		next = s.budget.newFilter(keys)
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
	sh.filter.building, sh.filter.misses = false, 0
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
