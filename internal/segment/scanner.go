package segment

import (
	"errors"
	"fmt"
	"io"

	"github.com/weir/weir/internal/batch"
)

const defaultReadAhead = 256 << 10

// A DamageError says where a segment holds something other than what was
// written. It wraps batch.ErrDamaged.
type DamageError struct {
	Path     string
	Position int64 // of the damaged batch, in bytes
	Offset   int64 // no record in or after that batch has a lower one
	Err      error
}

func (e *DamageError) Error() string {
	return fmt.Sprintf("%s, byte %d, offset %d: %v: restore the file from a backup, or salvage the topic to keep the rest",
		e.Path, e.Position, e.Offset, e.Err)
}

func (e *DamageError) Unwrap() error { return e.Err }

// A Scanner reads a segment's batches in order, and verifies their lengths,
// checksums and offsets. The zero value is ready for Reset, which keeps the
// buffer.
type Scanner struct {
	// ReadAhead is how many bytes are read at a time, unless a batch is
	// larger. Zero means 256 KiB.
	ReadAhead int

	file     io.ReaderAt
	path     string
	info     Info
	position int64  // of the next batch
	offset   int64  // the least that the next batch may start at
	ahead    []byte // the part of buffer that starts at position
	buffer   []byte
}

// Reset starts at the batch at position, and reads no further than info.Size.
// path is for errors.
func (s *Scanner) Reset(file io.ReaderAt, path string, info Info, position int64) {
	s.file, s.path, s.info, s.position, s.offset, s.ahead = file, path, info, position, info.Base, nil
}

// Extend tells the scanner that its segment has grown.
func (s *Scanner) Extend(info Info) { s.info = info }

// Position is where the next batch starts.
func (s *Scanner) Position() int64 { return s.position }

// Buffered reports whether Next would return a batch without reading, and so
// leave the earlier batches valid.
func (s *Scanner) Buffered() bool {
	size, err := batch.Size(s.ahead)
	return err == nil && size <= len(s.ahead)
}

// Next returns the next batch, or io.EOF at the end. The batch is valid until
// a Next that is not Buffered. Damage is a *DamageError, and is not passed.
func (s *Scanner) Next() (batch.Batch, error) {
	if s.position >= s.info.Size {
		return nil, io.EOF
	}
	b, err := s.read()
	if errors.Is(err, batch.ErrDamaged) {
		return nil, s.Damage(s.position, s.offset, err)
	}
	if err != nil {
		return nil, fmt.Errorf("reading %s at byte %d: %w", s.path, s.position, err)
	}
	s.ahead, s.position, s.offset = s.ahead[len(b):], s.position+int64(len(b)), b.Next()
	return b, nil
}

// Records decodes onto dst the batch that Next has just returned.
func (s *Scanner) Records(dst []batch.Record, b batch.Batch) ([]batch.Record, error) {
	dst, err := b.AppendRecords(dst)
	if err != nil {
		return dst, s.Damage(s.position-int64(len(b)), b.Base(), err)
	}
	return dst, nil
}

// Damage places an error in the scanner's file.
func (s *Scanner) Damage(position, offset int64, err error) error {
	return &DamageError{Path: s.path, Position: position, Offset: offset, Err: err}
}

// SkipDamage moves on from a damaged batch to the next sound one, or the end.
func (s *Scanner) SkipDamage() error {
	for s.position < s.info.Size {
		s.position++
		s.ahead = s.ahead[min(1, len(s.ahead)):]
		if err := s.fill(batch.HeaderSize); errors.Is(err, batch.ErrShort) {
			break
		} else if err != nil {
			return err
		}
		// This is cheap, and rules out nearly every position.
		if base := batch.Batch(s.ahead).Base(); base < s.offset || base >= s.info.Next {
			continue
		}
		if _, err := s.read(); !errors.Is(err, batch.ErrDamaged) {
			return err
		}
	}
	s.position, s.ahead = s.info.Size, nil
	return nil
}

// read returns the batch at position, without passing it.
func (s *Scanner) read() (batch.Batch, error) {
	if err := s.fill(batch.HeaderSize); err != nil {
		return nil, err
	}
	size, err := batch.Size(s.ahead)
	if err != nil {
		return nil, err
	}
	if err := s.fill(size); err != nil {
		return nil, err
	}
	b := batch.Batch(s.ahead[:size:size])
	if err := b.Verify(); err != nil {
		return nil, err
	}
	// The checksum does not cover the base offset. Its copy pins the low bits down,
	// and the segment's range the others.
	if !b.Placed() {
		return nil, fmt.Errorf("%w: its first offset, %d, differs from its copy", batch.ErrDamaged, b.Base())
	}
	last := s.position+int64(size) == s.info.Size
	if b.Base() < s.offset || b.Next() <= b.Base() || b.Next() > s.info.Next || last && b.Next() != s.info.Next {
		return nil, fmt.Errorf("%w: offsets %d to %d are out of order", batch.ErrDamaged, b.Base(), b.Next()-1)
	}
	return b, nil
}

// fill reads until n bytes are ahead, or fails with batch.ErrShort.
func (s *Scanner) fill(n int) error {
	if len(s.ahead) >= n {
		return nil
	}
	left := s.info.Size - s.position
	if int64(n) > left {
		return batch.ErrShort
	}
	want := s.ReadAhead
	if want == 0 {
		want = defaultReadAhead
	}
	want = int(min(int64(max(want, n)), left))
	if len(s.buffer) < want {
		s.buffer = make([]byte, want)
	}
	have := copy(s.buffer, s.ahead)
	read, err := s.file.ReadAt(s.buffer[have:want], s.position+int64(have))
	s.ahead = s.buffer[:have+read]
	switch {
	case len(s.ahead) >= n:
		return nil
	case err == nil || errors.Is(err, io.EOF):
		return batch.ErrShort
	}
	return err
}
