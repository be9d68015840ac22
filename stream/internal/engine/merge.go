package engine

import (
	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/stream/internal/rows"
)

// next takes the oldest record among the task's inputs. It returns none if
// there is none, or if an older one may yet come.
func (t *Task) next() (*input, *batch.Record, error) {
	if in := t.inputs[0]; len(t.inputs) == 1 && (in.lanes == nil || !in.lanes.merged) {
		if len(in.records) == 0 {
			if err := in.poll(); err != nil || len(in.records) == 0 {
				return nil, nil, err
			}
		}
		return in, in.take(), nil
	}
	for {
		best, wait, err := t.oldest()
		if wait || err != nil {
			return nil, nil, err
		}
		switch filled, blocked, err := t.fillLanes(best); {
		case err != nil:
			return nil, nil, err
		case filled || t.unchecked():
		case blocked || best.in == nil:
			return nil, nil, nil
		case best.lane != nil:
			return best.in, best.in.lanes.take(best.lane), nil
		default:
			return best.in, best.in.take(), nil
		}
	}
}

// unchecked reports whether an input with nothing at hand must be polled again.
func (t *Task) unchecked() bool {
	for _, in := range t.inputs {
		if in.stale && len(in.records) == 0 && (in.lanes == nil || !in.lanes.merged) {
			return true
		}
	}
	return false
}

func (in *input) take() *batch.Record {
	r := &in.records[0]
	if in.taken++; in.taken%rows.WarmRecords == 0 {
		for _, c := range in.task.caches {
			c.Warm(in.lastKey, in.records)
		}
	}
	if in.taken%rows.WarmRecords == rows.WarmRecords-1 {
		in.lastKey = append(in.lastKey[:0], r.Key...)
	}
	in.records = in.records[1:]
	return r
}

// A head is the first record at hand of an input, or of one of its lanes.
type head struct {
	in           *input
	lane         *lane
	rank         int // of the input: the lower goes first at equal times
	time, offset int64
}

// oldest returns the oldest head, if there is any. wait says that an input has
// unread records that have not arrived yet.
func (t *Task) oldest() (best head, wait bool, err error) {
	consider := func(h head) {
		if h.time > t.horizon { // a wrong clock must not hold up the records behind it
			h.time = h.in.time
		}
		if best.in == nil || h.time < best.time {
			best = h
		}
	}
	for rank, in := range t.inputs {
		if in.lanes != nil && in.lanes.merged {
			for i := range in.lanes.all {
				if l := &in.lanes.all[i]; !l.empty() {
					consider(head{in, l, rank, l.first().Time, l.first().Offset})
				}
			}
			continue
		}
		if len(in.records) == 0 && (in.stale || in.reader.Position().Offset < in.reader.End()) {
			if err := in.poll(); err != nil {
				return best, false, err
			}
		}
		if len(in.records) > 0 {
			consider(head{in, nil, rank, in.headTime(), in.records[0].Offset})
		} else if in.reader.Position().Offset < in.reader.End() {
			wait = true
		}
	}
	return best, wait, nil
}

// headTime is the event time of the first record at hand. One whose time cannot
// be told goes at once, to be dealt with as a bad record.
func (in *input) headTime() int64 {
	r := &in.records[0]
	if in.timeOf == nil {
		return r.Time
	}
	time := in.time
	_ = Guard(func() error {
		got, err := in.timeOf(r)
		if err == nil {
			time = got
		}
		return nil
	})
	return time
}

// fillLanes reads on for an empty lane that could hold a record older than
// best. blocked says that such a lane has nothing to read yet.
func (t *Task) fillLanes(best head) (filled, blocked bool, err error) {
	for rank, in := range t.inputs {
		if in.lanes == nil || !in.lanes.merged {
			continue
		}
		for i := range in.lanes.all {
			l := &in.lanes.all[i]
			if !l.empty() || best.in != nil && (l.time > best.time || l.time == best.time && rank >= best.rank) {
				continue
			}
			unread := l.next < in.reader.End()
			if !unread && best.in != nil && !in.lanes.feedback && t.cleared(in, i, best) {
				continue
			}
			if unread || in.stale {
				moved, err := in.lanes.fill(l)
				if moved || err != nil {
					return moved, false, err
				}
			}
			blocked = blocked || l.next < in.reader.End() || !in.lanes.feedback
		}
	}
	return false, blocked, nil
}

// cleared reports whether an empty lane's writer has processed all the input
// that existed when best was already known. Whatever else it sends came later.
func (t *Task) cleared(in *input, lane int, best head) bool {
	if t.barrier == nil || best.offset >= best.in.asked {
		for _, other := range t.inputs {
			other.asked = other.reader.End()
		}
		t.barrier = t.app.surveys.barrier()
		return false
	}
	end, ok := t.barrier.laneEnd(in.source, in.lanes.first+lane, t.Partition())
	if !ok {
		t.app.surveys.again()
	}
	return ok && in.lanes.all[lane].next >= end
}
