package segment

import (
	"encoding/binary"
	"io"
	"sort"

	"github.com/weir/weir/internal/batch"
)

// IndexInterval is the least distance, in bytes, between indexed batches. It
// keeps the index of the largest segment at a quarter of a megabyte.
const IndexInterval = 64 << 10

const entrySize = 8

// MaxIndexSize bounds an index file.
const MaxIndexSize = (MaxSpan/IndexInterval + 1) * entrySize

// An Index finds a batch near an offset. It is the bytes of Kafka's index
// file: for some of the batches, the last offset, less the segment's base, and
// the position, each in 4 bytes. Nil is an empty index. Add only appends, so
// an earlier copy may be read meanwhile.
type Index []byte

// Add returns the index with the batch at position noted, if an entry is due.
func (x Index) Add(base int64, b batch.Batch, position int64) Index {
	var previous int64
	if n := x.Len(); n > 0 {
		_, previous = x.Entry(base, n-1)
	}
	if position-previous < IndexInterval {
		return x
	}
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(x, uint32(b.Next()-1-base)), uint32(position))
}

// Len is the number of entries.
func (x Index) Len() int { return len(x) / entrySize }

// Entry returns the last offset and the position of the i-th indexed batch.
func (x Index) Entry(base int64, i int) (last, position int64) {
	entry := x[i*entrySize:]
	return base + int64(binary.BigEndian.Uint32(entry)), int64(binary.BigEndian.Uint32(entry[4:]))
}

// Seek returns the position of a batch from which a scan will meet offset. It
// checks the entry against the file, so a stale or damaged index costs only
// time: the answer is then zero.
func (x Index) Seek(file io.ReaderAt, info Info, offset int64) (position int64) {
	n := sort.Search(x.Len(), func(i int) bool {
		last, position := x.Entry(info.Base, i)
		return last > offset || position >= info.Size
	})
	if n == 0 {
		return 0
	}
	last, position := x.Entry(info.Base, n-1)
	var s Scanner
	s.ReadAhead = batch.HeaderSize
	s.Reset(file, "", info, position)
	if b, err := s.Next(); err != nil || b.Next()-1 != last || last > offset {
		return 0
	}
	return position
}
