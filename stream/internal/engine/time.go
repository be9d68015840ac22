package engine

import (
	"math"
	"slices"

	"github.com/weir/weir/stream/internal/plan"
	"github.com/weir/weir/stream/internal/rows"
)

// A Clock is one node's event time in one task, as [plan.Node.Time] defines it.
// It follows from the inputs' cursors, so a restart never sets it back.
type Clock struct {
	// Now includes the record at hand. It is plan.NoTime before the first.
	Now int64

	inputs  []*input
	holders []*Clock
	delay   int64
	passed  int64 // the time for the nodes after this one
	held    bool
	alarms  []func() error
	starts  []func() error
}

// Clock returns the clock of a node, which must be Timed or feed a repartition.
func (t *Task) Clock(n *plan.Node) *Clock {
	type key struct{ *plan.Node }
	return t.Once(key{n}, func() any {
		c := &Clock{Now: plan.NoTime, passed: plan.NoTime, delay: n.Delay}
		sources, holders := n.Origins()
		for _, in := range t.inputs {
			if slices.Contains(sources, in.source) {
				c.inputs = append(c.inputs, in)
			}
		}
		for _, h := range holders {
			c.holders = append(c.holders, t.Clock(h))
		}
		t.clocks = append(t.clocks, c) // after its holders
		return c
	}).(*Clock)
}

// OnAdvance calls f whenever the clock has moved, and when the task starts. That
// is before the record that moved it is handled. Only a node that Holds may emit
// from f.
func (c *Clock) OnAdvance(f func() error) { c.alarms = append(c.alarms, f) }

// Hold keeps the time of the nodes after this one where it is, until Release. It
// is for a node that Holds, and must be released before each commit.
func (c *Clock) Hold() { c.held = true }

// Release lets the time of the nodes after this one follow its own.
func (c *Clock) Release() { c.held, c.passed = false, max(c.Now-c.delay, plan.NoTime) }

// Backlog returns the lowest event time among the inputs that have more to come,
// or rows.Never if the task has caught up.
func (t *Task) Backlog() int64 {
	lowest := int64(rows.Never)
	for _, in := range t.inputs {
		behind := in.position().Offset < in.reader.End()
		if in.source.Sink != nil {
			behind = in.source.Tracked() && (behind || t.survey == nil || !t.survey.quiet[in.source] ||
				in.position().Offset < t.survey.ends[in.source][in.partition.Index])
		}
		if behind {
			lowest = min(lowest, in.time)
		}
	}
	return lowest
}

// OnStart calls f once, before any alarm or record. f may read rows, and must not
// emit.
func (c *Clock) OnStart(f func() error) { c.starts = append(c.starts, f) }

// startClocks gives the clocks their first time.
func (t *Task) startClocks() error {
	for _, c := range t.clocks {
		for _, start := range c.starts {
			if err := start(); err != nil {
				return err
			}
		}
	}
	return t.advance()
}

// advance brings the clocks up with the inputs, upstream first.
func (t *Task) advance() error {
	for _, c := range t.clocks {
		now := plan.NoTime
		if len(c.inputs) == 0 && len(c.holders) > 0 {
			now = math.MaxInt64
		}
		for _, in := range c.inputs {
			now = max(now, in.time)
		}
		for _, h := range c.holders {
			now = min(now, h.passed)
		}
		if now <= c.Now {
			continue
		}
		c.Now = now
		for _, alarm := range c.alarms {
			t.Time, t.Headers = now, nil
			if err := alarm(); err != nil {
				return err
			}
		}
		if !c.held {
			c.Release()
		}
	}
	return nil
}

// followSurvey takes in the latest survey.
func (t *Task) followSurvey(state *pace) error {
	s := t.app.surveys.latest.Load()
	if s == nil {
		return nil
	}
	if t.barrier != nil && s != t.survey {
		t.barrier.advance(s)
		state.busy = true // a lane may no longer be waited for
	}
	t.survey = s
	for _, in := range t.inputs {
		if in.source.Tracked() && in.lanes.follow(s) {
			state.busy = true
		}
	}
	for _, in := range t.inputs {
		if in.source.Tracked() {
			in.time = max(in.time, min(in.lanes.floor, t.pending(in)))
		}
	}
	return t.advance()
}

// pending returns how far the task's other timed inputs have got, of those with
// more to come. A node's time is the latest of its inputs', which is right for
// records, since they are taken in order. But a survey's word is not, and so must
// move no input past the records that another still has.
func (t *Task) pending(but *input) int64 {
	lowest := int64(rows.Never)
	for _, in := range t.inputs {
		if in == but || !in.source.Timed || in.lanes != nil && in.lanes.feedback {
			continue
		}
		unread := in.position().Offset < max(in.reader.End(), t.survey.ends[in.source][in.partition.Index])
		if in.lanes == nil && unread {
			lowest = min(lowest, in.time)
		} else if in.lanes != nil && (unread || !t.survey.quiet[in.source]) {
			lowest = min(lowest, in.lanes.floor)
		}
	}
	return lowest
}

// OnTick calls f after every turn of work, with the wall clock's time. f may
// emit, and returns the time by which it wants to be called again, or
// rows.Never.
func (t *Task) OnTick(f func(now int64) (next int64, err error)) { t.tickers = append(t.tickers, f) }

func (t *Task) tick(now int64, state *pace) error {
	effects := t.ledger.Effects
	state.tickDue = rows.Never
	for _, f := range t.tickers {
		t.Time, t.Headers = now, nil
		next, err := f(now)
		if err != nil {
			return err
		}
		state.tickDue = min(state.tickDue, next)
	}
	// One ticker may have given another something to do.
	state.busy = state.busy || t.ledger.Effects != effects
	return nil
}
