package embedded

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/weir/weir/changelog/internal/journal"
	"github.com/weir/weir/internal/vfs"
)

// maxSpoolMemory is how much of a streamed commit is held in memory.
const maxSpoolMemory = 4 << 20

// A chunk is whole batches: in data, or else in the spool's file.
type chunk struct {
	data     []byte
	position int64
	size     int
}

// A spool holds a streamed commit until all of it has come. Its file is never
// synced. The zero value is ready.
type spool struct {
	held   int // bytes in memory
	fs     vfs.FS
	path   string
	file   vfs.File
	size   int64
	buffer []byte
}

func (s *spool) keep(l *Log, data []byte) (c chunk, err error) {
	if s.held+len(data) <= maxSpoolMemory {
		s.held += len(data)
		return chunk{data: bytes.Clone(data)}, nil
	}
	if s.file == nil {
		s.fs, s.path = l.options.FS, l.path(fmt.Sprintf("%s%016x%s", spoolPrefix, journal.NewID(), vfs.TempSuffix))
		if s.file, err = s.fs.Create(s.path); err != nil {
			return c, err
		}
	}
	c = chunk{position: s.size, size: len(data)}
	_, err = s.file.WriteAt(data, s.size)
	s.size += int64(len(data))
	return c, err
}

// read returns a chunk's bytes, which are valid until the next read.
func (s *spool) read(c chunk) ([]byte, error) {
	if c.data != nil {
		return c.data, nil
	}
	s.buffer = slices.Grow(s.buffer[:0], c.size)[:c.size]
	_, err := s.file.ReadAt(s.buffer, c.position)
	return s.buffer, err
}

func (s *spool) close() {
	if s.file != nil {
		_ = s.file.Close()
		_ = s.fs.Remove(s.path) // or else recovery does
	}
}
