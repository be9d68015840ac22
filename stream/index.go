package stream

import (
	"fmt"

	"github.com/weir/weir/internal/schema"
	"github.com/weir/weir/internal/view"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/stream/internal/engine"
	"github.com/weir/weir/table"
)

// Index files each row under the term that f gives it, for [table.View.Lookup] and
// [table.View.LookupRange]. f returns false for a row that is not to be found. It
// runs on old values too, so it must depend on its arguments alone.
//
// The index is a second copy of the rows, in the same commits and with its own
// changelog. It is built as rows change, so an app that has run gains one by
// [StartFromHistory]. [KeySerde] chooses the encoding of terms.
func (t Table[K, V]) Index[T any](name string, f func(K, V) (T, bool), opts ...Option) table.Index[K, V, T] {
	n, o := t.port.b.add("Index", t.port.node), newOptions(opts)
	terms := keySerde[T](n, o)
	n.need(f != nil)
	o.finish(n)
	index := table.Index[K, V, T](view.NewIndex[K, V](name, terms))
	if t.stored == nil {
		n.mistake("the table keeps no rows: call Materialize on it")
		return index
	}
	t.wantOld()
	n.Copies()
	entries := newState(n, name, schema.Of(serde.Bytes()), t.stored.values)
	entries.IndexOf, entries.TTL, entries.Terms = t.stored.Store, t.stored.TTL, schema.Of(terms)
	entries.Format.Note = fmt.Sprintf("an index of %s by %s", t.name, nameOfKeys(schema.Of(terms)))

	t.port.listen(func(task *engine.Task) emit[K, update[V]] {
		rows, keyOf, termOf := entries.open(task), newEncoder(t.stored.keys), newEncoder(terms)
		var entry []byte
		file := func(k K, v V, present bool) error {
			term, ok := f(k, v)
			if !ok {
				return nil
			}
			key, err := keyOf.encode(k)
			if err != nil {
				return err
			}
			encoded, err := termOf.encode(term)
			if err != nil {
				return err
			}
			// The entry shares the table's value. What changes that in place
			// comes here next.
			if entry = view.AppendEntry(entry[:0], encoded, key); present {
				rows.Put(rows.Find(entry), v, task.Time)
			} else {
				rows.Delete(rows.Find(entry), task.Time)
			}
			return nil
		}
		return func(k K, u update[V]) (err error) {
			if u.HasOld && (!u.Stale || u.Expired) {
				err = file(k, u.Old, false)
			}
			if u.HasNew && !u.Stale && err == nil {
				err = file(k, u.New, true)
			}
			return err
		}
	})
	return index
}

// nameOfKeys names an encoding, for a store whose keys hold it among other things.
func nameOfKeys(f schema.Format) string {
	if f.Shape == nil {
		return f.Serde
	}
	return f.Serde + " " + f.Shape.String()
}
