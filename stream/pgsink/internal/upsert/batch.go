package upsert

import (
	"context"
	"encoding/binary"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
)

// A Batch gathers the last change of each key, for one transaction.
type Batch struct {
	target *Target
	tx     pgx.Tx
	types  *pgtype.Map

	// cells holds each change's cells as an array has them on the wire: a length
	// in four bytes, which is -1 for NULL, and the text.
	cells   []byte
	changes []change
	last    map[string]int // from a key's cells to its place in changes
}

type change struct {
	start   int // in cells
	deleted bool
}

// NewBatch returns a batch with room for n changes.
func (t *Target) NewBatch(tx pgx.Tx, n int) *Batch {
	return &Batch{target: t, tx: tx, types: tx.Conn().TypeMap(), changes: make([]change, 0, n), last: make(map[string]int, n)}
}

// Add notes a row, or its delete, which has no value.
func (b *Batch) Add(key, value []any, deleted bool) error {
	c := change{len(b.cells), deleted}
	if err := b.encode(0, key); err != nil {
		return err
	}
	if at, ok := b.last[string(b.cells[c.start:])]; ok {
		b.changes[at] = c
	} else {
		b.last[string(b.cells[c.start:])], b.changes = len(b.changes), append(b.changes, c)
	}
	return b.encode(len(key), value)
}

// encode appends the cells of the columns from first on.
func (b *Batch) encode(first int, values []any) error {
	for i, v := range values {
		c, at := &b.target.columns[first+i], len(b.cells)
		b.cells = append(b.cells, 0xff, 0xff, 0xff, 0xff)
		cells, err := b.types.Encode(c.oid, pgtype.TextFormatCode, v, b.cells)
		switch {
		case err != nil:
			return fmt.Errorf("column %s: %w", c.name, err)
		case cells != nil:
			b.cells = cells
			binary.BigEndian.PutUint32(cells[at:], uint32(len(cells)-at-4))
		case first < b.target.keys:
			return fmt.Errorf("column %s is of the key, and cannot be NULL", c.name)
		}
	}
	return nil
}

// Send writes the changes. Deletes go first, to free what is unique in their rows.
func (b *Batch) Send(ctx context.Context) error {
	if err := b.send(ctx, b.target.delete, b.target.keys, true); err != nil {
		return err
	}
	return b.send(ctx, b.target.upsert, len(b.target.columns), false)
}

// arrayHeader is the size of five numbers: an array's dimensions, flags, type of
// element, length and first index.
const arrayHeader = 20

func (b *Batch) send(ctx context.Context, sql string, columns int, deleted bool) error {
	arrays := make([][]byte, columns)
	for i := range arrays {
		arrays[i] = make([]byte, arrayHeader, arrayHeader+len(b.cells)/columns)
	}
	var rows uint32
	for _, c := range b.changes {
		if c.deleted != deleted {
			continue
		}
		rows++
		for i, cells := 0, b.cells[c.start:]; i < columns; i++ {
			size := 4 + max(int32(binary.BigEndian.Uint32(cells)), 0)
			arrays[i], cells = append(arrays[i], cells[:size]...), cells[size:]
		}
	}
	if rows == 0 {
		return nil
	}
	for _, array := range arrays {
		for i, n := range []uint32{1, 0, pgtype.TextOID, rows, 1} {
			binary.BigEndian.PutUint32(array[4*i:], n)
		}
	}
	_, err := b.tx.Conn().PgConn().ExecParams(ctx, sql, arrays, nil, []int16{pgtype.BinaryFormatCode}, nil).Close()
	return err
}
