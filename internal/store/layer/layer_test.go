package layer

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// randomKey favours what trips a radix sort: long shared prefixes, and keys
// that differ in trailing zeros alone.
func randomKey(r *rand.Rand) string {
	switch r.IntN(4) {
	case 0:
		return "z" + strings.Repeat("\x00", r.IntN(80))
	case 1:
		return strings.Repeat("shared/", 5) + fmt.Sprint(r.IntN(300))
	case 2:
		return string([]byte{byte(r.IntN(256)), byte(r.IntN(4))})[:r.IntN(3)]
	}
	return fmt.Sprintf("%016x", r.Uint64N(2000)*0x9e3779b97f4a7c15)
}

func merged(lists []Sorted) map[string]string {
	rows := map[string]string{}
	for _, list := range slices.Backward(lists) {
		for i := range list.Len() {
			rows[string(list.Key(i))] = string(list.Row(i).Value)
		}
	}
	return rows
}

func TestLayerIsAMapWithSnapshots(t *testing.T) {
	for seed := range uint64(4) {
		r := rand.New(rand.NewPCG(seed, 0))
		var l Layer
		model := map[string]string{}
		var old []Sorted
		oldModel := map[string]string{}
		for round := range 60 {
			for range r.IntN(1 << r.IntN(11)) {
				key, value := randomKey(r), fmt.Sprint(r.Int())
				l.Put([]byte(key), []byte(value), int64(round))
				model[key] = value
			}
			if !maps.Equal(merged(old), oldModel) {
				t.Fatalf("seed %d: a snapshot changed", seed)
			}
			from, to := randomKey(r), randomKey(r)
			old, oldModel = l.Snapshot(nil, []byte(from), []byte(to)), maps.Clone(model)
			maps.DeleteFunc(oldModel, func(key, _ string) bool { return key < from || key >= to })
		}
		sorted, keys := l.Sort(), slices.Sorted(maps.Keys(model))
		if sorted.Len() != len(keys) {
			t.Fatalf("seed %d: %d rows, want %d", seed, sorted.Len(), len(keys))
		}
		for i, key := range keys {
			row, ok := l.Get([]byte(key), Hash([]byte(key)))
			if !ok || string(row.Value) != model[key] || string(sorted.Key(i)) != key {
				t.Fatalf("seed %d: row %d is %q = %q, want %q = %q", seed, i, sorted.Key(i), row.Value, key, model[key])
			}
		}
	}
}

func TestEmptyLargeAndDeletedValues(t *testing.T) {
	var l Layer
	values := map[string][]byte{"empty": {}, "deleted": nil, "large": bytes.Repeat([]byte{7}, 3<<20), "small": {1}}
	for key, value := range values {
		l.Put([]byte(key), value, -5)
	}
	for key, value := range values {
		row, ok := l.Get([]byte(key), Hash([]byte(key)))
		if !ok || !bytes.Equal(row.Value, value) || (row.Value == nil) != (value == nil) || row.Time != -5 {
			t.Errorf("%s: got %d bytes at time %d, nil %v", key, len(row.Value), row.Time, row.Value == nil)
		}
	}
}
