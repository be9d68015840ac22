package engine

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/stream/internal/plan"
)

// A survey is the app's committed cursors, and then the ends of its inputs. In
// that order: whatever a task had written by its cursor lies below those ends,
// and a task whose cursor is at an end had nothing left to read.
type survey struct {
	number  int64
	cursors map[*plan.Source][]progress
	ends    map[*plan.Source][]int64
	// floors holds, for each lane of a tracked repartition, a time that its
	// records past ends will not be stamped below. An idle lane holds nobody
	// back, and gets the latest time of any.
	floors map[*plan.Source][]int64
	quiet  map[*plan.Source]bool // whether all of its lanes are idle
}

// progress is what a task has committed of one input.
type progress struct{ offset, time int64 }

// weigh works out the floors. sources has writers before their readers.
func (s *survey) weigh(sources []*plan.Source) {
	s.quiet = map[*plan.Source]bool{}
	for _, r := range sources {
		if !r.Tracked() {
			continue
		}
		floors, idle := make([]int64, r.Lanes()), make([]bool, r.Lanes())
		feeds := r.Sink.Sources(false)
		for lane := range floors {
			floors[lane] = r.Sink.Time(func(in *plan.Source) int64 {
				if lane >= in.Partitions {
					return plan.NoTime
				}
				return s.cursors[in][lane].time
			})
			idle[lane] = !slices.ContainsFunc(feeds, func(in *plan.Source) bool {
				return in.Sink != nil && !s.quiet[in] || !s.reached(in, lane, s.ends[in], s.floor(in))
			})
		}
		latest := slices.Max(floors)
		for lane := range floors {
			if idle[lane] {
				floors[lane] = latest
			}
		}
		s.floors[r], s.quiet[r] = floors, !slices.Contains(idle, false)
	}
}

// floor is the event time that a source's readers get to by its ends.
func (s *survey) floor(in *plan.Source) int64 {
	if !in.Tracked() {
		return plan.NoTime
	}
	return slices.Min(s.floors[in])
}

// reached reports whether a partition's reader has committed an end and a time.
func (s *survey) reached(in *plan.Source, partition int, ends []int64, time int64) bool {
	if partition >= in.Partitions {
		return true
	}
	at := s.cursors[in][partition]
	return at.offset >= ends[partition] && at.time >= time
}

// A barrier follows the input that existed at one moment through every stage,
// from survey to survey.
type barrier struct {
	sources []*plan.Source
	first   int64                      // the first survey that began after that moment
	ends    map[*plan.Source][]int64   // where that input ends, once known
	times   map[*plan.Source]int64     // and the event time that it leads to
	lanes   map[*plan.Source][][]int64 // the same ends, for each lane that is through
}

// advance takes in a survey, and reports whether the input is through.
func (b *barrier) advance(s *survey) bool {
	if s == nil || s.number < b.first {
		return false
	}
	passed := func(in *plan.Source, partition int) bool {
		return b.ends[in] != nil && s.reached(in, partition, b.ends[in], b.times[in])
	}
	through := true
	for _, in := range b.sources {
		complete := true
		if in.Sink != nil && b.ends[in] == nil {
			if b.lanes[in] == nil {
				b.lanes[in] = make([][]int64, in.Lanes())
			}
			feeds := in.Sink.Sources(false)
			for lane, ends := range b.lanes[in] {
				if ends == nil && !slices.ContainsFunc(feeds, func(feed *plan.Source) bool { return !passed(feed, lane) }) {
					b.lanes[in][lane] = s.ends[in]
				}
				complete = complete && b.lanes[in][lane] != nil
			}
		}
		if complete && b.ends[in] == nil {
			b.ends[in], b.times[in] = s.ends[in], s.floor(in)
		}
		for partition := range in.Partitions {
			through = through && passed(in, partition)
		}
	}
	return through
}

