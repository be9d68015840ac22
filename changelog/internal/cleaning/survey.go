package cleaning

import (
	"math"
	"strings"
	"time"

	"github.com/weir/weir/changelog/internal/embedded"
	"github.com/weir/weir/compactor"
	"github.com/weir/weir/internal/segment"
	"github.com/weir/weir/internal/settings"
)

// A survey is all that a decision depends on. Its methods are pure.
type survey struct {
	embedded.Snapshot
	holds   []embedded.Hold // lowest first; read after the snapshot
	holdCap time.Duration
	now     int64 // Unix milliseconds
}

func (s survey) active() segment.Info { return s.Segments[len(s.Segments)-1] }

// since is how long ago a time was. A time ahead of the clock counts as now.
func (s survey) since(millis int64) time.Duration {
	const longest = int64(settings.Forever/time.Millisecond) - 1
	if millis < s.now-longest {
		return settings.Forever - 1
	}
	return time.Duration(s.now-min(millis, s.now)) * time.Millisecond
}

// sum adds durations that are not negative, up to Forever.
func sum(a, b time.Duration) time.Duration { return a + min(b, settings.Forever-a) }

// bytesBelow shares out by offsets the segment that offset falls in.
func (s survey) bytesBelow(offset int64) (bytes int64) {
	for _, g := range s.Segments {
		switch {
		case g.Next <= offset:
			bytes += g.Size
		case g.Base < offset:
			bytes += int64(float64(g.Size) * float64(offset-g.Base) / float64(g.Next-g.Base))
		}
	}
	return bytes
}

// overlapping returns the segments that hold any offset in [from, to).
func (s survey) overlapping(from, to int64) []segment.Info {
	var some []segment.Info
	for _, g := range s.Segments {
		if g.Size > 0 && max(g.Base, from) < min(g.Next, to) {
			some = append(some, g)
		}
	}
	return some
}

// dirty returns the offsets that a pass may take on now. They end at the first
// segment within the minimum lag, or where an unfinished erasure is recorded.
func (s survey) dirty() (from, to int64) {
	from, to = max(s.Clean, s.Start), s.End
	if h, ok := s.erasure(); ok {
		to = min(to, h.Offset)
	}
	for _, g := range s.overlapping(from, to) {
		if s.since(g.LastWritten) < s.Settings.MinCompactionLag {
			to = g.Base
			break
		}
	}
	return from, max(from, to)
}

func (s survey) erasure() (embedded.Hold, bool) {
	for _, h := range s.holds {
		if h.Cursor && strings.HasPrefix(h.Name, erasurePrefix) {
			return h, true
		}
	}
	return embedded.Hold{}, false
}

// keptFor returns the offset below which every tombstone has been kept for d.
func (s survey) keptFor(d time.Duration) int64 {
	if d == 0 {
		return s.End
	}
	for _, c := range s.Cohorts {
		if s.since(c.Kept) < d {
			return c.First
		}
	}
	return s.Clean
}

// expired is the offset below which tombstones have had their retention.
func (s survey) expired() int64 { return s.keptFor(s.Settings.DeleteRetention) }

// overdue is the offset below which tombstones wait for nobody any more.
func (s survey) overdue() int64 { return s.keptFor(sum(s.Settings.DeleteRetention, s.holdCap)) }

// free is the offset below which tombstones may go. That it is one offset is
// what makes them go in order.
func (s survey) free() int64 {
	free := s.expired()
	if len(s.holds) > 0 {
		free = min(free, s.holds[0].Offset)
	}
	return max(free, s.overdue())
}

// freeCohorts returns the range of the cohorts in which any tombstone may go.
func (s survey) freeCohorts() (from, to int64) {
	free := s.free()
	for i, c := range s.Cohorts {
		if c.First < free {
			from, to = s.Cohorts[0].First, s.Cohorts[i].Last+1
		}
	}
	return from, to
}

// holders returns those who keep expired tombstones.
func (s survey) holders() (holders []compactor.Hold) {
	expired, overdue := s.expired(), s.overdue()
	for _, h := range s.holds {
		var held int64
		for _, c := range s.Cohorts {
			if from := max(h.Offset, overdue); c.First < expired && c.Last >= from {
				held += min(c.Count, c.Last+1-from)
			}
		}
		if held > 0 {
			holders = append(holders, compactor.Hold{Name: h.Name, Offset: h.Offset, Tombstones: held})
		}
	}
	return holders
}

// retained returns where the partition starts once retention has been applied,
// and the setting that moves it there, if any does. As in Kafka, whole segments
// go, oldest first.
func (s survey) retained() (start int64, setting string) {
	start = s.Start
	if !s.Settings.Delete {
		return start, ""
	}
	left := s.bytesBelow(math.MaxInt64)
	for _, g := range s.overlapping(0, s.End) {
		left -= g.Size
		switch {
		case g.Next <= start:
		case s.since(newest(g)) > s.Settings.Retention:
			start, setting = g.Next, "retention.ms"
		case s.Settings.RetentionBytes != settings.Unlimited && left >= s.Settings.RetentionBytes:
			start, setting = g.Next, "retention.bytes"
		default:
			return start, setting
		}
	}
	return start, setting
}

// newest is the time that retention goes by. Kafka writes an event time of -1
// for none.
func newest(g segment.Info) int64 {
	if g.MaxTime == -1 {
		return g.LastWritten
	}
	return g.MaxTime
}

func (s survey) stats() compactor.Stats {
	stats := compactor.Stats{
		Segments: len(s.Segments), Holds: s.holders(), NullKeys: s.NullKeys, Failure: s.Failure,
		PassDuration: s.Last.Took, BytesRead: s.Last.Read, BytesWritten: s.Last.Written,
	}
	if s.Last != (segment.Pass{}) {
		stats.LastPass = time.UnixMilli(s.Last.Ended)
	}
	for _, g := range s.Segments {
		stats.Records += g.Records
		stats.Bytes += g.Size
	}
	for _, c := range s.Cohorts {
		stats.Tombstones += c.Count
	}
	if s.Settings.Compact {
		from, to := s.dirty()
		stats.CleanBytes = s.bytesBelow(from)
		stats.DirtyBytes = s.bytesBelow(to) - stats.CleanBytes
	}
	stats.UncleanableBytes = stats.Bytes - stats.CleanBytes - stats.DirtyBytes
	if stats.DirtyBytes > 0 {
		stats.DirtyRatio = float64(stats.DirtyBytes) / float64(stats.CleanBytes+stats.DirtyBytes)
	}
	return stats
}
