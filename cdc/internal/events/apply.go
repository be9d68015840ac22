package events

import (
	"bytes"
	"encoding/json/jsontext"
	"fmt"
	"time"

	"github.com/weir/weir/cdc/internal/pgtext"
)

// Memory is how long a deleted row's position is kept. A replay that comes later
// brings the row back until it reaches the delete.
const Memory = 7 * 24 * time.Hour

// An Entry is what is known of one key. The zero Entry is a key never met.
type Entry struct {
	Row []byte `msgpack:"row,omitempty"` // nil if it is deleted
	Mark
}

// A Mark is the part of an entry that is not the row.
type Mark struct {
	Position Position `msgpack:"at"` // of the last event that was applied
	// Echo is set if the key's last event was a replayed delete, whose tombstone
	// is to be ignored too.
	Echo bool `msgpack:"echo,omitempty"`
}

// A Store holds a table's entries.
type Store interface {
	Get(key []byte) (Entry, error)
	// Put replaces the entry was.
	Put(key []byte, was, now Entry) error
	// Keys visits the key of each row. visit may call Get and Put.
	Keys(visit func(key []byte) error) error
	// Left returns the entry that the row of a Create may have had under its old
	// key: the row that the event before it deleted, with that event's position.
	Left() Entry
	// Leave offers what a delete has removed to the next Left.
	Leave(Entry)
}

// Apply makes the event's changes, and reports whether it was a replay.
//
// An event is dropped only if it is surely older than its row. Any other sets
// the row's position, even to an unknown one, so that whenever a row has stepped
// back in time, all the events after that one are applied again.
func (e *Event) Apply(s Store) (replayed bool, err error) {
	switch e.Op {
	case None:
		return false, nil
	case Truncate:
		return false, s.Keys(func(key []byte) error {
			_, err := e.delete(s, key)
			return err
		})
	case Delete, Tombstone:
		return e.delete(s, e.Key)
	}
	was, err := s.Get(e.Key)
	if err != nil {
		return false, err
	}
	if e.Position.before(was.Position) {
		return true, s.Put(e.Key, was, Entry{was.Row, Mark{Position: was.Position}})
	}
	moved := e.oldKey != nil && !bytes.Equal(e.oldKey, e.Key)
	old := was
	switch {
	case len(e.missing) == 0 || was.Row != nil:
	case moved:
		old, err = s.Get(e.oldKey)
	case e.Op == Create:
		if left := s.Left(); left.Position == e.Position {
			old = left
		}
	}
	if err == nil {
		err = e.fill(old.Row)
	}
	if err == nil && moved {
		_, err = e.delete(s, e.oldKey)
	}
	if err != nil {
		return false, err
	}
	return false, s.Put(e.Key, was, Entry{e.row.append(nil), Mark{Position: e.Position}})
}

func (e *Event) delete(s Store, key []byte) (replayed bool, err error) {
	was, err := s.Get(key)
	switch {
	case err != nil:
		return false, err
	case e.Op == Tombstone && (was.Echo || was.Row == nil):
		return was.Echo, s.Put(key, was, Entry{was.Row, Mark{Position: was.Position}})
	case e.Position.before(was.Position):
		return true, s.Put(key, was, Entry{was.Row, Mark{was.Position, e.Op == Delete}})
	case was.Row != nil && e.Op != Truncate:
		s.Leave(Entry{was.Row, Mark{Position: e.Position}})
	}
	return false, s.Put(key, was, Entry{nil, Mark{Position: e.Position}})
}

// fill takes the values that the event left out from the row's earlier form.
func (e *Event) fill(earlier []byte) error {
	if len(e.missing) == 0 {
		return nil
	}
	// Something else may have written the row, so it is checked like any input.
	var old object
	if compact, err := jsontext.AppendFormat(nil, earlier, pgtext.Lenient); err == nil {
		old = value(compact).object()
	}
	for _, i := range e.missing {
		if e.row[i].value = old.get(string(e.row[i].name)); e.row[i].value == nil {
			return fmt.Errorf("column %q of the row %.200s holds a placeholder for a large, unchanged value, and no earlier row has that value: "+
				"begin with a snapshot, or give the table REPLICA IDENTITY FULL", e.row[i].name, e.Key)
		}
	}
	return nil
}
