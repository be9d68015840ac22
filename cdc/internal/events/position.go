package events

import (
	"bytes"
	"cmp"
)

// A Position is where an event stands in its source's log. The zero Position is
// unknown, and neither before nor after any other.
type Position struct {
	// For PostgreSQL, these are the previous commit's LSN, or zero if that was
	// not sent, and the row's own. For MySQL, they are the binlog file's number,
	// the offset in it, and the row's number at that offset.
	Part     int64 `msgpack:"p,omitempty"`
	Offset   int64 `msgpack:"o,omitempty"`
	Row      int64 `msgpack:"r,omitempty"`
	Millis   int64 `msgpack:"t,omitempty"` // the source's time
	Snapshot bool  `msgpack:"s,omitempty"`
}

// positionOf reads an event's source. An LSN alone orders nothing, so it needs
// the sequence.
func positionOf(source object, read bool) (p Position) {
	snapshot := string(source.get("snapshot").text())
	if snapshot == "incremental" { // Such a row was read at no position.
		return p
	}
	if sequence, err := parse(source.get("sequence").text()); err == nil && sequence.is('[') {
		for part := range sequence.parts() {
			p.Part = p.Offset
			p.Offset, _ = part.integer()
		}
	} else if file := source.get("file").text(); len(file) > 0 {
		p.Part, _ = value(file[bytes.LastIndexByte(file, '.')+1:]).integer()
		p.Offset, _ = source.get("pos").integer()
		p.Row, _ = source.get("row").integer()
	}
	if p.Offset == 0 {
		return Position{}
	}
	p.Millis, _ = source.get("ts_ms").integer()
	p.Snapshot = read || snapshot != "" && snapshot != "false" && snapshot != "null"
	return p
}

// before reports whether p is surely older than another event of the same row.
func (p Position) before(q Position) bool {
	switch {
	case p.Offset == 0 || q.Offset == 0:
		return false
	case p.Millis > q.Millis: // The source's log has begun again, after a restore or an upgrade.
		return false
	case q.Snapshot && !p.Snapshot: // A transaction that was open during the snapshot has lower LSNs.
		return false
	case p.Part == 0 || q.Part == 0:
		return p.Offset < q.Offset
	}
	return cmp.Or(cmp.Compare(p.Part, q.Part), cmp.Compare(p.Offset, q.Offset), cmp.Compare(p.Row, q.Row)) < 0
}
