package events

import (
	"fmt"
	"slices"
	"strings"
)

// key returns a row's key: the message's if it has one, since a tombstone has
// nothing else, and otherwise the row's key columns.
func (d *Decoder) key(k half, row object, s *schema) (_ []byte, err error) {
	var key object
	switch {
	case k.payload.null() && len(d.Key) == 0:
		return nil, ErrNoKey
	case k.payload.null():
		key, err = d.pick(row, "row")
	case k.members == nil && len(d.Key) == 1: // as the ExtractField transform leaves it
		key, s = object{{[]byte(d.Key[0]), k.payload}}, &schema{Values: k.schema}
	case len(k.members) == 0:
		return nil, fmt.Errorf("the message's key, %.40s, has no column names: name its one column", k.payload)
	case len(d.Key) == 0:
		key, s = slices.Clone(k.members), k.schema
	case len(d.Key) != len(k.members):
		return nil, fmt.Errorf("the message's key has the columns %.200q: name all of those as the key, or none", strings.Join(k.members.names(), ", "))
	default:
		s = k.schema
		key, err = d.pick(k.members, "message's key")
	}
	for _, m := range key {
		if d.placeholders[string(m.value)] {
			return nil, fmt.Errorf("the key column %q holds a placeholder: give the table REPLICA IDENTITY FULL", m.name)
		}
	}
	if err == nil && !d.Raw {
		err = s.decodeMembers(key)
	}
	return key.append(nil), err
}

func (d *Decoder) pick(from object, what string) (key object, err error) {
	for _, column := range d.Key {
		switch v := from.get(column); {
		case v == nil:
			return nil, fmt.Errorf("the %s has no key column %q: it has %.200q", what, column, strings.Join(from.names(), ", "))
		case v.null():
			return nil, fmt.Errorf("the key column %q is null: name the columns of the table's primary key or replica identity", column)
		default:
			key = append(key, member{[]byte(column), v})
		}
	}
	return key, nil
}

// KeyColumns returns the names in the event's key.
func (e *Event) KeyColumns() []string { return value(e.Key).object().names() }
