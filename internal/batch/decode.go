package batch

import (
	"fmt"
	"iter"
)

// AppendRecords decodes the batch's records onto dst. They point into the
// batch or, if it is compressed, into new memory. It does not verify the
// checksum.
func (b Batch) AppendRecords(dst []Record) ([]Record, error) {
	data, err := b.body()
	if err != nil {
		return dst, err
	}
	base, baseTime, count, at := b.Base(), b.baseTime(), b.Count(), 0
	stamped := b.attributes()&appendTimeBit != 0
	for i := range count {
		size, start := varint(data, at)
		if start < 0 || size < 1 || size > int64(len(data)-start) {
			return dst, fmt.Errorf("%w: record %d of %d has a wrong length", ErrDamaged, i, count)
		}
		end := start + int(size)
		raw := data[:end:end]
		timeDelta, p := varint(raw, start+1)
		offsetDelta, p := varint(raw, p)
		key, p := field(raw, p)
		value, p := field(raw, p)
		var headers Headers
		if p < 0 || p != end-1 || raw[p] != 0 {
			if p < 0 || !Headers(raw[p:]).valid() {
				return dst, fmt.Errorf("%w: the fields of record %d do not fill it", ErrDamaged, i)
			}
			headers = raw[p:]
		}
		time := baseTime + timeDelta
		if stamped {
			time = b.MaxTime()
		}
		dst = append(dst, Record{base + offsetDelta, time, key, value, headers})
		at = end
	}
	if at != len(data) || count < 0 {
		return dst, fmt.Errorf("%w: %d records do not fill it", ErrDamaged, count)
	}
	return dst, nil
}

// Batches yields the run's batches.
func (r Run) Batches() iter.Seq[Batch] {
	return func(yield func(Batch) bool) {
		for b, rest, err := Cut(r.Data); err == nil && yield(b); {
			b, rest, err = Cut(rest)
		}
	}
}

// All yields the run's records. Each is valid until the next, and its bytes as
// long as the run is.
func (r Run) All() iter.Seq[*Record] {
	return func(yield func(*Record) bool) {
		var records []Record
		for b := range r.Batches() {
			records, _ = b.AppendRecords(records[:0]) // a Builder made them
			for i := range records {
				if !yield(&records[i]) {
					return
				}
			}
		}
	}
}
