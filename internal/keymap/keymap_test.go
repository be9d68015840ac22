package keymap

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/weir/weir/internal/batch"
)

func TestAgreesWithAPlainMap(t *testing.T) {
	for seed, c := range []struct {
		size, keys int
		hashMask   uint64
	}{
		{size: 0, keys: 5},
		{size: 100, keys: 50},
		{size: 50_000, keys: 9000},
		{size: 1 << 20, keys: 9000},
		{size: 1 << 20, keys: 100, hashMask: math.MaxUint64}, // every key collides
	} {
		rng := rand.New(rand.NewPCG(uint64(seed), 0))
		const base = 1 << 40
		records := make([]batch.Record, 3*c.keys)
		for i := range records {
			k := rng.IntN(c.keys)
			records[i] = batch.Record{Offset: base + int64(2*i), Key: fmt.Appendf(nil, "%0*d", k%20, k), Value: [][]byte{nil, {}}[rng.IntN(2)]}
			if k < 2 {
				records[i].Key = [][]byte{nil, {}}[k]
			}
		}
		m := Map{hashMask: c.hashMask}
		m.Reset(base, int64(c.size))
		taken := m.Put(records)

		last, want := map[string]batch.Record{}, map[int64]bool{}
		for _, r := range records[:taken] {
			if r.Key != nil {
				last[string(r.Key)] = r
			}
		}
		for _, r := range last {
			want[r.Offset] = r.Value == nil
		}
		if got := maps.Collect(m.All()); len(want) == 0 || !maps.Equal(got, want) {
			t.Errorf("%+v: %d keys, want %d", c, len(got), len(want))
		}
		if c.size > 0 && len(m.slab) > c.size || c.size > 1000 && taken < len(records) && len(last) < c.size/40 {
			t.Errorf("%+v: %d keys in %d bytes", c, len(last), len(m.slab))
		}
		keep := make([]bool, len(records))
		for i := range keep {
			keep[i] = true
		}
		m.Strike(records, keep)
		for i, r := range records {
			if want := r.Key == nil || last[string(r.Key)].Offset <= r.Offset; keep[i] != want {
				t.Fatalf("%+v: record %d kept: %v", c, i, keep[i])
			}
		}
	}
}

func TestNeedIsEnough(t *testing.T) {
	for _, keys := range []int{1, 2, 3, 10, 1000, 20_000} {
		records := make([]batch.Record, keys)
		for i := range records {
			records[i] = batch.Record{Offset: int64(i), Key: fmt.Appendf(nil, "%08d", i)}
		}
		var m Map
		m.Reset(0, Need(int64(keys), int64(8*keys)))
		if taken := m.Put(records); taken != keys {
			t.Errorf("took %d of %d keys", taken, keys)
		}
	}
}
