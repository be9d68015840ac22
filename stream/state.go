package stream

import (
	"github.com/weir/weir/internal/schema"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/stream/internal/engine"
	"github.com/weir/weir/stream/internal/plan"
	"github.com/weir/weir/stream/internal/rows"
)

// A state is a store whose values are of type V. Its keys are its user's affair.
type state[V any] struct {
	*plan.Store
	values serde.Serde[V]
}

// newState gives n a store. keys describes its keys.
func newState[V any](n node, name string, keys schema.Format, values serde.Serde[V]) state[V] {
	s := n.b.program().Keep(n.Node, name)
	s.Format = schema.Topic{Key: keys, Value: schema.Of(values)}
	if n.Keyed = true; n.Name == "" {
		n.Name = name
	}
	return state[V]{s, values}
}

// open returns a task's rows. It is called while the task is being built.
func (s state[V]) open(t *engine.Task) *rows.Of[V] {
	return t.Rows(s.Store, func(shard *store.Shard, ledger *rows.Ledger) (any, *rows.Cache) {
		r := rows.New(s.Name, shard, ledger, s.Sorted, s.values)
		return r, &r.Cache
	}).(*rows.Of[V])
}

func formatOf[K, V any](keys serde.Serde[K], values serde.Serde[V]) schema.Topic {
	if keys == nil { // a mistake, which has been noted
		return schema.Topic{}
	}
	return schema.Topic{Key: schema.Of(keys), Value: schema.Of(values)}
}

// An update is a change of one row, as it passes between tables. Old is filled
// only if some step has asked for it.
type update[V any] struct {
	Old, New       V
	HasOld, HasNew bool
	// Stale marks a version that is older than the row, and has not replaced it.
	Stale bool
	// Expired marks a window that has left its store, which is no delete: steps
	// that keep a copy drop it, and the others ignore it. Stale is set too.
	Expired bool
}

// A writer changes a stored table in one task, and passes each change on.
type writer[K, V any] struct {
	task    *engine.Task
	rows    *rows.Of[V]
	keys    *encoder[K]
	next    emit[K, update[V]] // nil if nothing follows
	sendOld bool

	// These are set under a retention.
	keeper
	values serde.Serde[V]
}

// find returns the slot of a key.
func (w *writer[K, V]) find(k K) (rows.Slot, error) {
	key, err := w.keys.encode(k)
	if err != nil {
		return 0, err
	}
	return w.rows.Find(key), nil
}

// get returns a key's row, for a step that looks it up.
func (w *writer[K, V]) get(k K) (row[V], error) {
	slot, err := w.find(k)
	if err != nil {
		return row[V]{}, err
	}
	v, ok, err := w.rows.Get(slot)
	return row[V]{v, w.rows.Time(slot), ok}, err
}

// write sets a row at the task's time, or deletes it unless present. The table
// owns v from now on.
func (w *writer[K, V]) write(k K, v V, present bool) error {
	slot, err := w.claim(k)
	if err != nil {
		return err
	}
	u := update[V]{New: v, HasNew: present}
	if w.sendOld {
		if u.Old, u.HasOld, err = w.rows.Get(slot); err != nil {
			return err
		}
	}
	if w.history != nil {
		if current, err := w.admit(k, slot, u); !current || err != nil {
			return err
		}
	}
	return w.apply(k, slot, u, w.task.Time)
}

// copyIn is write for a value that other steps may hold, or change.
func (w *writer[K, V]) copyIn(k K, v V, present bool) (err error) {
	if present {
		if v, err = w.rows.Copy(v); err != nil {
			return err
		}
	}
	return w.write(k, v, present)
}

// forget drops the row of a window that has expired, and passes that on.
func (w *writer[K, V]) forget(k K) error {
	slot, err := w.find(k)
	if err != nil {
		return err
	}
	u := update[V]{Stale: true, Expired: true}
	if u.Old, u.HasOld, err = w.rows.Get(slot); !u.HasOld || err != nil {
		return err
	}
	return w.apply(k, slot, u, w.task.Time)
}

// mirror applies another table's update to a copy of that table.
func (w *writer[K, V]) mirror(k K, u update[V]) error {
	switch {
	case u.Expired:
		return w.forget(k)
	case u.Stale && w.history == nil:
		return nil
	}
	return w.copyIn(k, u.New, u.HasNew)
}

// fold replaces a row by what f makes of it and of in. f may change the row in
// place, and deletes it by returning false. The row's time does not go back.
func fold[K, V, In any](w *writer[K, V], k K, in In, f func(row V, found bool, in In) (V, bool)) error {
	slot, err := w.claim(k)
	if err != nil {
		return err
	}
	v, found, err := w.rows.Lend(slot)
	if err != nil {
		return err
	}
	u, time := update[V]{HasOld: found && w.sendOld}, w.task.Time
	if found {
		time = max(time, w.rows.Time(slot))
	}
	if u.HasOld {
		if u.Old, err = w.rows.Copy(v); err != nil {
			return err
		}
	}
	if v, u.HasNew = f(v, found, in); u.HasNew {
		u.New = v
	}
	return w.apply(k, slot, u, time)
}

// apply stores an update, and passes it on with the given time.
func (w *writer[K, V]) apply(k K, slot rows.Slot, u update[V], time int64) error {
	if w.ttl != nil {
		if err := w.ttl.Change(slot, u.HasNew, time); err != nil {
			return err
		}
	}
	if u.HasNew {
		w.rows.Put(slot, u.New, time)
	} else {
		w.rows.Delete(slot, time)
	}
	if w.next == nil {
		return nil
	}
	before := w.task.Time
	w.task.Time = time
	err := w.next(k, u)
	w.task.Time = before
	return err
}
