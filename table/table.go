// Package table is a typed key-value table whose truth is a compacted topic.
//
// [Open] gives a table its one writer. A write is a record in the topic, and is
// durable when it returns. Reads come from a local copy in Pebble, which can be
// deleted at any time: the next Open restores it from the topic. [Follow] keeps
// a read-only copy of any compacted topic. Both are read through a [View].
//
// A key's identity and order are those of its encoded bytes. A zero value is a
// value like any other: only a delete removes a row.
//
// Everything here is safe for concurrent use, but for a [Batch].
package table

import (
	"context"
	"fmt"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/internal/commit"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/schema"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/view"
	"github.com/weir/weir/serde"
)

// The errors that callers tell apart, with errors.Is.
var (
	// ErrClosed means that the table, its app or its log was closed.
	ErrClosed = driver.ErrClosed
	// ErrFenced means that another process has opened the table for writing.
	ErrFenced = driver.ErrFenced
	// ErrUnknown means that a write was cut short, and may or may not take effect.
	ErrUnknown = driver.ErrUnknown
	// ErrElsewhere means that another instance of an app has the rows asked for,
	// and cannot be asked.
	ErrElsewhere = view.ErrElsewhere
	// ErrBehind ends a Watch that has missed changes, and a scan or a Watch whose
	// partitions moved between instances under it. Read again.
	ErrBehind = store.ErrBehind
	// ErrErased ends a scan that began before an erasure in its table. Scan again.
	ErrErased = store.ErrErased
)

// A Table is a table that is open for writing. It reads as its View does, and a
// read sees every write that has returned. Concurrent writes share commits.
type Table[K, V any] struct {
	*View[K, V]
	owner *owner
}

// Open opens the table whose changelog is the topic of that name, and creates
// the topic if need be. It returns once the local copy is up to date, and ctx
// covers only that. It refuses serdes that would misread the stored rows.
//
// A name can be open once on a log. On Kafka, opening it in another process
// fences this one, whose next write fails with [ErrFenced].
func Open[K, V any](ctx context.Context, log *changelog.Log, name string, keys serde.Serde[K], values serde.Serde[V], options ...Option) (*Table[K, V], error) {
	formats, err := describe(keys, values)
	var o *owner
	if err == nil {
		o, err = openOwner(ctx, (*core.Log)(log), name, formats, options)
	}
	if err != nil {
		return nil, fmt.Errorf("opening table %q: %w", name, err)
	}
	return &Table[K, V]{newView(o.source, keys, values), o}, nil
}

func describe[K, V any](keys serde.Serde[K], values serde.Serde[V]) (schema.Topic, error) {
	if err := schema.Check(keys); err != nil {
		return schema.Topic{}, fmt.Errorf("keys: %w", err)
	}
	if err := schema.Check(values); err != nil {
		return schema.Topic{}, fmt.Errorf("values: %w", err)
	}
	return schema.Topic{Key: schema.Of(keys), Value: schema.Of(values)}, nil
}

// Put gives a key a value.
func (t *Table[K, V]) Put(ctx context.Context, key K, value V) error {
	k, v, err := t.typed().EncodeRow(key, value)
	if err != nil {
		return t.owner.source.Wrap(err)
	}
	return t.owner.do(ctx, func(tx *commit.Tx) error { return tx.Put(0, k, v) })
}

// Delete removes a key's row, by writing a tombstone. The key need not exist.
func (t *Table[K, V]) Delete(ctx context.Context, key K) error {
	return t.Batch(ctx, func(b *Batch[K, V]) error { return b.Delete(key) })
}

// Update reads a row, changes it and writes it, with no other write between.
// change gets the value and whether there is one. It returns the new value, and
// false to delete the row instead. If it returns an error, nothing is written.
// The rules for the function of [Table.Batch] hold for it too.
func (t *Table[K, V]) Update(ctx context.Context, key K, change func(value V, ok bool) (V, bool, error)) error {
	return t.Batch(ctx, func(b *Batch[K, V]) error {
		old, existed, err := b.Get(key)
		if err != nil {
			return err
		}
		switch value, keep, err := change(old, existed); {
		case err != nil:
			return err
		case keep:
			return b.Put(key, value)
		case existed:
			return b.Delete(key)
		}
		return nil
	})
}

// Batch makes all the writes of fill in one commit, or none of them if it
// returns an error or panics. Readers see them at once. A batch need not fit in
// memory.
//
// Other writers wait while fill runs, so it must not write through the table
// itself. It is run again in the rare case that the log refuses another write
// with which it shared a commit.
func (t *Table[K, V]) Batch(ctx context.Context, fill func(*Batch[K, V]) error) error {
	return t.owner.do(ctx, func(tx *commit.Tx) error { return fill(&Batch[K, V]{tx, t.typed()}) })
}

// Erase deletes keys, and removes every value that they have had from all files
// of the log and its local state. See [changelog.Log.Erase].
func (t *Table[K, V]) Erase(ctx context.Context, keys ...K) (err error) {
	encoded := make([][]byte, len(keys))
	for i, key := range keys {
		if encoded[i], err = t.typed().EncodeKey(key); err != nil {
			return t.owner.source.Wrap(err)
		}
	}
	return t.owner.erase(ctx, encoded)
}

// Wait returns the cause once the table has failed, nil once it is closed, or
// the error of ctx.
func (t *Table[K, V]) Wait(ctx context.Context) error { return t.owner.wait(ctx) }

// Close finishes the writes that are under way, ends all reads, and returns why
// the table failed if it did. The local copy stays, for a warm start. It is safe
// twice, and the log's Close closes the table too.
func (t *Table[K, V]) Close() error {
	t.owner.close()
	return t.owner.failure()
}
