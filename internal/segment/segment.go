// Package segment reads a partition's files, and describes them.
//
// A segment is record batches back to back, with no header or trailer, in a
// file named after its base offset, as in Kafka. Offsets rise, with gaps within
// and between segments.
//
// Nothing here is safe for concurrent use.
package segment

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/weir/weir/internal/batch"
)

// The endings of file names.
const (
	Log     = ".log"
	Cleaned = ".log.cleaned" // a pass's output, until it is swapped in
)

// MaxSpan bounds a segment's size and how far its offsets lie past its base,
// since Kafka gives each 31 bits.
const MaxSpan = math.MaxInt32

const nameDigits = 20

// Name returns the name of one of a segment's files.
func Name(base int64, ending string) string { return fmt.Sprintf("%0*d%s", nameDigits, base, ending) }

// ParseName undoes [Name].
func ParseName(name string) (base int64, ending string, ok bool) {
	if strings.IndexByte(name, '.') != nameDigits {
		return 0, "", false
	}
	n, err := strconv.ParseUint(name[:nameDigits], 10, 63)
	return int64(n), name[nameDigits:], err == nil
}

// Info is a segment as its partition's manifest lists it. Times are Unix
// milliseconds, and mean nothing while Size is zero.
type Info struct {
	Base    int64 `json:"base"` // no offset in it is lower
	Next    int64 `json:"next"` // the offset after its last batch, or Base
	Size    int64 `json:"size"`
	Records int64 `json:"records"`
	MaxTime int64 `json:"max_time"` // the latest event time
	// When its first and last records were appended, by the log's clock.
	FirstWritten int64 `json:"first_written"`
	LastWritten  int64 `json:"last_written"`
}

// Empty describes a segment that holds nothing yet.
func Empty(base int64) Info { return Info{Base: base, Next: base} }

// Add accounts for a batch, with its offsets set, that was appended at now.
func (i *Info) Add(b batch.Batch, now int64) {
	if i.Size == 0 {
		i.MaxTime, i.FirstWritten, i.LastWritten = b.MaxTime(), now, now
	}
	i.Next = b.Next()
	i.Size += int64(len(b))
	i.Records += int64(b.Count())
	i.MaxTime = max(i.MaxTime, b.MaxTime())
	i.LastWritten = max(i.LastWritten, now)
}

// Fits reports whether b, with its offsets set, may join a segment that is to
// stay within limit bytes. An empty segment takes any batch.
func (i Info) Fits(b batch.Batch, limit int64) bool {
	return i.Size == 0 || i.Size+int64(len(b)) <= min(limit, MaxSpan) && b.Next()-1-i.Base <= MaxSpan
}
