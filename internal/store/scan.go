package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/weir/weir/internal/store/disk"
	"github.com/weir/weir/internal/store/layer"
)

// ErrErased ends a scan that began before an erasure in its topic.
var ErrErased = errors.New("an erasure ended this read: read again")

// A Range is the keys in [From, To). A nil bound is open.
type Range struct {
	From, To []byte
	Reverse  bool
}

// Prefix returns the range of the keys that begin with p.
func Prefix(p []byte) Range {
	end := len(p)
	for end > 0 && p[end-1] == 0xff {
		end--
	}
	if end == 0 {
		return Range{From: p}
	}
	to := bytes.Clone(p[:end])
	to[end-1]++
	return Range{From: p, To: to}
}

// before reports whether a comes before b in the range's direction.
func (r *Range) before(a, b []byte) bool {
	if r.Reverse {
		a, b = b, a
	}
	return bytes.Compare(a, b) < 0
}

// Scan yields the committed rows of a range in key order, as of its start. A
// Row is valid until the next.
func (sh *Shard) Scan(r Range) iter.Seq2[Row, error] {
	return func(yield func(Row, error) bool) {
		c := scanner{shard: sh, span: r, ctx: context.Background()}
		defer c.close()
		for c.restart(); c.next(); {
			if !yield(c.row, nil) {
				return
			}
		}
		if c.err != nil {
			yield(Row{}, c.err)
		}
	}
}

// A scanner merges one shard's layers with Pebble. If Pebble is reopened under
// it, for an erasure elsewhere or a repair, it goes on in the newer state.
type scanner struct {
	shard  *Shard
	span   Range
	ctx    context.Context
	erased int64

	lists      []layer.Sorted // the newest first, none empty
	it         *disk.Iterator // nil once it has no more rows
	key, value []byte         // Pebble's next row, if loaded
	loaded     bool
	spare      []byte // holds the last row from Pebble

	row   Row
	begun bool // whether row is set
	err   error
}

// open takes the snapshot. The shard is locked.
func (c *scanner) open() {
	sh, r := c.shard, c.span
	c.close()
	if !c.begun {
		c.erased = sh.erased.Load()
	}
	c.lists, c.loaded = c.lists[:0], false
	if r.To != nil && bytes.Compare(r.From, r.To) >= 0 {
		return
	}
	before := sh.growing.Size()
	c.lists = sh.growing.Snapshot(c.lists, r.From, r.To)
	if grown := sh.growing.Size() - before; grown != 0 {
		sh.store.budget.growing.Add(grown)
	}
	c.lists = sh.flushing.Snapshot(c.lists, r.From, r.To)
	if sh.rows == 0 {
		return
	}
	if c.it, c.err = sh.store.disk.Acquire(); c.err != nil {
		return
	}
	from := appendKey(c.it.Spare(2*prefixSize+len(r.From)+len(r.To)), sh.id, r.From)
	to := appendLimit(from[len(from):], sh.id)
	if r.To != nil {
		to = appendKey(to[:0], sh.id, r.To)
	}
	c.it.Scan(from, to, r.Reverse)
}

// restart takes a snapshot of what is left of the range.
func (c *scanner) restart() {
	if c.begun && c.span.Reverse {
		c.span.To = append([]byte{}, c.row.Key...)
	} else if c.begun {
		c.span.From = append(bytes.Clone(c.row.Key), 0)
	}
	if c.err = c.shard.lock(c.ctx); c.err == nil {
		c.open()
		c.shard.mu.Unlock()
	}
}

func (c *scanner) close() {
	if c.it != nil {
		c.it.Release()
		c.it = nil
	}
}

// next moves to the next row. If there is none, err may say why.
func (c *scanner) next() bool {
	for {
		c.load()
		if c.err != nil {
			c.close()
			if c.err = c.shard.store.recover(c.ctx, c.err); c.err != nil {
				return false
			}
			c.restart()
			continue
		}
		if c.shard.erased.Load() != c.erased {
			c.err = fmt.Errorf("topic %q: %w", c.shard.name.Topic, ErrErased)
			return false
		}
		row, ok := c.pop()
		if !ok {
			return false
		}
		if c.row, c.begun = row, true; row.Value != nil {
			return true
		}
	}
}

// load fetches Pebble's next row, into the buffer that c.row is not in.
func (c *scanner) load() {
	if c.it == nil || c.loaded || c.err != nil {
		return
	}
	key, value, err := c.it.Next(c.spare)
	if c.err = err; err != nil || key == nil {
		c.close()
		return
	}
	c.spare, c.key, c.value, c.loaded = c.key, key, value, true
}

// pop takes the first key off every source that has it, and returns its newest row.
func (c *scanner) pop() (row Row, ok bool) {
	head := func(list *layer.Sorted) int {
		if c.span.Reverse {
			return list.Len() - 1
		}
		return 0
	}
	for i := range c.lists {
		if list := &c.lists[i]; !ok || c.span.before(list.Key(head(list)), row.Key) {
			row, ok = list.Row(head(list)), true
		}
	}
	if c.loaded {
		key := c.key[prefixSize:len(c.key):len(c.key)]
		if !ok || c.span.before(key, row.Key) {
			c.loaded = false
			return Row{Key: key, Value: c.value[timeSize:], Time: int64(be.Uint64(c.value))}, true
		}
		c.loaded = !bytes.Equal(key, row.Key)
	}
	kept := c.lists[:0]
	for _, list := range c.lists {
		if bytes.Equal(list.Key(head(&list)), row.Key) {
			list.Drop(c.span.Reverse)
		}
		if list.Len() > 0 {
			kept = append(kept, list)
		}
	}
	c.lists = kept
	return row, ok
}
