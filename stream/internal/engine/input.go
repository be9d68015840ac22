package engine

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/formats"
	"github.com/weir/weir/stream/internal/plan"
)

// An input is one partition that a task reads.
type input struct {
	task      *Task
	source    *plan.Source
	partition driver.Partition
	handlers  []Handler
	skipsNull bool // all its handlers do
	timeOf    func(*batch.Record) (int64, error)

	ahead   *Ahead
	reader  driver.Reader
	records []batch.Record // polled, and not yet taken
	lanes   *lanes         // nil unless it is a repartition
	time    int64          // its event time
	stale   bool           // its end has not been looked at since another input was polled
	seen    uint           // keyed records so far, for sampling

	taken   uint   // records so far
	sealed  uint   // those of them that went into commits
	lastKey []byte // of the record before the caches are next warmed

	// asked is the end that was known when the task's barrier was raised.
	asked         int64
	committed     driver.Cursor // with Offset at Oldest if there is none
	committedTime int64
	countConsumed func(ctx context.Context, records int64)
}

func (t *Task) openInputs() error {
	cursors, err := t.app.cursors(t.ctx)
	if err != nil {
		return err
	}
	tracked := false
	for _, s := range t.runner.part.Sources {
		if t.Partition() >= s.Partitions {
			continue
		}
		in := &input{task: t, source: s, partition: t.app.partition(s.Topic, t.Partition())}
		t.inputs, tracked = append(t.inputs, in), tracked || s.Tracked()
		if err := in.open(cursors); err != nil {
			return err
		}
	}
	if tracked {
		t.OnClose(t.app.surveys.subscribe(t.wake))
	}
	for _, in := range t.inputs {
		in.skipsNull = true
		for _, n := range in.source.Nodes {
			if !t.Runs(n) {
				continue
			}
			h := t.app.program.Handlers[n](t)
			in.ahead = h.Ahead
			in.handlers, in.skipsNull = append(in.handlers, h), in.skipsNull && h.SkipsNull
			if h.TimeOf != nil {
				in.timeOf = h.TimeOf
			}
		}
	}
	t.horizon = t.Now() + t.app.config.MaxClockSkew.Milliseconds()
	if err := Guard(t.startClocks); err != nil {
		return t.timerError(err)
	}
	for _, in := range t.inputs {
		if err := in.seek(in.first()); err != nil {
			return err
		}
		for i := 0; in.lanes != nil && i < len(in.lanes.all); i++ {
			l := &in.lanes.all[i]
			l.next = max(l.next, in.reader.Position().Offset) // the topic need not start at zero
		}
	}
	return nil
}

// open takes up the input's committed state.
func (in *input) open(cursors map[driver.Partition]driver.Cursor) error {
	t := in.task
	t.OnClose(func() {
		if in.reader != nil {
			in.reader.Close()
		}
	})
	in.countConsumed = t.app.log.Telemetry().Consumed(t.app.name, in.partition)
	var ok bool
	if in.committed, ok = cursors[in.partition]; !ok {
		in.committed.Offset = driver.Oldest
	}
	if data := in.committed.Data; len(data) > 0 {
		if err := formats.Check(fmt.Sprintf("the app's cursor on %v", in.partition), int(data[0]), formats.AppCursor); err != nil {
			return err
		}
	}
	state := decodeState(in.committed.Data)
	if id := t.app.topic(in.source.Topic).ID; state.topicID != "" && state.log == t.app.traits.Identity && state.topicID != id {
		return fmt.Errorf("topic %q was deleted and created again, so the app's position in it means nothing: reset the app", in.partition.Topic)
	}
	in.time, in.committedTime = state.time, state.time
	if in.source.Sink == nil {
		return nil
	}
	in.lanes = newLanes(in, state.lanes)
	return in.lanes.resume()
}

// first is where the input starts.
func (in *input) first() driver.Position {
	if start, ok := in.task.app.starts[in.partition]; ok && in.committed.Offset == driver.Oldest {
		return driver.Position{Offset: start}
	}
	return in.committed.Position
}

