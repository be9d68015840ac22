// Package window keeps one task's windows and windowed joins: which rows a
// record belongs to, and when they close and expire. It works on encoded keys
// and slots, and leaves values to its caller, so it is compiled once.
//
// Times are Unix milliseconds. Every key is made of pieces from package ordered:
//
//	tumbling and hopping windows   end, key, start
//	sliding windows and sessions   key, start, end
//	a join's records               key, time, number
//	a step's notes                 kind, time, key, number
//
// The first layout is its own timeline. The others have a note for each row.
// Nothing here is safe for concurrent use.
package window

import (
	"errors"
	"fmt"

	"github.com/weir/weir/internal/ordered"
	"github.com/weir/weir/internal/schema"
)

// A Span is the bounds of one window.
type Span struct{ Start, End int64 }

// A Layout is the order of the pieces of a windowed key.
type Layout bool

// The layouts.
const (
	ByKey Layout = false
	ByEnd Layout = true
)

// Format describes keys of this layout around an inner key.
func (l Layout) Format(inner schema.Format) schema.Format {
	if l == ByEnd {
		return schema.WindowedByEnd(inner)
	}
	return schema.Windowed(inner)
}

// Append appends a windowed key.
func (l Layout) Append(dst, key []byte, w Span) []byte {
	if l == ByEnd {
		return ordered.AppendInt64(ordered.AppendBytes(ordered.AppendInt64(dst, w.End), key), w.Start)
	}
	return ordered.AppendInt64(ordered.AppendInt64(ordered.AppendBytes(dst, key), w.Start), w.End)
}

// Cut reads a windowed key. The inner key may share data's memory.
func (l Layout) Cut(data []byte) (key []byte, w Span, err error) {
	last := &w.End
	if l == ByEnd {
		last = &w.Start
		w.End, data, err = ordered.CutInt64(data)
	}
	if err == nil {
		key, data, err = ordered.CutBytes(data)
	}
	if err == nil && l == ByKey {
		w.Start, data, err = ordered.CutInt64(data)
	}
	if err == nil {
		*last, data, err = ordered.CutInt64(data)
	}
	if err == nil && len(data) > 0 {
		err = errors.New("bytes follow its end")
	}
	if err != nil {
		return nil, Span{}, fmt.Errorf("not a windowed key: %w", err)
	}
	return key, w, nil
}

// maxTime is the end of the year 9999. Below it, no sum of a time and a few
// durations overflows.
const maxTime = 253402300799999

func checkTime(time int64) error {
	if time < 0 || time > maxTime {
		return fmt.Errorf("the record's time, %d ms, is not in the years 1970 to 9999: take another with EventTime, or skip bad records", time)
	}
	return nil
}
