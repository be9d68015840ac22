package stream

import (
	"cmp"
	"slices"

	"github.com/weir/weir/stream/internal/engine"
	"github.com/weir/weir/stream/internal/rows"
)

// Coalesce passes on one update for each row that changed in a commit, with its
// last value, and none for a row that came and went. So the steps after it do less
// work, and which updates they see depends on when commits fall.
//
// Those steps run as the commit is made, with no record to blame: a failure in one
// stops the app, even under [SkipBadRecords]. Headers are not passed on.
func (t Table[K, V]) Coalesce() Table[K, V] {
	t.wantOld()
	out := t
	out.timeOf, out.port = nil, &port[K, update[V]]{node: t.port.b.add("Coalesce", t.port.node)}
	out.port.Holds = true
	t.port.listen(func(task *engine.Task) emit[K, update[V]] {
		// A row's second update is its expiry, if that has come.
		var held []Pair[K, [2]update[V]]
		next, keys := out.port.open(task), newEncoder(t.keying.keys)
		c := newCoalescer(task, out.port.node, func(i int) error {
			p := held[i]
			held[i] = Pair[K, [2]update[V]]{}
			for _, u := range p.Value {
				if u.HasOld || u.HasNew {
					if err := next(p.Key, u); err != nil {
						return err
					}
				}
			}
			return nil
		})
		return func(k K, u update[V]) error {
			key, err := keys.encode(k)
			if err != nil || u.Stale && !u.Expired {
				return err
			}
			switch i, first := c.place(key, u.Expired); {
			case first:
				held = append(held[:i], Pair[K, [2]update[V]]{k, [2]update[V]{u}})
			case u.Expired:
				held[i].Value[1] = u
			default:
				held[i].Value[0].New, held[i].Value[0].HasNew = u.New, u.HasNew
			}
			return nil
		}
	})
	return out
}

// maxCoalesced is how many rows a task holds back before it lets them go without
// waiting for the commit.
const maxCoalesced = 1 << 15

// A coalescer numbers the rows that have changed since it last let them go. Event
// time after its node waits for them.
type coalescer struct {
	task    *engine.Task
	clock   *engine.Clock
	places  map[string]int
	times   []int64
	release func(place int) error
}

func newCoalescer(t *engine.Task, n node, release func(place int) error) *coalescer {
	c := &coalescer{task: t, clock: t.Clock(n.Node), places: map[string]int{}, release: release}
	t.BeforeCommit(c.flush)
	t.OnTick(func(int64) (_ int64, err error) {
		if len(c.times) >= maxCoalesced {
			_, err = c.flush()
		}
		return rows.Never, err
	})
	return c
}

// place returns the number of a changed row, and whether it is the row's first change.
func (c *coalescer) place(key []byte, expired bool) (place int, first bool) {
	place, found := c.places[string(key)]
	if !found {
		place, c.times = len(c.times), append(c.times, 0)
		c.places[string(key)] = place
		c.clock.Hold()
	}
	if !found || !expired {
		c.times[place] = c.task.Time
	}
	return place, !found
}

// flush lets the rows go, in the order of their times.
func (c *coalescer) flush() (emitted bool, err error) {
	if len(c.times) == 0 {
		return false, nil
	}
	order := make([]int, len(c.times))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(c.times[a], c.times[b]) })
	for _, place := range order {
		c.task.Time, c.task.Headers = c.times[place], nil
		if err := c.release(place); err != nil {
			return true, err
		}
	}
	c.times = c.times[:0]
	clear(c.places)
	c.clock.Release()
	return true, nil
}
