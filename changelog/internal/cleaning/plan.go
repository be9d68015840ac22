package cleaning

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/compactor"
	"github.com/weir/weir/internal/settings"
)

const (
	// worthwhile is the least that is cleaned as soon as it qualifies. Less
	// would not repay a swap's syncs, so it waits for patience.
	worthwhile = 1 << 20
	patience   = time.Minute

	// idleRate, in bytes a second, bounds the reading that is spent on a
	// partition whose dirty ratio stays low.
	idleRate = 1 << 20

	// restFactor is how many times its own duration a pass is followed by rest,
	// before one that only removes tombstones.
	restFactor = 4
)

// Priorities above that of any dirty ratio.
const (
	priorityCheap    = 2 // it frees disk for little work
	priorityDeadline = 3
)

// A plan is a decision, with how much it is worth.
type plan struct {
	action   compactor.Action
	priority float64
	// reason is formatted only for those who ask: a log plans every second.
	reason func() string
}

func decide(action compactor.Action, priority float64, format string, args ...any) plan {
	return plan{action, priority, func() string { return fmt.Sprintf(format, args...) }}
}

func wait(format string, args ...any) plan { return decide(compactor.Wait, 0, format, args...) }

// size prints as people read it.
type size int64

func (n size) String() string { return settings.FormatBytes(int64(n)) }

// plan returns the first thing that is due and not done or, failing that, every
// reason to wait.
func (s survey) plan(done ...compactor.Action) plan {
	var waits []plan
	for _, consider := range []func() plan{s.planFailure, s.planRetention, s.planCompaction, s.planExpiry, s.planRoll} {
		p := consider()
		if p.action == compactor.Wait {
			waits = append(waits, p)
		} else if p.reason != nil && !s.resting() && !slices.Contains(done, p.action) {
			return p
		}
	}
	return plan{action: compactor.Wait, reason: func() string {
		var reasons []string
		for _, p := range waits {
			reasons = append(reasons, p.reason())
		}
		return strings.Join(reasons, "; ")
	}}
}

// resting reports whether a failure is too fresh to try again.
func (s survey) resting() bool { return s.Failure != "" && s.since(s.Failed) < patience }

func (s survey) planFailure() plan {
	if s.Failure == "" {
		return plan{}
	}
	return wait("the last attempt failed, and the next waits at least %v from then: %s", patience, s.Failure)
}

func (s survey) planRetention() plan {
	start, setting := s.retained()
	gone := s.bytesBelow(start)
	if setting != "" {
		return decide(compactor.Delete, priorityCheap, "%v are past %s", size(gone), setting)
	}
	if purged := s.overlapping(s.Trimmed, start); len(purged) > 0 {
		first := purged[0]
		whole := first.Next <= start && (first != s.active() || first.Size >= worthwhile)
		if whole || s.settled() {
			return decide(compactor.Delete, priorityCheap, "%v below offset %d are purged", size(gone), start)
		}
		return wait("%v below offset %d are purged, and go with their segment, or are cut from it within minutes", size(gone), start)
	}
	switch set := s.Settings; {
	case !set.Delete:
		return plan{}
	case set.Retention == settings.Forever && set.RetentionBytes == settings.Unlimited:
		return wait("retention.ms and retention.bytes are unlimited, so nothing is removed for its age or for room")
	}
	return wait("no whole segment is past retention.ms or retention.bytes (segment.ms and segment.bytes set how large one gets)")
}

// settled reports whether it is time to cut into the segment that the start lies
// in. That copies the rest of it, so it is done sparingly.
func (s survey) settled() bool {
	purged := s.overlapping(s.Trimmed, s.Start)
	if len(purged) == 0 {
		return false
	}
	g := purged[len(purged)-1]
	return s.since(max(g.FirstWritten, s.Last.Ended)) >= sum(patience, readTime(g.Size))
}

// readTime is how long reading so much takes at the idle rate.
func readTime(bytes int64) time.Duration { return time.Duration(max(bytes, 0)/idleRate) * time.Second }

// deadline is the age at which a record's pass must start, in order to have
// ended within the maximum lag.
func (s survey) deadline() time.Duration {
	lag := s.Settings.MaxCompactionLag
	if lag == settings.Forever {
		return lag
	}
	return lag - min(lag/2, 2*tick+max(2*s.Last.Took, lag/10))
}

