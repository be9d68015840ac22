package engine

import (
	"encoding/binary"
	"errors"
	"math"
	"strconv"

	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/stream/internal/plan"
)

// lanes tell apart the records of a repartition by the task that wrote them.
// Each value starts with a stamp: its lane as a uvarint, and then its writer's
// event time less the record's own, as a varint. The input's event time goes
// no further than the lowest of its lanes'.
//
// Writers commit at their own pace, so the partition is in time order only
// within a lane. Where order matters the lanes are merged: each queues a little,
// and one that is full is left behind, to be read again from where it stopped.
type lanes struct {
	in       *input
	all      []lane
	first    int   // the writer of the first lane
	floor    int64 // the lowest of their times
	merged   bool
	feedback bool
	opened   batch.Record
}

type lane struct {
	time int64
	// promise is a later time that holds once the lane is read to an offset.
	promise struct{ end, time int64 }

	// The rest is for merging.
	queue     []batch.Record
	at        int    // the first of queue that is not taken
	bytes     []byte // what queue points to
	next      int64  // its records below this are queued or taken
	taken     int64  // its records below this are taken
	committed int64
	filling   bool
}

// queueBytes is how much a task queues for one input, beyond one poll a lane.
const queueBytes = 2 << 20

func newLanes(in *input, times []int64) *lanes {
	ls := &lanes{in: in, all: make([]lane, in.source.Lanes()), merged: in.source.Ordered, feedback: in.source.Feedback()}
	if in.source.Local {
		ls.all, ls.first = ls.all[:1], in.partition.Index
	}
	for i := range ls.all {
		l := &ls.all[i]
		if l.time = in.time; i < len(times) {
			l.time = times[i]
		}
		l.promise.time = plan.NoTime
	}
	ls.findFloor()
	return ls
}

// laneCursor names the cursor of a lane that has got past the app's own.
func laneCursor(app string, lane int) string { return app + "/lane/" + strconv.Itoa(lane) }

// resume finds how far each lane had got. A topology that merged them before,
// and no longer needs to, goes on merging until none is ahead.
func (ls *lanes) resume() error {
	t, start := ls.in.task, max(ls.in.committed.Offset, 0)
	cursors, err := t.app.driver.Cursors(t.ctx, "")
	ahead := map[string]int64{}
	for _, c := range cursors {
		if c.Partition == ls.in.partition {
			ahead[c.Name] = c.Offset
		}
	}
	for i := range ls.all {
		l := &ls.all[i]
		l.taken = max(ahead[laneCursor(t.app.name, i)], start)
		l.next, l.committed = l.taken, l.taken
		ls.merged = ls.merged || l.taken > start
	}
	return err
}

// appendStamp starts the value of a repartition record.
func appendStamp(dst []byte, lane int, lead int64) []byte {
	return binary.AppendVarint(binary.AppendUvarint(dst, uint64(lane)), lead)
}

var errStamp = errors.New("weir did not write this record: nothing else may write to a repartition topic")

// cutStamp splits the stamp off a value.
func cutStamp(value []byte) (lane uint64, lead int64, rest []byte, err error) {
	lane, n := binary.Uvarint(value)
	lead, m := binary.Varint(value[max(n, 0):])
	if n <= 0 || m <= 0 {
		return 0, 0, nil, errStamp
	}
	return lane, lead, value[n+m:], nil
}

// numbered returns the lane of a writer. Those that this input does not tell
// apart, as from when the topology had more tasks, have the first.
func (ls *lanes) numbered(writer uint64) *lane {
	if writer >= uint64(len(ls.all)) {
		writer = 0
	}
	return &ls.all[writer]
}

// open takes in a record's stamp, and returns the record without it.
func (ls *lanes) open(r *batch.Record) (*batch.Record, error) {
	writer, lead, value, err := cutStamp(r.Value)
	if err != nil {
		return nil, err
	}
	if ls.in.source.Tracked() {
		ls.raise(ls.numbered(writer), r.Time+lead)
		ls.in.time = max(ls.in.time, min(ls.floor, r.Time+lead))
	}
	ls.opened = *r
	ls.opened.Value = value
	return &ls.opened, nil
}

