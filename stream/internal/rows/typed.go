package rows

import (
	"reflect"
	"time"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/serde"
)

// Of is a [Cache] with values of type V.
type Of[V any] struct {
	Cache
	serde   serde.Serde[V]
	decoded []V
	sample  V // what touch last read
	traits
}

// New returns an empty cache over a shard. sorted says whether it is scanned.
func New[V any](name string, shard *store.Shard, ledger *Ledger, sorted bool, values serde.Serde[V]) *Of[V] {
	t := reflect.TypeFor[V]()
	r := &Of[V]{serde: values, traits: traitsOf(t)}
	r.init(name, shard, ledger, sorted, r, t.Size())
	return r
}

// Get returns a slot's value, or the zero value. The caller must not change
// what it points to.
func (r *Of[V]) Get(s Slot) (v V, ok bool, err error) {
	if r.entries[s].flags&known == 0 {
		_, err = r.Has(s)
	} else {
		r.hits++
	}
	return r.decoded[s], r.entries[s].flags&present != 0, err
}

// Lend is Get for a caller that may change the value in place, and then puts
// or deletes it.
func (r *Of[V]) Lend(s Slot) (V, bool, error) {
	if r.mutable {
		r.ledger.Effects++
	}
	return r.Get(s)
}

// Put sets a slot's row. The cache owns what v points to from now on.
func (r *Of[V]) Put(s Slot, v V, time int64) {
	r.decoded[s] = v
	r.change(s, time)
}

// Insert is Put for a key that the caller knows to have no row. If that row is
// deleted before the next commit, the changelog never hears of it.
func (r *Of[V]) Insert(s Slot, v V, time int64) {
	if e := &r.entries[s]; e.flags&known == 0 {
		e.flags |= absent
	}
	r.Put(s, v, time)
}

// Copy returns a value that shares nothing changeable with v.
func (r *Of[V]) Copy(v V) (V, error) {
	if !r.mutable {
		return v, nil
	}
	data, err := r.serde.Append(r.scratch[:0], v)
	if err != nil {
		return v, err
	}
	return r.serde.Decode(data)
}

func (r *Of[V]) grow() {
	var zero V
	r.decoded = append(r.decoded, zero)
}

func (r *Of[V]) decode(s Slot, data []byte) (err error) {
	r.decoded[s], err = r.serde.Decode(data)
	return err
}

func (r *Of[V]) encode(dst []byte, s Slot) ([]byte, error) { return r.serde.Append(dst, r.decoded[s]) }
func (r *Of[V]) forget(s Slot)                             { clear(r.decoded[s : s+1]) }
func (r *Of[V]) move(to, from Slot)                        { r.decoded[to] = r.decoded[from] }

func (r *Of[V]) touch(slots []Slot) {
	for _, s := range slots {
		r.sample = r.decoded[s]
	}
}

func (r *Of[V]) truncate(n int) {
	clear(r.decoded[n:])
	r.decoded = shrink(r.decoded[:n])
}

// traits are what a cache must know of a type.
type traits struct {
	mutable  bool // a copy of a value can change the original
	pointers bool
}

func (t traits) indirect() bool { return t.pointers }

func traitsOf(t reflect.Type) (all traits) {
	switch t.Kind() {
	case reflect.String:
		return traits{pointers: true}
	case reflect.Array:
		return traitsOf(t.Elem())
	case reflect.Pointer, reflect.Slice, reflect.Map, reflect.Interface, reflect.Chan, reflect.Func, reflect.UnsafePointer:
		return traits{mutable: true, pointers: true}
	case reflect.Struct:
		if t == reflect.TypeFor[time.Time]() {
			return traits{}
		}
		for i := range t.NumField() {
			field := traitsOf(t.Field(i).Type)
			all = traits{all.mutable || field.mutable, all.pointers || field.pointers}
		}
	}
	return all
}
