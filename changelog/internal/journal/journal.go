// Package journal keeps the one file that says what an embedded log holds: its
// topics, each partition's manifest, and the cursors.
//
//	file:  "weirjrnl" | salt (8) | frame... | seal | zeros
//	frame: length (4) | CRC-32C of the entry (4) | check (8) | entry
//
// The first frame describes the whole [State], and each later one changes it.
// A frame's sync is the commit point of all that it holds. The check hashes the
// salt, the frame's position and its first 8 bytes, so that no stray or stale
// bytes pass for a header.
//
// A frame is written only once the one before it is durable, and so is the seal:
// a header of length zero, which the next frame overwrites. So a bad frame with
// any header after it is damage, and one with none is a write that never ended.
//
// Nothing here is safe for concurrent use.
package journal

import (
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math"

	"github.com/zeebo/xxh3"

	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/vfs"
)

const (
	magic      = "weirjrnl"
	firstFrame = len(magic) + 8
	headerSize = 16

	// The file grows ahead of its frames by its own size, within these bounds.
	// Syncing bytes that exist already is much cheaper than syncing a new size.
	minGrowth = 16 << 10
	maxGrowth = 256 << 10

	// checkpointBytes is how much the frames after the first may add up to. It
	// bounds the time and memory that opening a log takes.
	checkpointBytes = 8 << 20
)

// ErrDamaged is wrapped by every error about bytes that are no valid journal.
// It counts as [batch.ErrDamaged] too, so that users test for one error.
var ErrDamaged error = damaged{}

type damaged struct{}

func (damaged) Error() string        { return "damaged journal" }
func (damaged) Is(target error) bool { return target == batch.ErrDamaged }

// Remedy is what a user can do about a journal that is damaged or missing.
const Remedy = "weir cannot rebuild it, so move the log's folder aside and restore a backup " +
	"(the segments are untouched, and Kafka's DumpLogSegments can print their records)"

var (
	be         = binary.BigEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// NewID returns a random number other than zero.
func NewID() uint64 {
	var b [8]byte
	_, _ = rand.Read(b[:]) // never fails
	return max(be.Uint64(b[:]), 1)
}

func check(header []byte, salt uint64, position int64) uint64 {
	return xxh3.HashSeed(header[:8], salt+uint64(position))
}

func isHeader(header []byte, salt uint64, position int64) bool {
	return be.Uint64(header[8:]) == check(header, salt, position)
}

// appendFrame appends the frame at position that holds all the entries.
func appendFrame(dst []byte, salt uint64, position int64, entries ...Entry) ([]byte, error) {
	start := len(dst)
	dst = append(dst, make([]byte, headerSize)...)
	for _, e := range entries {
		dst = append(dst, e...)
	}
	header, body := dst[start:], dst[start+headerSize:]
	if int64(len(body)) > math.MaxUint32 {
		return nil, fmt.Errorf("%d bytes are too many for one journal frame: delete cursors or topics", len(body))
	}
	be.PutUint32(header, uint32(len(body)))
	be.PutUint32(header[4:], crc32.Checksum(body, castagnoli))
	be.PutUint64(header[8:], check(header, salt, position))
	return dst, nil
}

// A Writer appends to a journal. After an error it can only be closed.
type Writer struct {
	file     vfs.File
	salt     uint64
	start    int64 // where the first frame ends
	position int64 // of the seal
	size     int64
	buffer   []byte
}

// Create atomically replaces the journal with one that holds only snapshot.
func Create(fsys vfs.FS, path string, snapshot Entry) (*Writer, error) {
	w := &Writer{salt: NewID()}
	data, err := appendFrame(be.AppendUint64([]byte(magic), w.salt), w.salt, int64(firstFrame), snapshot)
	if err != nil {
		return nil, err
	}
	w.start, w.position = int64(len(data)), int64(len(data))
	data = append(w.appendSeal(data), make([]byte, minGrowth)...)
	w.size = int64(len(data))
	if err := vfs.WriteAtomic(fsys, path, data); err != nil {
		return nil, err
	}
	if w.file, err = fsys.OpenReadWrite(path); err != nil {
		return nil, err
	}
	return w, nil
}

func (w *Writer) appendSeal(dst []byte) []byte {
	dst, _ = appendFrame(dst, w.salt, w.position) // an empty frame is never too large
	return dst
}

// Append makes the entries durable, as one frame. At least one is not empty.
func (w *Writer) Append(entries ...Entry) error {
	data, err := appendFrame(w.buffer[:0], w.salt, w.position, entries...)
	if err != nil {
		return err
	}
	end := w.position + int64(len(data))
	if end+headerSize > w.size {
		data = append(data, make([]byte, min(w.size, maxGrowth))...)
		w.size = w.position + int64(len(data))
	}
	if _, err := w.file.WriteAt(data, w.position); err != nil {
		return err
	}
	if err := w.file.Sync(); err != nil {
		return err
	}
	w.position = end
	_, _ = w.file.WriteAt(w.appendSeal(data[:0]), end) // the frame stands without its seal
	if cap(data) <= checkpointBytes {
		w.buffer = data
	}
	return nil
}

// Fresh reports whether the journal holds nothing but its first frame.
func (w *Writer) Fresh() bool { return w.position == w.start }

// Full reports whether it is time to replace the journal.
func (w *Writer) Full() bool { return w.position-w.start > max(checkpointBytes, w.start) }

// Close closes the file.
func (w *Writer) Close() error { return w.file.Close() }
