package stream

import (
	"bytes"
	"cmp"
	"slices"
	"sort"

	"github.com/weir/weir/internal/schema"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/stream/internal/engine"
	"github.com/weir/weir/stream/internal/retract"
)

// A GroupedTable is a table whose rows are to be aggregated by a group key G. A
// row that changes or leaves is taken out of its old group's aggregate, and a
// group whose last row leaves is deleted.
type GroupedTable[G, K, V any] struct {
	table Table[K, V]
	group func(K, V) G
}

// GroupBy groups the table's rows by a new key, through a repartition topic that
// is named after the aggregate. key runs on old values too, so it must depend on
// its arguments alone.
func (t Table[K, V]) GroupBy[G any](key func(K, V) G) GroupedTable[G, K, V] {
	return GroupedTable[G, K, V]{t, key}
}

// Count counts each group's rows.
func (g GroupedTable[G, K, V]) Count(name string, opts ...Option) Table[G, int64] {
	r := regroup[int64](g, "Count", name, opts, func(K, V) struct{} { return struct{}{} })
	return r.fold(func(*engine.Task) retraction[struct{}, int64] {
		return func(_ []byte, n int64, u update[struct{}]) (int64, bool, error) {
			n += growth(u.HasOld, u.HasNew)
			return n, n > 0, nil
		}
	})
}

// A Number is a type that [GroupedTable.Sum] can add.
type Number interface {
	~int | ~int8 | ~int16 | ~int32 | ~int64 | ~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~float32 | ~float64
}

// Sum adds up a number from each of a group's rows. Floats are added exactly and
// rounded once, so a row that has left leaves no rounding error behind.
func (g GroupedTable[G, K, V]) Sum[N Number](name string, number func(V) N, opts ...Option) Table[G, N] {
	r := regroup[N](g, "Sum", name, opts, func(_ K, v V) N { return number(v) })
	r.out.port.need(number != nil)
	if half := N(1) / 2; half == 0 {
		return r.counted(func(sum, n N) N { return sum + n }, func(sum, n N) N { return sum - n })
	}
	terms := sideState(r.out.port.node, name+"-terms", serde.MsgPack[retract.Terms]())
	return r.fold(func(t *engine.Task) retraction[N, N] {
		sums := retract.Sums{Rows: terms.open(t)}
		return func(group []byte, _ N, u update[N]) (N, bool, error) {
			sum, ok, err := sums.Change(group, float64(u.Old), u.HasOld, float64(u.New), u.HasNew, t.Time)
			return N(sum), ok, err
		}
	})
}

// Min gives the least of a value from each of a group's rows. The values are kept
// in order, one to a row, so the cost does not grow with the group. NaN counts as
// greater than every number.
func (g GroupedTable[G, K, V]) Min[N cmp.Ordered](name string, value func(V) N, opts ...Option) Table[G, N] {
	return extreme(g, "Min", name, value, opts)
}

// Max is [GroupedTable.Min] for the greatest.
func (g GroupedTable[G, K, V]) Max[N cmp.Ordered](name string, value func(V) N, opts ...Option) Table[G, N] {
	return extreme(g, "Max", name, value, opts)
}

func extreme[G, K, V any, N cmp.Ordered](g GroupedTable[G, K, V], kind, name string, value func(V) N, opts []Option) Table[G, N] {
	r := regroup[N](g, kind, name, opts, func(_ K, v V) N { return value(v) })
	r.out.port.need(value != nil)
	counts := sideState(r.out.port.node, name+"-values", serde.Int64())
	counts.Sorted = true
	return r.fold(func(t *engine.Task) retraction[N, N] {
		bags, order := retract.NewBags(counts.open(t), kind == "Max"), serde.Ordered[N]()
		var encoded [3][]byte
		return func(group []byte, best N, u update[N]) (_ N, _ bool, err error) {
			for i, n := range [...]N{best, u.Old, u.New} {
				if encoded[i], err = order.Append(encoded[i][:0], n); err != nil {
					return best, false, err
				}
			}
			first, ok, err := bags.Change(group, encoded[0], encoded[1], u.HasOld, encoded[2], u.HasNew, t.Time)
			if ok {
				best, err = order.Decode(first)
			}
			return best, ok, err
		}
	})
}

// Collect gives each group's rows, in the order of their keys. Joined to a table
// of the groups, it makes a one-to-many join. A group is one row, so it must fit
// in a record. Rows is always inferred.
func (g GroupedTable[G, K, V]) Collect[Rows []Pair[K, V]](name string, opts ...Option) Table[G, Rows] {
	r := regroup[Rows](g, "Collect", name, opts, func(k K, v V) Pair[K, V] { return Pair[K, V]{k, v} })
	order := defaultKeys[K]()
	if schema.Check(order) != nil {
		order = g.table.keying.keys
	}
	return r.fold(func(*engine.Task) retraction[Pair[K, V], Rows] {
		wanted, met := newEncoder(order), newEncoder(order)
		return func(_ []byte, group Rows, u update[Pair[K, V]]) (Rows, bool, error) {
			changed := u.New
			if !u.HasNew {
				changed = u.Old
			}
			key, err := wanted.encode(changed.Key)
			at, found := sort.Find(len(group), func(i int) int {
				other, bad := met.encode(group[i].Key)
				err = cmp.Or(err, bad)
				return bytes.Compare(key, other)
			})
			switch {
			case found && u.HasNew:
				group[at] = changed
			case found:
				group = slices.Delete(group, at, at+1)
			case u.HasNew:
				group = slices.Insert(group, at, changed)
			}
			return group, len(group) > 0, err
		}
	})
}

