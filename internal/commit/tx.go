package commit

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/layer"
)

const (
	// spillBytes is the size from which a transaction's rows are staged in the
	// store. From then on, only the last change to each key is committed.
	spillBytes = 8 << 20
	// MaxAppendBytes bounds a transaction's plain records, which stay in memory.
	MaxAppendBytes = 64 << 20
	// recordBytes is what a change takes in memory beside its key and value.
	recordBytes = 128
)

var errEnded = errors.New("the transaction is over: use it only within its function")

// A Tx is one transaction, of any size. Its methods copy what they keep. The
// first error of any of them also fails the transaction. It is for one goroutine.
type Tx struct {
	// Time stamps the rows that are changed from now on. It starts as the
	// present, in Unix milliseconds.
	Time int64
	// Headers go with the records of the rows that are changed from now on, and
	// are not copied. A transaction of more than 8 MiB loses them.
	Headers batch.Headers

	writer   *Writer
	ctx      context.Context
	err      error
	failures int    // the writer's, at the start
	seen     *group // the latest that was pending when a row was read

	changes     []change
	changeBytes int
	index       map[rowName]int // the last change to each key, among the first indexed
	indexed     int
	stage       *store.Stage // if not nil, it has taken over from changes

	appends     []plainRecord
	appendBytes int
	cursors     []driver.Cursor
}

type change struct {
	table int
	store.Row
	headers batch.Headers
}

type rowName struct {
	table int
	key   string
}

type plainRecord struct {
	partition driver.Partition
	batch.Record
}

func (tx *Tx) empty() bool {
	return len(tx.changes)+len(tx.appends)+len(tx.cursors) == 0 && tx.stage == nil
}

func (tx *Tx) end() {
	if tx.err = errEnded; tx.stage != nil {
		tx.stage.Close()
	}
}

// Fail makes the transaction fail with err, unless that is nil, and returns its first error.
func (tx *Tx) Fail(err error) error {
	if tx.err == nil {
		tx.err = err
	}
	return tx.err
}

func (tx *Tx) shard(table int, key []byte) *store.Shard {
	return tx.writer.shards[table][tx.writer.tables[table].Source.Place(key)]
}

// Get returns a key's row as this transaction and all before it have left it,
// unless the table's source hides it. The caller must not change its bytes.
func (tx *Tx) Get(table int, key []byte) (store.Row, bool, error) {
	row, ok, err := tx.Stored(table, key)
	if !ok || !tx.writer.tables[table].Source.Shows(row) {
		return store.Row{}, false, err
	}
	return row, true, nil
}

// Stored is Get, but returns an expired or hidden row too.
func (tx *Tx) Stored(table int, key []byte) (store.Row, bool, error) {
	if tx.err != nil {
		return store.Row{}, false, tx.err
	}
	row, ok, err := tx.own(table, key)
	if !ok && err == nil {
		row, ok = tx.pending(table, key)
	}
	if !ok && err == nil {
		row, _, err = tx.shard(table, key).GetContext(tx.ctx, key, nil)
	}
	return row, row.Value != nil, tx.Fail(err)
}

func (tx *Tx) own(table int, key []byte) (store.Row, bool, error) {
	if tx.stage != nil {
		return tx.stage.Get(tx.ctx, tx.shard(table, key), key)
	}
	for ; tx.indexed < len(tx.changes); tx.indexed++ {
		if tx.index == nil {
			tx.index = map[rowName]int{}
		}
		c := &tx.changes[tx.indexed]
		tx.index[rowName{c.table, string(c.Key)}] = tx.indexed
	}
	if i, ok := tx.index[rowName{table, string(key)}]; ok {
		return tx.changes[i].Row, true, nil
	}
	return store.Row{}, false, nil
}