func (s survey) planCompaction() plan {
	set := s.Settings
	if !set.Compact {
		return wait("cleanup.policy is delete, so every record of a key is kept: set it to compact to keep only the last")
	}
	from, to := s.dirty()
	stats, dirty := s.stats(), s.overlapping(from, to)
	if len(dirty) == 0 {
		if h, ok := s.erasure(); ok {
			return wait("an erasure at offset %d is unfinished, and goes first", h.Offset)
		}
		if young := s.overlapping(from, s.End); len(young) > 0 {
			return wait("%v are in or after a segment last written within min.compaction.lag.ms (%v): wait %v, or lower that setting",
				size(stats.UncleanableBytes), set.MinCompactionLag, set.MinCompactionLag-s.since(young[0].LastWritten))
		}
		return wait("nothing was written since the last pass")
	}
	waited, bytes, ratio := s.since(dirty[0].FirstWritten), size(stats.DirtyBytes), stats.DirtyRatio
	// A tombstone is small, so it adds little to the ratio, and its life does not
	// start until a pass has seen it.
	longest := sum(set.DeleteRetention, sum(patience, readTime(stats.Bytes)))
	switch {
	case waited >= s.deadline():
		return decide(compactor.Compact, priorityDeadline, "a record has waited %v, and max.compaction.lag.ms is %v", waited, set.MaxCompactionLag)
	case from < s.Goal:
		return decide(compactor.Compact, ratio, "the last pass stopped at offset %d, since its keys filled the cleaner's memory", from)
	case ratio >= set.MinDirtyRatio && (stats.DirtyBytes >= min(worthwhile, set.SegmentBytes) || waited >= patience):
		return decide(compactor.Compact, ratio, "%v are dirty, a ratio of %.2f, and min.cleanable.dirty.ratio is %v", bytes, ratio, set.MinDirtyRatio)
	case waited >= longest:
		return decide(compactor.Compact, ratio, "%v have been dirty for %v, which is past delete.retention.ms, and may hold tombstones", bytes, waited)
	case ratio >= set.MinDirtyRatio:
		return wait("only %v are dirty: a pass starts at %v, or in %v", bytes, size(min(worthwhile, set.SegmentBytes)), min(patience, s.deadline())-waited)
	}
	return wait("%v are dirty, a ratio of %.2f, which is below min.cleanable.dirty.ratio (%v): a pass starts at that ratio or in %v, or sooner with a lower max.compaction.lag.ms",
		bytes, ratio, set.MinDirtyRatio, min(longest, s.deadline())-waited)
}

func (s survey) planExpiry() plan {
	if !s.Settings.Compact || len(s.Cohorts) == 0 {
		return plan{}
	}
	oldest := s.Cohorts[0]
	if from, to := s.freeCohorts(); from < to {
		if s.since(s.Last.Ended) < restFactor*s.Last.Took.Truncate(time.Millisecond) {
			return wait("tombstones have expired, and go after a short rest from the last pass")
		}
		return decide(compactor.Expire, priorityCheap, "tombstones from offset %d are past delete.retention.ms (%v)", from, s.Settings.DeleteRetention)
	}
	if holders := s.holders(); len(holders) > 0 {
		h := holders[0]
		return wait("up to %d expired tombstones are held by %q, at offset %d: let it catch up, delete it if it is an unused cursor, or wait %v",
			h.Tombstones, h.Name, h.Offset, sum(s.Settings.DeleteRetention, s.holdCap)-s.since(oldest.Kept))
	}
	return wait("tombstones are kept for delete.retention.ms (%v), and the oldest go in %v",
		s.Settings.DeleteRetention, s.Settings.DeleteRetention-s.since(oldest.Kept))
}

// planRoll closes a segment that steady writes would otherwise keep young.
func (s survey) planRoll() plan {
	set, age := s.Settings, s.since(s.active().FirstWritten)
	switch lag := set.MinCompactionLag; {
	case s.active().Size == 0:
	case age >= set.SegmentAge:
		return decide(compactor.Roll, priorityCheap, "the active segment is older than segment.ms (%v)", set.SegmentAge)
	case set.Compact && lag > 0 && age >= min(max(lag, patience), s.deadline()-lag):
		return decide(compactor.Roll, priorityDeadline, "the active segment must close before it can outlast min.compaction.lag.ms (%v)", lag)
	}
	return plan{}
}
