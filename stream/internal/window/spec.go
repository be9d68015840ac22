package window

import (
	"errors"
	"fmt"
	"time"
)

// A Kind is a way to cut time into windows.
type Kind int

// The kinds. A tumbling window is a hopping one that advances by its size.
const (
	Hopping Kind = iota + 1
	Sliding
	Session
)

// A Spec is windows as the user described them. A session's size is its gap.
type Spec struct {
	Kind                                  Kind
	Size, Advance, Grace, Retention, Idle time.Duration
}

// maxOverlap bounds the hopping windows that hold one record, each of which
// costs it a write.
const maxOverlap = 100_000

// Check reports what is wrong with the spec.
func (s Spec) Check() error {
	if err := checkDurations(s.Size, s.Advance, s.Grace, s.Retention, s.Idle); err != nil {
		return err
	}
	switch {
	case s.Kind == 0:
		return errors.New("the windows are the zero value: make them with Tumbling, Hopping, Sliding or Session")
	case s.Size == 0:
		return errors.New("a window's size, or a session's gap, must be at least 1ms")
	case s.Retention > 0 && s.Retention < s.Grace:
		return fmt.Errorf("the retention, %v, is less than the grace, %v: an open window cannot expire", s.Retention, s.Grace)
	case s.Kind != Hopping:
	case s.Advance == 0 || s.Advance > s.Size:
		return fmt.Errorf("the advance is %v, and must be from 1ms to the size, %v", s.Advance, s.Size)
	case s.Size/s.Advance > maxOverlap:
		return fmt.Errorf("each record would be in %d windows, and the limit is %d: use a longer advance, or Sliding", s.Size/s.Advance, maxOverlap)
	}
	return nil
}

func checkDurations(all ...time.Duration) error {
	for _, d := range all {
		if d < 0 || d%time.Millisecond != 0 {
			return fmt.Errorf("the duration %v is negative, or is not whole milliseconds, as event time is", d)
		}
	}
	return nil
}

// String names all that stored windows depend on.
func (s Spec) String() string {
	switch {
	case s.Kind == Session:
		return fmt.Sprint("sessions with a gap of ", s.Size)
	case s.Kind == Sliding:
		return fmt.Sprint("sliding windows of ", s.Size)
	case s.Advance == s.Size:
		return fmt.Sprint("tumbling windows of ", s.Size)
	}
	return fmt.Sprint("hopping windows of ", s.Size, " every ", s.Advance)
}

// Layout is that of the stored keys.
func (s Spec) Layout() Layout { return s.Kind == Hopping }

// lag is how long after its end a window closes.
func (s Spec) lag() int64 {
	lag := s.Grace.Milliseconds()
	if s.Kind == Session {
		lag += s.Size.Milliseconds()
	}
	if s.Kind != Hopping { // its end is within it
		lag++
	}
	return lag
}

// Delay is the most by which a final result's time trails event time.
func (s Spec) Delay() int64 {
	if s.Kind == Session {
		return s.lag()
	}
	return s.lag() + s.Size.Milliseconds()
}
