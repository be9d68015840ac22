package engine

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/stream/internal/rows"
)

// A turn ends after this many records, or sooner where they are slow, so that
// commits, timers and other tasks get theirs.
const (
	turnRecords = 1 << 16
	turnMillis  = 10
)

// takeRecords handles records for one turn, and reports whether more are ready.
func (t *Task) takeRecords() (more bool, err error) {
	end := t.Now() + turnMillis
	for _, in := range t.inputs {
		in.stale = true
	}
	// The clock is read at doubling intervals, so that slow records are noticed
	// early and quick ones pay little.
	for taken, n := 0, 1; taken < turnRecords; taken, n = taken+n, min(2*n, 256) {
		var r *batch.Record
		var effects uint64
		err := Guard(func() (err error) {
			for range n {
				if t.current, r, err = t.next(); r == nil || err != nil {
					return err
				}
				effects = t.ledger.Effects
				if err := t.handle(t.current, r, &effects); err != nil {
					return err
				}
				if r = nil; t.buffered > maxBuffered {
					break
				}
			}
			return nil
		})
		dry := t.current == nil
		if err != nil && r != nil {
			err = t.reject(t.current, r, err, t.ledger.Effects != effects)
		}
		t.current = nil
		if err != nil || dry {
			return false, err
		}
		if t.buffered > maxBuffered || t.overdrawn() || t.ctx.Err() != nil || t.Now() >= end {
			break
		}
	}
	return true, nil
}

// A timeError is a failure of a timer that a record's time set off.
type timeError struct{ error }

func (e timeError) Unwrap() error { return e.error }

// handle passes one record through the task. It keeps *effects at the count
// from before the record's own effects.
func (t *Task) handle(in *input, r *batch.Record, effects *uint64) error {
	t.offset = r.Offset
	if len(t.runner.condemned) > 0 {
		if cause, ok := t.runner.condemned[spot{in.partition.Topic, r.Offset}]; ok {
			return cause
		}
	}
	time, before := r.Time, in.time
	if in.lanes != nil {
		opened, err := in.lanes.open(r)
		if err != nil {
			return err
		}
		r = opened
	} else {
		if r.Value == nil && in.skipsNull {
			t.Counters.Null++
			return nil
		}
		if in.source.Keyed {
			if err := in.checkPlace(r); err != nil {
				return &rows.Failure{Err: err}
			}
		}
		if in.timeOf != nil {
			var err error
			if time, err = in.timeOf(r); err != nil {
				return err
			}
		}
		if time > in.time && time <= t.horizon {
			in.time = time
		}
	}
	if in.time != before && len(t.clocks) > 0 {
		t.current = nil
		err := Guard(t.advance)
		if t.current = in; err != nil {
			return timeError{err}
		}
		*effects = t.ledger.Effects
	}
	for i := range in.handlers {
		if h := &in.handlers[i]; r.Value != nil || !h.SkipsNull {
			t.Time, t.Headers = time, r.Headers
			if err := h.Handle(r); err != nil {
				return err
			}
		}
	}
	t.Counters.Processed++
	return nil
}

// reject deals with a record whose handling failed.
func (t *Task) reject(in *input, r *batch.Record, cause error, hadEffect bool) error {
	var failure *rows.Failure
	switch {
	case errors.As(cause, new(timeError)):
		return t.timerError(cause)
	case t.ctx.Err() != nil && !errors.Is(cause, ErrPanic):
		return t.ctx.Err() // the step was cut short, and its record is left for the next owner
	case !t.app.config.SkipBadRecords, errors.As(cause, &failure), errors.Is(cause, serde.ErrUnavailable):
		return t.app.config.Blame(in.partition, r.Offset, cause)
	case hadEffect:
		t.runner.condemned[spot{in.partition.Topic, r.Offset}] = cause
		return errReplay
	}
	if t.Counters.Skipped++; t.Counters.Skipped == 1 { // once for each commit
		t.app.logger.Warn("skipping a bad record", "topic", in.partition.Topic, "partition", in.partition.Index, "offset", r.Offset, "cause", cause)
	}
	if topic := t.app.config.DeadLetters; topic != "" {
		if err := t.deadLetter(topic, in.partition, r, cause); err != nil {
			return err
		}
	}
	if _, ok := t.runner.condemned[spot{in.partition.Topic, r.Offset}]; ok {
		// Commit, or the next such record would replay all of this once more.
		if err := t.flush(); err != nil {
			return err
		}
		delete(t.runner.condemned, spot{in.partition.Topic, r.Offset})
	}
	return nil
}

// The headers that a dead letter gains.
const (
	HeaderError     = "weir.error"
	HeaderTopic     = "weir.topic"
	HeaderPartition = "weir.partition"
	HeaderOffset    = "weir.offset"
)

// maxCause bounds a dead letter's account of its error.
const maxCause = 4 << 10

func (t *Task) deadLetter(topic string, from driver.Partition, r *batch.Record, cause error) error {
	out, err := t.Output(topic)
	if err != nil {
		return fmt.Errorf("dead letters: %w", err)
	}
	message := cause.Error()
	t.Time, t.Headers = r.Time, r.Headers.
		With(HeaderError, []byte(strings.ToValidUTF8(message[:min(len(message), maxCause)], ""))).
		With(HeaderTopic, []byte(from.Topic)).
		With(HeaderPartition, strconv.AppendInt(nil, int64(from.Index), 10)).
		With(HeaderOffset, strconv.AppendInt(nil, r.Offset, 10))
	out.Send(from.Index%out.Partitions(), r.Key, r.Value)
	t.Counters.DeadLettered++
	return nil
}