// laneEnd returns the offset below which a lane has put all of the input that
// the barrier follows, if it has.
func (b *barrier) laneEnd(in *plan.Source, lane, partition int) (int64, bool) {
	if b.lanes[in] == nil || b.lanes[in][lane] == nil {
		return 0, false
	}
	return b.lanes[in][lane][partition], true
}

// A surveyor takes surveys for all of a process's tasks, while any listens. On
// a log of its own it needs one only after a commit. On a shared log, where
// others commit too, it also takes them at intervals.
type surveyor struct {
	app    *App
	latest atomic.Pointer[survey]
	begun  atomic.Int64
	demand chan struct{}

	mu        sync.Mutex
	listeners map[chan<- struct{}]bool
}

// The least and the most time between surveys of a shared log.
const minSurveyGap, maxSurveyGap = 10 * time.Millisecond, 250 * time.Millisecond

func (v *surveyor) init(a *App) {
	v.app, v.demand, v.listeners = a, make(chan struct{}, 1), map[chan<- struct{}]bool{}
}

// subscribe signals wake after each survey, until the result is called.
func (v *surveyor) subscribe(wake chan<- struct{}) (cancel func()) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.listeners[wake] = true
	v.changed()
	return func() {
		v.mu.Lock()
		defer v.mu.Unlock()
		delete(v.listeners, wake)
	}
}

// changed says that a task of this process has committed.
func (v *surveyor) changed() { driver.Signal(v.demand) }

// again says that a listener waits for a commit, which may be another process's.
func (v *surveyor) again() {
	if v.app.traits.Shared {
		v.changed()
	}
}

// barrier raises a barrier behind the input that exists now.
func (v *surveyor) barrier() *barrier {
	defer v.changed()
	return &barrier{
		sources: v.app.program.Sources, first: v.begun.Load() + 1,
		ends: map[*plan.Source][]int64{}, times: map[*plan.Source]int64{}, lanes: map[*plan.Source][][]int64{},
	}
}

func (v *surveyor) run() {
	a := v.app
	for stop := func() {}; ; {
		select {
		case <-v.demand:
		case <-a.ctx.Done():
		}
		stop()
		if a.ctx.Err() != nil {
			return
		}
		if !v.signal(false) {
			continue
		}
		s, err := v.take(a.ctx)
		if err != nil {
			if !stopping(a.ctx, err) {
				a.fail(err)
			}
			return
		}
		v.latest.Store(s)
		v.signal(true)
		if a.traits.Shared {
			_ = clock.Sleep(a.ctx, a.clock, minSurveyGap) // the loop sees the end
			stop = a.clock.AfterFunc(maxSurveyGap, v.changed)
		}
	}
}

// signal reports whether anybody listens, and wakes them if told to.
func (v *surveyor) signal(wake bool) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	for listener := range v.listeners {
		if wake {
			driver.Signal(listener)
		}
	}
	return len(v.listeners) > 0
}

func (v *surveyor) take(ctx context.Context) (*survey, error) {
	s := &survey{
		number:  v.begun.Add(1),
		cursors: map[*plan.Source][]progress{}, ends: map[*plan.Source][]int64{}, floors: map[*plan.Source][]int64{},
	}
	cursors, err := v.app.cursors(ctx)
	if err != nil {
		return nil, err
	}
	for _, in := range v.app.program.Sources {
		bounds, err := v.app.driver.Bounds(ctx, v.app.topic(in.Topic).Name)
		if err != nil {
			return nil, err
		}
		if len(bounds) != in.Partitions {
			return nil, errPartitions(in, len(bounds))
		}
		for i, b := range bounds {
			at := progress{driver.Oldest, plan.NoTime}
			if c, ok := cursors[v.app.partition(in.Topic, i)]; ok {
				at = progress{c.Offset, decodeState(c.Data).time}
			}
			s.cursors[in], s.ends[in] = append(s.cursors[in], at), append(s.ends[in], b.End)
		}
	}
	s.weigh(v.app.program.Sources)
	return s, nil
}