// raise moves a lane's time on.
func (ls *lanes) raise(l *lane, time int64) {
	if time <= l.time {
		return
	}
	wasLowest := l.time <= ls.floor
	if l.time = time; wasLowest {
		ls.findFloor()
	}
}

func (ls *lanes) findFloor() {
	ls.floor = math.MaxInt64
	for i := range ls.all {
		ls.floor = min(ls.floor, ls.all[i].time)
	}
}

// follow takes in a survey's word on the lanes' writers, and reports whether a
// lane's time moved.
func (ls *lanes) follow(s *survey) (moved bool) {
	in := ls.in
	for i := range ls.all {
		l := &ls.all[i]
		reached := in.position().Offset
		if ls.merged {
			reached = l.position()
		}
		// An older promise is kept until it is reached: behind a backlog, the
		// newest would always be out of reach.
		for range 2 {
			if l.promise.time <= l.time {
				l.promise.end, l.promise.time = s.ends[in.source][in.partition.Index], s.floors[in.source][ls.first+i]
			}
			if reached >= l.promise.end && l.promise.time > l.time {
				ls.raise(l, l.promise.time)
				moved = true
			}
		}
	}
	return moved
}

func (l *lane) empty() bool          { return l.at == len(l.queue) }
func (l *lane) first() *batch.Record { return &l.queue[l.at] }

// position is that of the lane's first record not yet taken.
func (l *lane) position() int64 {
	if l.empty() {
		return l.next
	}
	return l.first().Offset
}

func (ls *lanes) lowest() int64 {
	lowest := int64(math.MaxInt64)
	for i := range ls.all {
		lowest = min(lowest, ls.all[i].position())
	}
	return lowest
}

// take returns a lane's first record, which is valid until the next fill.
func (ls *lanes) take(l *lane) *batch.Record {
	r := l.first()
	l.at, l.taken = l.at+1, r.Offset+1
	ls.in.taken++
	return r
}

// fill polls once from where an empty lane has got to, for it and for every
// other lane that is there or further and has room. It reports whether the
// reader moved.
func (ls *lanes) fill(empty *lane) (moved bool, err error) {
	in := ls.in
	from := empty.next
	if at := in.reader.Position(); at.Offset != from {
		if err := in.seek(driver.Position{Offset: from, Floor: at.Floor}); err != nil {
			return false, err
		}
	}
	records, err := in.reader.Poll()
	if err != nil {
		return false, err
	}
	to := in.reader.Position().Offset
	in.polled(len(records) > 0)
	for i := range ls.all {
		l := &ls.all[i]
		if l.empty() {
			l.queue, l.at, l.bytes = l.queue[:0], 0, l.bytes[:0]
		}
		l.filling = l.next >= from && (l.empty() || len(l.bytes)+96*len(l.queue) < queueBytes/len(ls.all))
	}
	for i := range records {
		r := records[i]
		writer, _ := binary.Uvarint(r.Value)
		if l := ls.numbered(writer); l.filling && r.Offset >= l.next {
			r.Key, r.Value, r.Headers = l.keep(r.Key), l.keep(r.Value), l.keep(r.Headers)
			l.queue = append(l.queue, r)
		}
	}
	for i := range ls.all {
		if l := &ls.all[i]; l.filling {
			l.next = max(l.next, to)
		}
	}
	return to > from, nil
}

// keep copies bytes out of the reader's buffer.
func (l *lane) keep(data []byte) []byte {
	if len(data) == 0 {
		return data
	}
	l.bytes = append(l.bytes, data...)
	return l.bytes[len(l.bytes)-len(data) : len(l.bytes) : len(l.bytes)]
}

// ahead appends the cursors of the lanes that have taken records past the
// input's position since they were last committed.
func (ls *lanes) ahead(cursors []driver.Cursor, position int64) []driver.Cursor {
	for i := range ls.all {
		if l := &ls.all[i]; l.taken > position && l.taken > l.committed {
			l.committed = l.taken
			cursors = append(cursors, driver.Cursor{
				Name: laneCursor(ls.in.task.app.name, i), Partition: ls.in.partition, Position: driver.Position{Offset: l.taken},
			})
		}
	}
	return cursors
}
