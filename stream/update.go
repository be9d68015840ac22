package stream

import (
	"encoding/binary"
	"errors"

	"github.com/weir/weir/internal/schema"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/stream/internal/engine"
)

// An updateSerde takes updates through a repartition topic: a byte of flags,
// then any old value after its length in four bytes, then any new value.
type updateSerde[V any] struct {
	values  serde.Serde[V]
	newOnly bool
}

const (
	carriesOld = 1 << iota
	carriesNew
	isStale
	hasExpired
)

var errMessage = errors.New("another kind of step wrote this record: let the app finish its repartition topics before such a change, or give the step a new name")

// Format is that of the values, since they are what a change of the program can alter.
func (s updateSerde[V]) Format() schema.Format { return schema.Of(s.values) }

func (s updateSerde[V]) Append(dst []byte, u update[V]) (_ []byte, err error) {
	flags := len(dst)
	if dst = append(dst, 0); u.Stale {
		dst[flags] |= isStale
	}
	if u.Expired {
		dst[flags] |= hasExpired
	}
	if u.HasOld && !s.newOnly {
		dst[flags] |= carriesOld
		if dst, err = s.values.Append(append(dst, 0, 0, 0, 0), u.Old); err != nil {
			return nil, err
		}
		binary.BigEndian.PutUint32(dst[flags+1:], uint32(len(dst)-flags-5))
	}
	if !u.HasNew {
		return dst, nil
	}
	dst[flags] |= carriesNew
	return s.values.Append(dst, u.New)
}

func (s updateSerde[V]) Decode(data []byte) (u update[V], err error) {
	flags, before, after, err := cutUpdate(data)
	u.HasOld, u.HasNew = flags&carriesOld != 0, flags&carriesNew != 0
	u.Stale, u.Expired = flags&isStale != 0, flags&hasExpired != 0
	if err == nil && u.HasOld {
		u.Old, err = s.values.Decode(before)
	}
	if err == nil && u.HasNew {
		u.New, err = s.values.Decode(after)
	}
	return u, err
}

func cutUpdate(data []byte) (flags byte, before, after []byte, err error) {
	if len(data) == 0 || data[0] >= 2*hasExpired {
		return 0, nil, nil, errMessage
	}
	if flags, data = data[0], data[1:]; flags&carriesOld == 0 {
		return flags, nil, data, nil
	}
	if len(data) < 4 || uint64(binary.BigEndian.Uint32(data)) > uint64(len(data)-4) {
		return 0, nil, nil, errMessage
	}
	end := 4 + int(binary.BigEndian.Uint32(data))
	return flags, data[4:end], data[end:], nil
}

// current leaves out the updates that do not change a table's present rows.
func current[K, V any](in *port[K, update[V]]) *port[K, update[V]] {
	out := &port[K, update[V]]{node: in.node}
	in.listen(func(t *engine.Task) emit[K, update[V]] {
		next := out.open(t)
		return func(k K, u update[V]) error {
			if u.Stale {
				return nil
			}
			return next(k, u)
		}
	})
	return out
}
