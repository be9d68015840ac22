package view

import (
	"bytes"
	"context"
	"iter"
	"slices"
	"sync"

	"github.com/weir/weir/internal/store"
)

// mergeScans yields the rows of several readers in one order.
func mergeScans(ctx context.Context, readers []Reader, r store.Range) iter.Seq2[store.Row, error] {
	if len(readers) == 1 {
		return readers[0].Scan(ctx, r)
	}
	return func(yield func(store.Row, error) bool) {
		var nexts []func() (store.Row, error, bool)
		for _, reader := range readers {
			next, stop := iter.Pull2(reader.Scan(ctx, r))
			defer stop()
			nexts = append(nexts, next)
		}
		interleave(nexts, r.Reverse, yield)
	}
}

// interleave yields the rows of ordered sequences in order, and reports whether
// it got to their ends. It yields none before each has given its first.
func interleave(nexts []func() (store.Row, error, bool), reverse bool, yield func(store.Row, error) bool) bool {
	type head struct {
		store.Row
		next func() (store.Row, error, bool)
	}
	var heads []head // the next to yield is last
	advance := func(next func() (store.Row, error, bool)) bool {
		row, err, ok := next()
		if err != nil {
			yield(store.Row{}, err)
			return false
		}
		if ok {
			i, _ := slices.BinarySearchFunc(heads, row.Key, func(h head, key []byte) int {
				if reverse {
					return bytes.Compare(h.Key, key)
				}
				return bytes.Compare(key, h.Key)
			})
			heads = slices.Insert(heads, i, head{row, next})
		}
		return true
	}
	for _, next := range nexts {
		if !advance(next) {
			return false
		}
	}
	for len(heads) > 0 {
		h := heads[len(heads)-1]
		if heads = heads[:len(heads)-1]; !yield(h.Row, nil) || !advance(h.next) {
			return false
		}
	}
	return true
}

// mergeFeeds yields the present rows of several readers in key order, and then
// their changes as they come.
func mergeFeeds(ctx context.Context, readers []Reader, w Watching) iter.Seq2[Change, error] {
	if len(readers) == 1 {
		return readers[0].Feed(ctx, w)
	}
	return func(yield func(Change, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		var feeds []func() (Change, error, bool)
		var present []func() (store.Row, error, bool)
		for _, reader := range readers {
			next, stop := iter.Pull2(reader.Feed(ctx, w))
			defer stop()
			feeds, present = append(feeds, next), append(present, func() (store.Row, error, bool) {
				c, err, _ := next()
				return c.Row, err, c.Initial
			})
		}
		initial := func(row store.Row, err error) bool { return yield(Change{Row: row, Initial: err == nil}, err) }
		if interleave(present, false, initial) && yield(Change{Synced: true}, nil) {
			fanIn(ctx, cancel, feeds, yield)
		}
	}
}

// fanIn yields the changes of all feeds, until one fails. The feeds end with ctx,
// and none is in use once it has returned.
func fanIn(ctx context.Context, cancel func(), feeds []func() (Change, error, bool), yield func(Change, error) bool) {
	type item struct {
		Change
		err error
	}
	items := make(chan item, len(feeds))
	var pumps sync.WaitGroup
	defer pumps.Wait()
	defer cancel()
	for _, next := range feeds {
		pumps.Go(func() {
			for c, err, ok := next(); ok; c, err, ok = next() {
				c.Key, c.Value = bytes.Clone(c.Key), bytes.Clone(c.Value)
				select {
				case items <- item{c, err}:
				case <-ctx.Done():
					return
				}
			}
		})
	}
	for {
		select {
		case it := <-items:
			if !yield(it.Change, it.err) || it.err != nil {
				return
			}
		case <-ctx.Done():
			yield(Change{}, context.Cause(ctx))
			return
		}
	}
}
