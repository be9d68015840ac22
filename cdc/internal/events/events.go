// Package events reads Debezium's change events, and decides what each does to
// a table.
//
// A [Decoder] turns a message into an [Event], whose key and row are as a copy
// has them. [Event.Apply] sets it against the stored row, which is what makes a
// replay harmless and fills in what the event left out. Neither does any I/O.
package events

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Op is what an event does.
type Op uint8

// The operations.
const (
	None      Op = iota // a heartbeat, a transaction marker, a logical message or DDL
	Create              // an insert, or the second half of a change of key
	Upsert              // an update, a snapshot's row, or a flattened row of unknown origin
	Delete              // with its position
	Tombstone           // a delete with no position, which most often repeats the one before it
	Truncate            // with no key
)

// An Event is one message.
type Event struct {
	Op          Op
	Key         []byte
	Position    Position
	Table       Table  // zero if the event does not say
	Transaction string // empty if the event does not say

	oldKey  []byte // of an update that changes the key
	row     object
	missing []int // the columns of row that held a placeholder
}

// A Table is the name of an event's table, in its schema or else its database.
type Table struct{ Schema, Name string }

func (t Table) String() string { return strings.TrimPrefix(t.Schema+"."+t.Name, ".") }

// Options say how events are written.
type Options struct {
	Key         []string
	Flattened   bool
	Raw         bool
	Placeholder string
	// Wanted, if not nil, is asked about each table before its event is read.
	// One that it declines comes back with Op None.
	Wanted func(Table) (bool, error)
}

// A Decoder is safe for concurrent use.
type Decoder struct {
	Options
	placeholders map[string]bool
	schemas      schemas
}

// NewDecoder checks the options.
func NewDecoder(o Options) (*Decoder, error) {
	for i, column := range o.Key {
		if column == "" || slices.Contains(o.Key[:i], column) {
			return nil, fmt.Errorf("the key columns %q have one that is empty or repeated", o.Key)
		}
	}
	forms, err := placeholders(cmp.Or(o.Placeholder, DefaultPlaceholder))
	return &Decoder{Options: o, placeholders: forms}, err
}

// The errors that a setting mends.
var (
	ErrNoKey    = errors.New("the message has no key, and no key columns were named")
	ErrNotEvent = errors.New(`this is no change event, since it has no "op"`)
)

// A half is a message's key or value, out of any envelope.
type half struct {
	payload value
	members object
	schema  *schema
}

// open takes a half out of its envelope. A row may have columns named schema and
// payload, so an envelope with no schema is known only where no row is expected.
func (d *Decoder) open(data []byte, row bool) (h half, err error) {
	if h.payload, err = parse(data); err != nil {
		return h, err
	}
	h.members = h.payload.object()
	payload, described := h.members.get("payload"), h.members.get("schema")
	switch {
	case payload == nil:
		return h, nil
	case len(h.members) == 2 && described.is('{'):
		if h.schema, err = d.schemas.parse(described); err != nil || h.schema.Type == "" {
			return half{h.payload, h.members, nil}, err
		}
	case len(h.members) == 2 && described.is('n') && (payload.is('{') || payload.null()):
	case len(h.members) == 1 && !row && (payload.is('{') || payload.null()):
	default:
		return h, nil
	}
	h.payload, h.members = payload, payload.object()
	return h, nil
}

// Decode reads a message. Its key or its value may be nil.
func (d *Decoder) Decode(key, val []byte) (*Event, error) {
	v, err := d.open(val, d.Flattened)
	if err != nil {
		return nil, fmt.Errorf("the value: %w", err)
	}
	k, err := d.open(key, false)
	if err != nil {
		return nil, fmt.Errorf("the key: %w", err)
	}
	e := new(Event)
	switch {
	case v.payload.null() && k.payload.null() && d.Flattened:
		err = errors.New("a tombstone with no key names no row: write the keys too, or set delete.tombstone.handling.mode=rewrite")
	case v.payload.null() && k.payload.null(): // The delete before it has named the row.
	case v.payload.null():
		e.Op = Tombstone
		e.Key, err = d.key(k, nil, nil)
	case v.members == nil:
		err = fmt.Errorf("the value %.40s is not a JSON object", v.payload)
	case d.isNotice(k, v):
	case d.Flattened:
		err = d.flattened(e, k, v)
	default:
		err = d.change(e, k, v)
	}
	return e, err
}

// isNotice reports whether a message is one of those that are about no row.
func (d *Decoder) isNotice(k, v half) bool {
	m := v.members
	switch {
	case len(m) == 1 && m.has("ts_ms"):
		return !k.members.has("ts_ms") && !slices.Contains(d.Key, "ts_ms")
	case m.has("status", "id", "event_count", "data_collections"), m.has("source", "ddl", "databaseName"):
		return true
	}
	return string(m.get("op")) == `"m"` && m.has("source", "message")
}