func (tx *Tx) pending(table int, key []byte) (store.Row, bool) {
	w, hash := tx.writer, layer.Hash(key)
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, g := range [...]*group{w.gathering, w.committing} {
		if g == nil {
			continue
		}
		if row, ok := g.rows[table].Get(key, hash); ok {
			if tx.seen == nil || g.number > tx.seen.number {
				tx.seen = g
			}
			return row, true
		}
	}
	return store.Row{}, false
}

// Put gives a key a value. A nil value is an empty one.
func (tx *Tx) Put(table int, key, value []byte) error {
	if value == nil {
		value = []byte{}
	}
	return tx.change(table, key, value)
}

// Delete writes a tombstone.
func (tx *Tx) Delete(table int, key []byte) error { return tx.change(table, key, nil) }

func (tx *Tx) change(table int, key, value []byte) error {
	if key == nil {
		return tx.Fail(&driver.RecordError{Topic: tx.writer.tables[table].Topic.Name, Err: driver.ErrNullKey})
	}
	if len(key)+len(value) > batch.MaxSize {
		return tx.Fail(&driver.RecordError{Topic: tx.writer.tables[table].Topic.Name, Key: bytes.Clone(key), Err: driver.ErrTooLarge})
	}
	if tx.changeBytes > spillBytes {
		tx.spill()
	}
	switch {
	case tx.err != nil:
	case tx.stage != nil:
		tx.err = tx.stage.Put(tx.ctx, tx.shard(table, key), store.Row{Key: key, Value: value, Time: tx.Time})
	default:
		tx.changes = append(tx.changes, change{table, store.Row{Key: bytes.Clone(key), Value: bytes.Clone(value), Time: tx.Time}, tx.Headers})
		tx.changeBytes += len(key) + len(value) + recordBytes
	}
	return tx.err
}

func (tx *Tx) spill() {
	if tx.stage != nil || tx.err != nil {
		return
	}
	tx.stage = tx.writer.store.Stage()
	for _, c := range tx.changes {
		if tx.err == nil {
			tx.err = tx.stage.Put(tx.ctx, tx.shard(c.table, c.Key), c.Row)
		}
	}
	tx.changes, tx.changeBytes, tx.index, tx.indexed = nil, 0, nil, 0
}

// Clear deletes every row of a table, this transaction's own included. A row
// that is put again afterwards gets no tombstone, so Clear and Put replace a table.
func (tx *Tx) Clear(table int) error {
	if tx.spill(); tx.err != nil || tx.Fail(tx.writer.drain(tx.ctx)) != nil {
		return tx.err
	}
	for _, sh := range tx.writer.shards[table] {
		for _, rows := range []iter.Seq2[store.Row, error]{tx.stage.Changes(sh), sh.Scan(store.Range{})} {
			for row, err := range rows {
				if err == nil {
					err = tx.stage.Put(tx.ctx, sh, store.Row{Key: row.Key, Time: tx.Time})
				}
				if err != nil {
					return tx.Fail(err)
				}
			}
		}
	}
	return nil
}

// Append adds a record to a topic that is none of the tables'. Its Offset is ignored.
func (tx *Tx) Append(p driver.Partition, r batch.Record) error {
	if _, ok := tx.writer.byTopic[p.Topic]; ok {
		return tx.Fail(fmt.Errorf("topic %q is a table's changelog: put a row instead", p.Topic))
	}
	if tx.appendBytes += len(r.Key) + len(r.Value) + len(r.Headers) + recordBytes; tx.appendBytes > MaxAppendBytes {
		return tx.Fail(fmt.Errorf("topic %q: a transaction appends more than %d MiB: split it", p.Topic, MaxAppendBytes>>20))
	}
	r.Key, r.Value, r.Headers = bytes.Clone(r.Key), bytes.Clone(r.Value), bytes.Clone(r.Headers)
	tx.appends = append(tx.appends, plainRecord{p, r})
	return tx.err
}

// SetCursor moves a cursor.
func (tx *Tx) SetCursor(c driver.Cursor) {
	c.Data = bytes.Clone(c.Data)
	tx.cursors = append(tx.cursors, c)
}
