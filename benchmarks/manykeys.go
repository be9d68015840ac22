package main

import (
	"context"
	"math/rand/v2"
)

const manyKeysCapMB = 64

var manyKeysSteps = steps{"compact": func(ctx context.Context, e env) (sample, error) {
	return compactLog(ctx, e.Dir, int64(e.scaled(manyKeysCapMB*1e6)))
}}

// runManyKeys compacts far more keys than the cleaner's memory holds. Each is
// written once, and then a quarter as many overwrites fall at random.
func runManyKeys(ctx context.Context, e env) ([]result, error) {
	keys, rng := e.scaled(20_000_000), rand.New(rand.NewPCG(1, 1))
	want, err := writeDirtyLog(ctx, e.Dir, keys, keys+keys/4, 8, func(i int) int {
		if i < keys {
			return i
		}
		return rng.IntN(keys)
	})
	if err != nil {
		return nil, err
	}
	s, err := e.child(ctx, "compact")
	if err != nil {
		return nil, err
	}
	idle := s.Values["idle"] / 1e6
	return []result{atMost("many-keys", s.peakMB()-idle, manyKeysCapMB,
		"MB resident above the open log's %.0f; %d keys converged in %.0f passes and %.1f s",
		idle, keys, s.Values["passes"], s.Took.Seconds())}, want.checkCompacted(ctx, e.Dir)
}
