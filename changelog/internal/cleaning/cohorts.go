package cleaning

import (
	"slices"

	"github.com/weir/weir/internal/segment"
)

// maxCohorts bounds a manifest. Beyond it, the two cohorts closest in time
// become one, which keeps some tombstones a little longer and none less long.
const maxCohorts = 64

// A census counts the tombstones that a pass keeps, by cohort.
type census struct {
	old      []segment.Cohort
	from, to int64            // the offsets that the pass sees
	counted  []segment.Cohort // one for each of old, and one for those first kept now
	at       int
}

func newCensus(old []segment.Cohort, from, to int64) *census {
	return &census{old: old, from: from, to: to, counted: make([]segment.Cohort, len(old)+1)}
}

// count takes offsets in rising order.
func (c *census) count(offset int64) {
	for c.at < len(c.old) && c.old[c.at].Last < offset {
		c.at++
	}
	cohort := &c.counted[c.at]
	if cohort.Count == 0 {
		cohort.First = offset
	}
	cohort.Last = offset
	cohort.Count++
}

// cohorts returns the cohorts after the pass. One that it saw only in part
// stays as it was.
func (c *census) cohorts(now int64) []segment.Cohort {
	cohorts := slices.Clone(c.counted)
	cohorts[len(c.old)].Kept = now
	for i, old := range c.old {
		cohorts[i].Kept = old.Kept
		if old.First < c.from || old.Last >= c.to {
			cohorts[i] = old
		}
	}
	cohorts = slices.DeleteFunc(cohorts, func(c segment.Cohort) bool { return c.Count == 0 })
	if len(cohorts) <= maxCohorts {
		return cohorts
	}
	closest := 0
	for i := range len(cohorts) - 1 {
		if cohorts[i+1].Kept-cohorts[i].Kept < cohorts[closest+1].Kept-cohorts[closest].Kept {
			closest = i
		}
	}
	a, b := cohorts[closest], cohorts[closest+1]
	return slices.Replace(cohorts, closest, closest+2,
		segment.Cohort{First: a.First, Last: b.Last, Count: a.Count + b.Count, Kept: max(a.Kept, b.Kept)})
}

// cohortsFrom returns the cohorts that reach start.
func cohortsFrom(cohorts []segment.Cohort, start int64) []segment.Cohort {
	return slices.DeleteFunc(slices.Clone(cohorts), func(c segment.Cohort) bool { return c.Last < start })
}
