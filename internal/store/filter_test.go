package store

import "testing"

func TestShardsThatOutgrowTheBudgetGetFiltersAlike(t *testing.T) {
	b := &budget{total: 1 << 20}
	var filters [4]*filter
	// In the end there are four bits for each key.
	for keys := int64(1024); keys <= b.filters()/2; keys *= 4 {
		for i, old := range filters {
			if next := b.newFilter(keys, 4*keys, old); next != nil {
				b.freeFilter(&filters[i])
				filters[i] = next
			}
			filters[i].keys = keys
		}
	}
	for i, f := range filters {
		if got, want := 8*int64(len(f.words)), b.filters()/4; got != want {
			t.Errorf("filter %d has %d bytes, want %d", i, got, want)
		}
	}
	if b.newFilter(filters[0].keys, 4*filters[0].keys, filters[0]) != nil {
		t.Error("a filter would be built again, and be no better")
	}
}