// Aggregate keeps an A for each group, which starts as the zero A. subtract must
// undo add, and both may change the aggregate in place. A row that changes within
// its group is subtracted and then added, for one update.
func (g GroupedTable[G, K, V]) Aggregate[A any](name string, add, subtract func(A, V) A, opts ...Option) Table[G, A] {
	r := regroup[A](g, "Aggregate", name, opts, func(_ K, v V) V { return v })
	r.out.port.need(add != nil && subtract != nil)
	return r.counted(add, subtract)
}

// A regrouping is an aggregate of type A that is being built. It takes a part P
// of each row.
type regrouping[G, P, A any] struct {
	in  *port[G, update[P]]
	out Table[G, A]
}

// A retraction applies the change of one row to its group's aggregate, and
// reports whether the group still has rows. u has an old value only if the group
// has an aggregate.
type retraction[P, A any] func(group []byte, a A, u update[P]) (A, bool, error)

// regroup sends the part of each changed row that an aggregate needs to the
// row's old and new groups.
func regroup[A, G, K, V, P any](g GroupedTable[G, K, V], kind, name string, opts []Option, part func(K, V) P) regrouping[G, P, A] {
	g.table.wantOld()
	o, to := newOptions(opts), &keying[G]{placing: murmur2}
	split := step(g.table.port, "GroupBy", func(_ *engine.Task, next emit[G, update[P]]) emit[K, update[V]] {
		same := sameKey(to.keys)
		return func(k K, u update[V]) error {
			if u.Stale || !u.HasOld && !u.HasNew {
				return nil
			}
			var from, into G
			out := update[P]{HasOld: u.HasOld, HasNew: u.HasNew}
			if u.HasNew {
				into, out.New = g.group(k, u.New), part(k, u.New)
			}
			if u.HasOld {
				from, out.Old = g.group(k, u.Old), part(k, u.Old)
				if !u.HasNew {
					into = from
				} else if !same(from, into) {
					if err := next(from, update[P]{Old: out.Old, HasOld: true}); err != nil {
						return err
					}
					out.HasOld = false
				}
			}
			return next(into, out)
		}
	})
	split.need(g.group != nil)
	sink := split.b.add("Repartition", split.node)
	to.keys = keySerde[G](sink, o)
	to.placing = to.forKeys(to.keys)
	in := shuffle(sink, split, name, to, updateSerde[P]{values: valueSerde[P](sink, o)}, o.partitions(sink))
	n := in.b.add(kind, in.node)
	out := storedTable(n, name, to, to.keys, valueSerde[A](n, o))
	out.stored.Format.Note = kind + " of a table"
	o.finish(n)
	return regrouping[G, P, A]{in, out}
}

// sameKey returns a test of whether two keys have the same bytes. A key that has
// none fails where it is sent.
func sameKey[K any](keys serde.Serde[K]) func(a, b K) bool {
	first, second := newEncoder(keys), newEncoder(keys)
	return func(a, b K) bool {
		x, errX := first.encode(a)
		y, errY := second.encode(b)
		return errX == nil && errY == nil && bytes.Equal(x, y)
	}
}

// fold finishes the aggregate with the retraction that open makes for each task.
func (r regrouping[G, P, A]) fold(open func(*engine.Task) retraction[P, A]) Table[G, A] {
	r.in.listen(func(t *engine.Task) emit[G, update[P]] {
		w, change := r.out.writer(t), open(t)
		return func(group G, in update[P]) error {
			slot, err := w.find(group)
			if err != nil {
				return err
			}
			a, found, err := w.rows.Lend(slot)
			if err != nil || !found && !in.HasNew {
				return err
			}
			u, time := update[A]{HasOld: found && w.sendOld}, t.Time
			if in.HasOld = in.HasOld && found; found {
				time = max(time, w.rows.Time(slot))
			}
			if u.HasOld {
				if u.Old, err = w.rows.Copy(a); err != nil {
					return err
				}
			}
			if a, u.HasNew, err = change(w.rows.Key(slot), a, in); err != nil {
				return err
			} else if u.HasNew {
				u.New = a
			}
			return w.apply(group, slot, u, time)
		}
	})
	return r.out
}

// counted is fold for an aggregate that cannot tell when its group is empty. A
// second store counts the rows.
func (r regrouping[G, P, A]) counted(add, subtract func(A, P) A) Table[G, A] {
	counts := sideState(r.out.port.node, r.out.name+"-sizes", serde.Int64())
	return r.fold(func(t *engine.Task) retraction[P, A] {
		sizes := counts.open(t)
		return func(group []byte, a A, u update[P]) (A, bool, error) {
			if by := growth(u.HasOld, u.HasNew); by != 0 {
				if size, err := retract.Count(sizes, group, by, t.Time); err != nil || size == 0 {
					return a, false, err
				}
			}
			if u.HasOld {
				a = subtract(a, u.Old)
			}
			if u.HasNew {
				a = add(a, u.New)
			}
			return a, true, nil
		}
	})
}

// growth is how a change alters the size of a group.
func growth(hadRow, hasRow bool) int64 {
	switch {
	case hadRow == hasRow:
		return 0
	case hasRow:
		return 1
	}
	return -1
}

// sideState gives n a further store, whose keys are its own affair.
func sideState[V any](n node, name string, values serde.Serde[V]) state[V] {
	return newState(n, name, schema.Of(serde.Bytes()), values)
}
