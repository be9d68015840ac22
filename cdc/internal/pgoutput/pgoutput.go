// Package pgoutput reads the row messages of PostgreSQL's pgoutput plugin,
// protocol version 1, without copying or allocating.
//
// They are nearly all of a stream. pglogrepl reads the others.
package pgoutput

import (
	"encoding/binary"
	"errors"

	"github.com/jackc/pglogrepl"

	"github.com/weir/weir/cdc/internal/pgtext"
)

// ErrMalformed is the error for a message that the protocol does not allow.
var ErrMalformed = errors.New("the server sent a malformed replication message")

// A Change is an insert, an update or a delete. Its cells refer to the message.
type Change struct {
	Relation uint32
	// Old is empty unless the message has the old row, or its identity. In
	// the latter, the other columns are Null, which means that they were not sent.
	Old []pgtext.Cell
	// New is empty in a delete.
	New []pgtext.Cell
}

// Parse reads a message that begins with I, U or D, reusing c's slices.
func (c *Change) Parse(message []byte) error {
	if len(message) < 6 {
		return ErrMalformed
	}
	op, rest, ok := message[0], message[5:], true
	c.Relation, c.Old, c.New = binary.BigEndian.Uint32(message[1:]), c.Old[:0], c.New[:0]
	if op != 'I' && (rest[0] == 'K' || rest[0] == 'O') {
		c.Old, rest, ok = tuple(c.Old, rest[1:])
	} else if op == 'D' {
		return ErrMalformed
	}
	if ok && op != 'D' {
		if len(rest) == 0 || rest[0] != 'N' {
			return ErrMalformed
		}
		c.New, rest, ok = tuple(c.New, rest[1:])
	}
	if !ok || len(rest) > 0 {
		return ErrMalformed
	}
	return nil
}

func tuple(cells []pgtext.Cell, data []byte) (_ []pgtext.Cell, rest []byte, ok bool) {
	if len(data) < 2 {
		return cells, nil, false
	}
	count, data := binary.BigEndian.Uint16(data), data[2:]
	for range count {
		if len(data) == 0 {
			return cells, nil, false
		}
		cell := pgtext.Cell{Form: pgtext.Form(data[0])}
		switch data = data[1:]; cell.Form {
		case pgtext.Null, pgtext.Unchanged:
		case pgtext.Printed:
			if len(data) < 4 || int64(binary.BigEndian.Uint32(data)) > int64(len(data)-4) {
				return cells, nil, false
			}
			end := 4 + int(binary.BigEndian.Uint32(data))
			cell.Data, data = data[4:end], data[end:]
		default:
			return cells, nil, false
		}
		cells = append(cells, cell)
	}
	return cells, data, true
}

// ParseOther reads any message with pglogrepl, which trusts the lengths in it.
func ParseOther(message []byte) (m pglogrepl.Message, err error) {
	defer func() {
		if recover() != nil || err != nil {
			m, err = nil, ErrMalformed
		}
	}()
	return pglogrepl.Parse(message)
}