// seek opens the input's reader at a position.
func (in *input) seek(to driver.Position) error {
	t := in.task
	options := driver.ReadOptions{Wake: t.wake}
	if in.source.Guarded && t.app.topic(in.source.Topic).Compacted() {
		options.Guarded = true
		if in.committed.Offset == driver.Oldest && to.Offset != driver.Oldest {
			// It starts part-way by choice, and so has missed nothing yet.
			first, err := oldest(t.ctx, t.app.driver, in.partition)
			if err != nil {
				return err
			}
			to.Floor = first.Floor
		}
	}
	reader, err := t.app.driver.Reader(t.ctx, in.partition, to, options)
	if errors.Is(err, driver.ErrMissedDeletes) {
		return in.reconcile(to, err)
	} else if err != nil {
		return err
	}
	if in.reader != nil {
		in.reader.Close()
	}
	if in.ahead != nil {
		reader = &gate{Reader: reader, ahead: in.ahead, wake: t.Wake}
	}
	in.reader, in.records = reader, nil
	return nil
}

// poll reads on, once every record has been taken.
func (in *input) poll() (err error) {
	at := in.reader.Position()
	if in.records, err = in.reader.Poll(); errors.Is(err, driver.ErrMissedDeletes) {
		if err = in.reconcile(at, err); err == nil {
			in.records, err = in.reader.Poll()
		}
	}
	in.polled(len(in.records) > 0)
	return err
}

// polled notes a poll. Records that came before those just read, on the other
// inputs, must be seen before these are taken.
func (in *input) polled(news bool) {
	for _, other := range in.task.inputs {
		other.stale = other != in && (other.stale || news)
	}
}

// position is that of the first record not yet taken.
func (in *input) position() driver.Position {
	if in.reader == nil {
		return in.committed.Position
	}
	at := in.reader.Position()
	if in.lanes != nil && in.lanes.merged {
		at.Offset = in.lanes.lowest()
	} else if len(in.records) > 0 {
		at.Offset = in.records[0].Offset
	}
	return at
}

// The first keys of an input, and one in every so many after them, are checked
// for being in the right partition.
const checkFirst, checkEvery = 256, 256

func (in *input) checkPlace(r *batch.Record) error {
	if in.seen++; in.seen > checkFirst && in.seen%checkEvery != 0 || r.Key == nil {
		return nil
	}
	if want := in.source.Place(r.Key, in.source.Partitions); want != in.partition.Index {
		return fmt.Errorf("key %.100q belongs in partition %d, so this topic was partitioned by another hash, or has gained partitions: "+
			"if Sarama or Goka wrote it, read it with stream.SaramaPartitioning, and otherwise call Repartition first", r.Key, want)
	}
	return nil
}

// cursorState is what an input keeps in its cursor, beside the position.
type cursorState struct {
	time         int64
	log, topicID string // a copy of the log has another identity, and other topic IDs
	lanes        []int64
}

func (in *input) encodeState(dst []byte) []byte {
	dst = binary.AppendVarint(append(dst, formats.AppCursor), in.time)
	for _, s := range []string{in.task.app.traits.Identity, in.task.app.topic(in.source.Topic).ID} {
		dst = append(binary.AppendVarint(dst, int64(len(s))), s...)
	}
	if in.source.Tracked() {
		for i := range in.lanes.all {
			dst = binary.AppendVarint(dst, in.lanes.all[i].time-in.time)
		}
	}
	return dst
}

// decodeState reads a cursor's data. A cursor that was set from outside, as by
// a reset, has none.
func decodeState(data []byte) cursorState {
	state := cursorState{time: plan.NoTime}
	if len(data) == 0 || data[0] != formats.AppCursor {
		return state
	}
	data = data[1:]
	number := func() int64 {
		v, n := binary.Varint(data)
		if n <= 0 {
			n = len(data)
		}
		data = data[n:]
		return v
	}
	text := func() (s string) {
		n := number()
		n = min(max(n, 0), int64(len(data)))
		s, data = string(data[:n]), data[n:]
		return s
	}
	state.time = number()
	state.log = text()
	state.topicID = text()
	for len(data) > 0 {
		state.lanes = append(state.lanes, state.time+number())
	}
	return state
}
