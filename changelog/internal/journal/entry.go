package journal

import (
	"encoding/binary"
	"encoding/json"

	"github.com/weir/weir/internal/segment"
	"github.com/weir/weir/internal/settings"
)

// An Entry is changes to a [State] that happen together. Each is a kind, in one
// byte, and then its fields: numbers as zigzag varints, and bytes after their
// length. Entries can be joined.
type Entry []byte

// The kinds of change.
const (
	putTopic = iota + 1
	deleteTopic
	deleteCursors
	extend
	replace
	raiseStart
	putCleaning
	putCursor
)

// A Place names a partition. A change to one whose topic has gone is ignored.
type Place struct {
	Topic uint64
	Index int
}

// PutTopic creates a topic, or changes its settings.
func (e *Entry) PutTopic(id uint64, name string, partitions int, s settings.Settings) {
	e.numbers(putTopic, int64(id), int64(partitions))
	e.text(name)
	e.json(s.Config())
}

// DeleteTopic deletes a topic, and notes that so many of its folders remain.
func (e *Entry) DeleteTopic(name string, folders int) {
	e.numbers(deleteTopic, int64(folders))
	e.text(name)
}

// DeleteCursors deletes all cursors of one name.
func (e *Entry) DeleteCursors(name string) {
	e.numbers(deleteCursors)
	e.text(name)
}

// Extend says that the active segment has grown, or that there is a new one.
// carried is its last bytes, if those have not been synced.
func (e *Entry) Extend(p Place, info segment.Info, carried []byte) {
	e.numbers(extend, int64(p.Topic), int64(p.Index))
	e.info(info)
	e.bytes(carried)
}

// Replace puts segments in the place of those from one index up to another.
func (e *Entry) Replace(p Place, from, to int, segments []Segment) {
	e.numbers(replace, int64(p.Topic), int64(p.Index), int64(from), int64(to), int64(len(segments)))
	for _, s := range segments {
		e.info(s.Info)
		e.number(int64(s.Generation))
	}
}

// RaiseStart raises a partition's start, at most to its end.
func (e *Entry) RaiseStart(p Place, start int64) {
	e.numbers(raiseStart, int64(p.Topic), int64(p.Index), start)
}

// PutCleaning stores what the compactor remembers.
func (e *Entry) PutCleaning(p Place, c segment.Cleaning) {
	e.numbers(putCleaning, int64(p.Topic), int64(p.Index))
	e.json(c)
}

// PutCursor moves a cursor.
func (e *Entry) PutCursor(p Place, name string, c Cursor) {
	e.numbers(putCursor, int64(p.Topic), int64(p.Index), c.Offset, c.Floor)
	e.text(name)
	e.bytes(c.Data)
}

func (e *Entry) number(n int64) { *e = binary.AppendVarint(*e, n) }

func (e *Entry) numbers(kind byte, numbers ...int64) {
	*e = append(*e, kind)
	for _, n := range numbers {
		e.number(n)
	}
}

func (e *Entry) info(i segment.Info) {
	for _, n := range [...]int64{i.Base, i.Next, i.Size, i.Records, i.MaxTime, i.FirstWritten, i.LastWritten} {
		e.number(n)
	}
}

func (e *Entry) bytes(b []byte) { *e = append(binary.AppendVarint(*e, int64(len(b))), b...) }
func (e *Entry) text(s string)  { *e = append(binary.AppendVarint(*e, int64(len(s))), s...) }

func (e *Entry) json(v any) {
	data, _ := json.Marshal(v) // only strings and integers come here
	e.bytes(data)
}

// A decoder reads an entry's fields. After bad input it gives zeros.
type decoder struct {
	rest []byte
	bad  bool
}

func (d *decoder) require(ok bool) bool {
	if !ok {
		d.rest, d.bad = nil, true
	}
	return !d.bad
}

func (d *decoder) number() int64 {
	n, size := binary.Varint(d.rest)
	if !d.require(size > 0) {
		return 0
	}
	d.rest = d.rest[size:]
	return n
}

// count reads a number from zero up to most.
func (d *decoder) count(most int) int {
	if n := d.number(); d.require(n >= 0 && n <= int64(most)) {
		return int(n)
	}
	return 0
}

func (d *decoder) bytes() []byte {
	n := d.count(len(d.rest))
	if n == 0 || !d.require(n <= len(d.rest)) {
		return nil
	}
	b := d.rest[:n:n]
	d.rest = d.rest[n:]
	return b
}

func (d *decoder) json(v any) { d.require(json.Unmarshal(d.bytes(), v) == nil) }

func (d *decoder) info() (i segment.Info) {
	for _, n := range [...]*int64{&i.Base, &i.Next, &i.Size, &i.Records, &i.MaxTime, &i.FirstWritten, &i.LastWritten} {
		*n = d.number()
	}
	d.require(0 <= i.Base && i.Base <= i.Next && 0 <= i.Size && i.Size <= segment.MaxSpan)
	return i
}
