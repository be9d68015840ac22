package copies

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"

	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/vfs"
)

// A spool is a file of changes that wait for their commit, in the form in which
// the log takes them. It is never synced. A nil spool is empty.
type spool struct {
	fs     vfs.FS
	path   string
	file   vfs.File
	end    int64
	buffer []byte // of the last read
	spare  []byte // of the last write, for a builder to use again
}

// An extent is one run in a spool.
type extent struct {
	at            int64
	size, records int
	checksum      uint32
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func newSpool(o core.Options) (_ *spool, err error) {
	dir := cmp.Or(o.StateDir, os.TempDir())
	s := &spool{fs: o.FS, path: filepath.Join(dir, "weir-"+rand.Text()+".spool")}
	if err = s.fs.MkdirAll(dir); err == nil {
		s.file, err = s.fs.Create(s.path)
	}
	if err != nil {
		return nil, s.failure(err)
	}
	// Without a name, the file goes with the process. Windows waits for close.
	_ = s.fs.Remove(s.path)
	return s, nil
}

func (s *spool) failure(err error) error {
	return fmt.Errorf("holding a large transaction in %s: %w", filepath.Dir(s.path), err)
}

func (s *spool) size() int64 {
	if s == nil {
		return 0
	}
	return s.end
}

func (s *spool) write(run batch.Run) (extent, error) {
	e := extent{s.end, len(run.Data), run.Records, crc32.Checksum(run.Data, castagnoli)}
	if _, err := s.file.WriteAt(run.Data, s.end); err != nil {
		return e, s.failure(err)
	}
	s.end += int64(e.size)
	return e, nil
}

// read returns a run, which is valid until the next.
func (s *spool) read(e extent) (batch.Run, error) {
	s.buffer = slices.Grow(s.buffer[:0], e.size)[:e.size]
	if n, err := s.file.ReadAt(s.buffer, e.at); n < e.size {
		return batch.Run{}, s.failure(err)
	}
	if crc32.Checksum(s.buffer, castagnoli) != e.checksum {
		return batch.Run{}, s.failure(errors.New("the disk returned other bytes than were written"))
	}
	return batch.Run{Data: s.buffer, Records: e.records}, nil
}

func (s *spool) close() {
	if s != nil {
		_ = s.file.Close() // nothing in it is needed any more
		_ = s.fs.Remove(s.path)
	}
}
