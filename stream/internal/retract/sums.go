package retract

import (
	"math"
	"math/big"

	"github.com/weir/weir/stream/internal/rows"
)

// Terms is the exact sum of a group's floats.
type Terms struct {
	Rows, NaNs, Infinities, MinusInfinities int64
	// Small and Large are lists of floats whose bits do not overlap, the least
	// first. Large has the terms from large up, divided by it, so that no sum
	// overflows on its way.
	Small, Large []float64
}

const large = 0x1p512

// exactBits spans every bit that a sum of floats can have.
const exactBits = 2200

// Sums holds the terms of each group.
type Sums struct{ Rows *rows.Of[Terms] }

// Change takes one term out of a group, puts one in, or both, and returns the
// group's sum if it has any left.
func (s Sums) Change(group []byte, out float64, hasOut bool, in float64, hasIn bool, time int64) (sum float64, ok bool, err error) {
	slot := s.Rows.Find(group)
	terms, _, err := s.Rows.Lend(slot)
	if err != nil {
		return 0, false, err
	}
	if hasOut {
		terms.add(out, -1)
	}
	if hasIn {
		terms.add(in, 1)
	}
	if terms.Rows <= 0 {
		s.Rows.Delete(slot, time)
		return 0, false, nil
	}
	s.Rows.Put(slot, terms, time)
	return terms.sum(), true, nil
}

func (t *Terms) add(x float64, sign int64) {
	switch t.Rows += sign; {
	case math.IsNaN(x):
		t.NaNs += sign
	case math.IsInf(x, 1):
		t.Infinities += sign
	case math.IsInf(x, -1):
		t.MinusInfinities += sign
	case math.Abs(x) >= large:
		t.Large = grow(t.Large, float64(float64(sign)*x/large))
	default:
		t.Small = grow(t.Small, float64(float64(sign)*x))
	}
}

// grow adds x to a list of parts, and keeps each rounding error as a part.
func grow(parts []float64, x float64) []float64 {
	kept := parts[:0]
	for _, y := range parts {
		if math.Abs(x) < math.Abs(y) {
			x, y = y, x
		}
		sum := x + y
		if lost := y - (sum - x); lost != 0 {
			kept = append(kept, lost)
		}
		x = sum
	}
	if x != 0 {
		kept = append(kept, x)
	}
	return kept
}

// sum returns the float that is nearest to the exact sum.
func (t *Terms) sum() float64 {
	switch {
	case t.NaNs > 0 || t.Infinities > 0 && t.MinusInfinities > 0:
		return math.NaN()
	case t.Infinities > 0:
		return math.Inf(1)
	case t.MinusInfinities > 0:
		return math.Inf(-1)
	case len(t.Large) == 0 && len(t.Small) <= 2: // one addition rounds once
		var pair [2]float64
		copy(pair[:], t.Small)
		return pair[0] + pair[1]
	}
	exact := new(big.Float).SetPrec(exactBits)
	for _, x := range t.Large {
		exact.Add(exact, big.NewFloat(x))
	}
	exact.Mul(exact, big.NewFloat(large))
	for _, x := range t.Small {
		exact.Add(exact, big.NewFloat(x))
	}
	sum, _ := exact.Float64()
	return sum
}