// IsKey reports whether a message's only half is its key, which has some of
// these columns and no others, or a schema that says so.
func (d *Decoder) IsKey(data []byte, columns []string) bool {
	h, err := d.open(data, false)
	switch {
	case err != nil || len(h.members) == 0:
		return false
	case h.schema != nil && strings.HasSuffix(h.schema.Name, ".Key"):
		return true
	}
	return len(h.members) == len(columns) && h.members.has(columns...)
}

var ops = map[string]Op{"c": Create, "r": Upsert, "u": Upsert, "d": Delete, "t": Truncate}

func (d *Decoder) change(e *Event, k, v half) (err error) {
	if !v.members.has("op") {
		return fmt.Errorf("%w: it has %.200q", ErrNotEvent, strings.Join(v.members.names(), ", "))
	}
	op, source := string(v.members.get("op").text()), v.members.get("source").object()
	if ops[op] == None {
		return fmt.Errorf(`its "op" is %.40s, and not c, r, u, d, t or m`, v.members.get("op"))
	}
	if wanted, err := d.place(e, source, op); !wanted || err != nil {
		return err
	}
	if e.Op = ops[op]; e.Op == Truncate {
		return nil
	}
	before, beforeSchema := v.members.get("before").object(), v.schema.field("before")
	if e.Op == Delete {
		if before == nil && k.payload.null() {
			return errors.New(`the delete names no row, since it has no key and no "before": write the keys too, or give the table REPLICA IDENTITY FULL`)
		}
		e.Key, err = d.key(k, before, beforeSchema)
		return err
	}
	after, afterSchema := v.members.get("after").object(), v.schema.field("after")
	if after == nil {
		return fmt.Errorf(`its "op" is %q, and its "after" is not a row`, op)
	}
	for i, m := range after {
		if !d.placeholders[string(m.value)] {
			continue
		}
		if old := before.get(string(m.name)); op == "u" && !old.null() {
			after[i].value = old
		}
	}
	if e.Key, err = d.key(k, after, afterSchema); err != nil {
		return err
	}
	if before != nil && k.payload.null() {
		e.oldKey, _ = d.key(k, before, beforeSchema) // An old row may have only some columns.
	}
	return d.setRow(e, after, afterSchema, op)
}

// place notes where an event comes from, and reports whether it is wanted.
func (d *Decoder) place(e *Event, source object, op string) (wanted bool, err error) {
	text := func(name string) string {
		if v := source.get(name); !v.null() {
			return string(v.text())
		}
		return ""
	}
	if name := text("table"); name != "" {
		e.Table = Table{cmp.Or(text("schema"), text("db")), name}
	}
	if e.Position = positionOf(source, op == "r"); op != "r" {
		e.Transaction = cmp.Or(text("txId"), text("gtid"))
	}
	if d.Wanted == nil {
		return true, nil
	}
	return d.Wanted(e.Table)
}

// added are the fields that flattening can add to a row, after "__".
var added = strings.Fields("deleted op ts_ms ts_us ts_ns version connector name snapshot db schema table " +
	"sequence txId lsn xmin server_id gtid file pos row thread query")

func (d *Decoder) flattened(e *Event, k, v half) (err error) {
	var row, source object
	for _, m := range v.members {
		name, marked := strings.CutPrefix(string(m.name), "__")
		name, ofSource := strings.CutPrefix(name, "source_")
		switch {
		case !marked || !ofSource && !slices.Contains(added, name) && !strings.HasPrefix(name, "transaction_"):
			row = append(row, m)
		case ofSource || name != "ts_ms": // That is when the event was sent.
			source = append(source, member{[]byte(name), m.value})
		}
	}
	op := string(source.get("op").text())
	if wanted, err := d.place(e, source, op); !wanted || err != nil {
		return err
	}
	if e.Op = cmp.Or(ops[op], Upsert); string(source.get("deleted").text()) == "true" {
		e.Op = Delete
	}
	if row.has("op", "source", "before", "after") && row.get("source").is('{') {
		// A truncate has no row to flatten.
		if string(row.get("op")) == `"t"` {
			return d.change(e, k, v)
		}
		return errors.New("this is a whole change event, not a flattened row")
	}
	if e.Op == Truncate {
		return nil
	}
	if e.Key, err = d.key(k, row, v.schema); err != nil || e.Op == Delete {
		return err
	}
	return d.setRow(e, row, v.schema, op)
}

func (d *Decoder) setRow(e *Event, row object, s *schema, op string) error {
	for i, m := range row {
		if op != "r" && d.placeholders[string(m.value)] {
			e.missing, row[i].value = append(e.missing, i), nil
		}
	}
	if e.row = row; d.Raw {
		return nil
	}
	return s.decodeMembers(row)
}
