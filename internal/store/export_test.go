package store

import "github.com/weir/weir/internal/store/layer"

// Filtered reports whether the shard has a filter.
func (sh *Shard) Filtered() bool {
	sh.mu.Lock()
	defer sh.mu.Unlock()
	return sh.filter.current != nil
}

// MayHave asks the shard's filter.
func (sh *Shard) MayHave(key []byte) bool {
	sh.mu.Lock()
	defer sh.mu.Unlock()
	return sh.filter.current.mayHave(layer.Hash(key))
}
