package layer

import (
	"bytes"
	"iter"
	"runtime"
	"slices"
)

// Sorted is some of a layer's rows in key order, with no key twice.
type Sorted struct {
	chunks chunks
	refs   []ref
}

// Len is the number of rows.
func (s *Sorted) Len() int { return len(s.refs) }

// Key returns the key of row i.
func (s *Sorted) Key(i int) []byte { return s.chunks.key(s.refs[i]) }

// Row returns row i.
func (s *Sorted) Row(i int) Row { return s.chunks.row(s.refs[i]) }

// Slice returns the rows in [from, to).
func (s *Sorted) Slice(from, to int) Sorted { return Sorted{s.chunks, s.refs[from:to]} }

// All yields the rows of a layer that has stopped growing. In key order they lie
// all over memory, so it first touches a few at a time, which lets the
// processor fetch them side by side.
func (s *Sorted) All() iter.Seq[Row] {
	const group, cacheLine = 32, 64
	return func(yield func(Row) bool) {
		var touched byte
		for refs := range slices.Chunk(s.refs, group) {
			for _, r := range refs {
				b := s.chunks[r>>chunkBits][r&(1<<chunkBits-1):]
				touched += b[0] + b[min(cacheLine, len(b)-1)] + b[min(2*cacheLine, len(b)-1)]
			}
			for _, r := range refs {
				if !yield(s.chunks.row(r)) {
					return
				}
			}
		}
		runtime.KeepAlive(touched)
	}
}

// Drop removes the first row, or the last.
func (s *Sorted) Drop(last bool) {
	if last {
		s.refs = s.refs[:len(s.refs)-1]
	} else {
		s.refs = s.refs[1:]
	}
}

// Sort returns the latest row of every key. It changes nothing in the layer,
// so it needs no lock once the last Put is over.
func (l *Layer) Sort() Sorted {
	if l.Len() == 0 {
		return Sorted{}
	}
	refs := make([]ref, 0, l.keys)
	for _, slot := range l.slots {
		if slot != 0 {
			refs = append(refs, ref(slot)-1)
		}
	}
	l.chunks.sort(refs)
	return Sorted{l.chunks, refs}
}

// Snapshot appends the rows whose keys lie in [from, to) to dst, as a few
// lists, none empty. Where they share a key, the earliest list has its latest
// row. It sorts only what was put since the last call.
func (l *Layer) Snapshot(dst []Sorted, from, to []byte) []Sorted {
	if l.Len() == 0 {
		return dst
	}
	l.order()
	compare := func(r ref, key []byte) int { return bytes.Compare(l.chunks.key(r), key) }
	for _, run := range slices.Backward(l.runs) {
		start, _ := slices.BinarySearchFunc(run, from, compare)
		run = run[start:]
		if to != nil {
			end := 0
			if len(run) > 0 && compare(run[0], to) < 0 {
				end, _ = slices.BinarySearchFunc(run, to, compare)
			}
			run = run[:end]
		}
		if len(run) > 0 {
			dst = append(dst, Sorted{l.chunks, run})
		}
	}
	return dst
}

// runRatio is how much longer each run is than the next, at least.
const runRatio = 4

// order makes a run of the fresh rows, and merges runs of like length.
func (l *Layer) order() {
	if l.runs == nil {
		l.runs = [][]ref{l.Sort().refs}
		return
	}
	if len(l.fresh) == 0 {
		return
	}
	run := make([]ref, 0, len(l.fresh))
	for _, r := range l.fresh {
		if key := l.chunks.key(r); ref(*l.find(key, Hash(key)))-1 == r {
			run = append(run, r)
		}
	}
	l.fresh = l.fresh[:0]
	l.chunks.sort(run)
	for n := len(l.runs); n > 0 && len(l.runs[n-1]) < runRatio*len(run); n-- {
		run = l.chunks.merge(l.runs[n-1], run)
		l.runs = l.runs[:n-1]
	}
	l.runs = append(l.runs, run)
}

func (c chunks) merge(older, newer []ref) []ref {
	out := make([]ref, 0, len(older)+len(newer))
	for len(older) > 0 && len(newer) > 0 {
		switch order := bytes.Compare(c.key(older[0]), c.key(newer[0])); {
		case order < 0:
			out, older = append(out, older[0]), older[1:]
		case order > 0:
			out, newer = append(out, newer[0]), newer[1:]
		default:
			older = older[1:]
		}
	}
	return append(append(out, older...), newer...)
}
