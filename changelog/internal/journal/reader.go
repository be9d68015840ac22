package journal

import (
	"bufio"
	"errors"
	"fmt"
	"hash/crc32"
	"io"

	"github.com/weir/weir/internal/vfs"
)

// A Reader reads a journal, which another process may be writing or replacing.
type Reader struct {
	FS   vfs.FS
	Path string

	salt     uint64
	position int64 // of the first frame not yet returned; zero before any
}

// Read returns the entries since the last call, all of them durable. If whole
// is true they start from an empty state: this is the first call, or the
// journal has been replaced.
func (r *Reader) Read() (entries []Entry, whole bool, err error) {
	f, err := r.FS.Open(r.Path)
	if err != nil {
		return nil, false, err
	}
	defer func() { _ = f.Close() }()
	var start [firstFrame]byte
	if _, err := f.ReadAt(start[:], 0); err != nil && !errors.Is(err, io.EOF) {
		return nil, false, err
	}
	if string(start[:len(magic)]) != magic {
		return nil, false, r.damage(0)
	}
	s := scan{file: f, salt: be.Uint64(start[len(magic):]), position: r.position}
	if whole = r.position == 0 || s.salt != r.salt; whole {
		s.position = int64(firstFrame)
	}
	switch damaged, err := s.run(whole); {
	case err != nil:
		return nil, false, err
	case damaged || s.position == int64(firstFrame):
		return nil, false, r.damage(s.position)
	}
	// With no header after it, the last frame's writer may not have synced it yet.
	if len(s.entries) > 0 && !s.followed {
		if err := f.Sync(); err != nil && !vfs.Unwritable(err) {
			return nil, false, err
		}
	}
	r.salt, r.position = s.salt, s.position
	return s.entries, whole, nil
}

func (r *Reader) damage(position int64) error {
	return fmt.Errorf("%s, byte %d: %w: %s", r.Path, position, ErrDamaged, Remedy)
}

// A scan is one pass over the frames of an open journal.
type scan struct {
	file     vfs.File
	salt     uint64
	position int64
	size     int64
	entries  []Entry
	followed bool // whether a header lies at position
	sealed   bool // whether that header is a seal
}

// run reads all sound frames, and tells damage from an unfinished write. Unless
// it is thorough, it trusts a seal to be the end.
func (s *scan) run(thorough bool) (damaged bool, err error) {
	// A later header may only mean that the writer has moved on meanwhile, so
	// the frames up to it get a second reading.
	var later int64
	for {
		if err := s.frames(); err != nil {
			return false, err
		}
		if later > 0 || s.sealed && !thorough {
			return s.position < later, nil
		}
		if later, err = s.laterHeader(); err != nil || later == 0 {
			return false, err
		}
	}
}

func (s *scan) frames() (err error) {
	if s.size, err = s.file.Size(); err != nil {
		return err
	}
	in := bufio.NewReader(io.NewSectionReader(s.file, s.position, max(s.size-s.position, 0)))
	var header [headerSize]byte
	for {
		s.followed, s.sealed = false, false
		if _, err := io.ReadFull(in, header[:]); err != nil || !isHeader(header[:], s.salt, s.position) {
			return unlessEOF(err)
		}
		length := int64(be.Uint32(header[:]))
		s.followed, s.sealed = true, length == 0
		// The first frame alone may be empty.
		if s.sealed && s.position > int64(firstFrame) || length > s.size-s.position {
			return nil
		}
		entry := make(Entry, length)
		if _, err := io.ReadFull(in, entry); err != nil || crc32.Checksum(entry, castagnoli) != be.Uint32(header[4:]) {
			return unlessEOF(err)
		}
		s.entries = append(s.entries, entry)
		s.position += headerSize + length
	}
}

// laterHeader returns the position of a header past the present one, or zero.
func (s *scan) laterHeader() (int64, error) {
	rest := make([]byte, max(s.size-s.position, 0))
	n, err := s.file.ReadAt(rest, s.position)
	for i := 1; i+headerSize <= n; i++ {
		if be.Uint64(rest[i+8:]) != 0 && isHeader(rest[i:], s.salt, s.position+int64(i)) {
			return s.position + int64(i), nil
		}
	}
	return 0, unlessEOF(err)
}

func unlessEOF(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return nil
	}
	return err
}
