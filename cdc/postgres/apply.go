package postgres

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/jackc/pglogrepl"

	"github.com/weir/weir/cdc/internal/catalog"
	"github.com/weir/weir/cdc/internal/copies"
	"github.com/weir/weir/cdc/internal/pgoutput"
	"github.com/weir/weir/cdc/internal/pgtext"
)

// An applier turns pgoutput's messages into changes to the copies.
type applier struct {
	targets map[uint32]*target // by OID

	inTransaction bool
	commitAt      LSN   // where the transaction's commit record begins
	time          int64 // of its commit, in Unix milliseconds

	change           pgoutput.Change
	key, oldKey, row []byte
}

// A target is a table that is copied.
type target struct {
	*catalog.Table
	copy    *copies.Table
	encoder *pgtext.Encoder
	// from is the position that the copy is at. A transaction's commit can
	// begin exactly there, and is then not in it.
	from LSN
	// fits says whether the stream last described the table as the catalog does.
	fits bool
}

func (a *applier) init(s *session, stale []int, at LSN) {
	a.targets = map[uint32]*target{}
	for i, t := range s.tables {
		from := s.position
		if slices.Contains(stale, i) {
			from = at
		}
		a.targets[t.Root().OID] = &target{Table: t, copy: s.writer.Table(i), encoder: t.Encoder(), from: from}
	}
}

// apply takes one message. At the end of a transaction, it returns where that is.
func (a *applier) apply(ctx context.Context, message []byte) (end LSN, err error) {
	const postgresEpoch = 946684800_000 // in Unix milliseconds
	be := binary.BigEndian
	switch message[0] {
	case 'B':
		if len(message) < 17 {
			return 0, pgoutput.ErrMalformed
		}
		a.inTransaction, a.commitAt = true, LSN(be.Uint64(message[1:]))
		a.time = int64(be.Uint64(message[9:]))/1000 + postgresEpoch
	case 'C':
		if len(message) < 18 {
			return 0, pgoutput.ErrMalformed
		}
		a.inTransaction = false
		return LSN(be.Uint64(message[10:])), nil
	case 'I', 'U', 'D':
		if err := a.change.Parse(message); err != nil {
			return 0, err
		}
		if t := a.target(a.change.Relation); t != nil {
			return 0, a.applyChange(ctx, t)
		}
	case 'R', 'T':
		return 0, a.applyRare(ctx, message)
	}
	return 0, nil // origins, types and messages say nothing about rows
}

// target returns nil unless the table is copied, and lacks this transaction.
func (a *applier) target(oid uint32) *target {
	if t := a.targets[oid]; t != nil && a.commitAt >= t.from {
		return t
	}
	return nil
}

func (a *applier) applyRare(ctx context.Context, message []byte) error {
	parsed, err := pgoutput.ParseOther(message)
	switch m := parsed.(type) {
	case *pglogrepl.RelationMessage:
		if t := a.targets[m.RelationID]; t != nil {
			t.fits = slices.EqualFunc(m.Columns, t.Columns, func(sent *pglogrepl.RelationMessageColumn, c catalog.Column) bool {
				identifies := sent.Flags&1 != 0 || !slices.Contains(t.Root().Key, c.Name)
				return sent.Name == c.Name && sent.DataType == c.Type && sent.TypeModifier == c.Modifier && identifies
			})
		}
	case *pglogrepl.TruncateMessage:
		for _, oid := range m.RelationIDs {
			if t := a.target(oid); t != nil && err == nil {
				err = t.copy.Truncate(ctx, a.time)
			}
		}
	}
	return err
}

func (a *applier) applyChange(ctx context.Context, t *target) error {
	before, after, name := a.change.Old, a.change.New, t.Root().Name
	if !t.fits {
		return doubtOf(name, "its columns or its key have changed")
	}
	if len(before) > 0 && len(before) != len(t.Columns) || len(after) > 0 && len(after) != len(t.Columns) || len(before)+len(after) == 0 {
		return fmt.Errorf("table %s: %w", name, pgoutput.ErrMalformed)
	}
	// The old row's tag cannot be trusted through a partitioned table, but a
	// value in it can: a large value is never NULL.
	unchanged := false
	for i := range after {
		if after[i].Form != pgtext.Unchanged {
			continue
		}
		if len(before) > 0 && before[i].Form == pgtext.Printed {
			after[i] = before[i]
		} else {
			unchanged = true
		}
	}
	keyed := true
	if len(after) > 0 {
		a.key, keyed = t.encoder.AppendKey(a.key[:0], after)
	}
	oldKey := a.key
	if len(before) > 0 && keyed {
		a.oldKey, keyed = t.encoder.AppendKey(a.oldKey[:0], before)
		oldKey = a.oldKey
	}
	if !keyed {
		return doubtOf(name, "a change came without its key")
	}
	if unchanged {
		stored, err := t.copy.Get(ctx, oldKey)
		if err != nil {
			return err
		}
		if !t.encoder.Fill(after, stored) {
			return doubtOf(name, "an update of row %.200s left a large value out, and the copy does not have it", oldKey)
		}
	}
	if len(after) == 0 || !bytes.Equal(oldKey, a.key) {
		if err := t.copy.Delete(oldKey, a.time); err != nil || len(after) == 0 {
			return err
		}
	}
	a.row = t.encoder.AppendRow(a.row[:0], after)
	return t.copy.Put(a.key, a.row, a.time)
}
