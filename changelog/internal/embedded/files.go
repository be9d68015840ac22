package embedded

import (
	"container/list"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sort"

	"github.com/weir/weir/changelog/internal/journal"
	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/segment"
	"github.com/weir/weir/internal/vfs"
)

// maxOpenFiles bounds the segment files that are kept open between uses. Beyond
// it, the one that was used longest ago is closed.
const maxOpenFiles = 128

// ErrChanged means that a partition is no longer as the caller last saw it.
var ErrChanged = errors.New("the partition has changed meanwhile")

var errMissing = fmt.Errorf("%w: the file is missing", batch.ErrShort)

// A fileID names a segment's file for good, whatever comes to bear its name.
type fileID struct {
	p          *Partition
	base       int64
	generation uint64
}

func (p *Partition) idOf(s journal.Segment) fileID { return fileID{p, s.Base, s.Generation} }

// gone reports whether the file has left the manifest. The caller holds mu.
func (id fileID) gone() bool {
	m, err := id.p.manifest()
	if err != nil {
		return true
	}
	i, ok := m.Find(id.base)
	return id.base <= m.Active().Base && (!ok || m.Segments[i].Generation != id.generation)
}

// files is the open segment files, guarded by Log.mu.
type files struct {
	open   map[fileID]*handle
	recent list.List // of fileID, the latest used first
}

type handle struct {
	vfs.File
	users int // files.open counts as one
	use   *list.Element
}

func (h *handle) release() {
	if h.users--; h.users == 0 {
		_ = h.Close() // a write is durable by a sync or the journal, never by this
	}
}

func (c *files) get(id fileID) *handle {
	h := c.open[id]
	if h != nil {
		h.users++
		c.recent.MoveToFront(h.use)
	}
	return h
}

func (c *files) add(id fileID, f vfs.File) *handle {
	c.drop(id)
	h := &handle{File: f, users: 2, use: c.recent.PushFront(id)}
	c.open[id] = h
	if len(c.open) > maxOpenFiles {
		oldest, _ := c.recent.Back().Value.(fileID)
		c.drop(oldest)
	}
	return h
}

func (c *files) drop(id fileID) {
	if h := c.open[id]; h != nil {
		delete(c.open, id)
		c.recent.Remove(h.use)
		h.release()
	}
}

func (c *files) dropIf(unwanted func(fileID) bool) {
	for id := range c.open {
		if unwanted(id) {
			c.drop(id)
		}
	}
}

func (l *Log) cached(id fileID) *handle {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.files.get(id)
}

func (l *Log) done(h *handle) {
	l.mu.Lock()
	defer l.mu.Unlock()
	h.release()
}

// useFile calls f with the file of a segment that is or was appended to, which
// it creates if need be. The caller keeps that segment from being swapped.
func (p *Partition) useFile(base int64, f func(vfs.File) error) error {
	l, id := p.log, fileID{p: p, base: base}
	h := l.cached(id)
	if h == nil {
		path := p.Path(segment.Empty(base))
		file, err := l.options.FS.OpenReadWrite(path)
		if errors.Is(err, fs.ErrNotExist) {
			if err = l.options.FS.MkdirAll(p.dir); err == nil {
				file, err = l.options.FS.Create(path)
			}
		}
		if err != nil {
			return err
		}
		l.mu.Lock()
		h = l.files.add(id, file)
		l.mu.Unlock()
	}
	defer l.done(h)
	return f(h.File)
}

func (p *Partition) writeAt(base int64, data []byte, position int64) error {
	return p.useFile(base, func(f vfs.File) error {
		_, err := f.WriteAt(data, position)
		return err
	})
}

func (p *Partition) sync(base int64) error { return p.useFile(base, vfs.File.Sync) }

// A File reads a segment, even after that has been swapped out.
type File struct {
	log     *Log
	handle  *handle // nil if the file is missing
	carried []journal.Patch
}

// Open opens a segment of a [Snapshot]. It fails with ErrChanged if that has
// been replaced. Reading a missing file gives the error of a damaged one.
func (p *Partition) Open(info segment.Info) (*File, error) {
	var s journal.Segment
	err := p.withManifest(func(m *journal.Manifest) error {
		i, ok := m.Find(info.Base)
		if !ok || m.Segments[i].Info != info && (m.Segments[i].Generation != 0 || m.Segments[i].Size < info.Size) {
			return ErrChanged
		}
		s = m.Segments[i]
		return nil
	})
	if err != nil {
		return nil, err
	}
	f, err := p.open(s)
	return &f, err
}

func (p *Partition) open(s journal.Segment) (File, error) {
	l, id := p.log, p.idOf(s)
	f := File{log: l, handle: l.cached(id), carried: s.Carried}
	if f.handle != nil {
		return f, nil
	}
	open := l.options.FS.OpenReadWrite
	if l.options.ReadOnly {
		open = l.options.FS.Open
	}
	var file vfs.File
	err := fs.ErrNotExist
	if s.Generation != 0 {
		file, err = open(p.stagedPath(s)) // its swap may not have ended
	}
	if errors.Is(err, fs.ErrNotExist) {
		file, err = open(p.Path(s.Info))
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return f, err
	}
	// A name changes hands only after the journal has said so. If the journal
	// still lists the segment now, the file is the right one.
	if err = l.refresh(); err == nil {
		err = l.locked(func() error {
			if id.gone() {
				return ErrChanged
			}
			if file != nil {
				f.handle = l.files.add(id, file)
			}
			return nil
		})
	}
	if err != nil && file != nil {
		_ = file.Close()
	}
	return f, err
}

// ReadAt reads the file, and over it what the journal carries: after a power
// loss, and until a writer has recovered the log, only the journal has that.
func (f *File) ReadAt(b []byte, position int64) (n int, err error) {
	err = errMissing
	if f.handle != nil {
		if n, err = f.handle.ReadAt(b, position); err != nil && !errors.Is(err, io.EOF) {
			return n, err
		}
	}
	first := sort.Search(len(f.carried), func(i int) bool {
		return f.carried[i].Position+int64(len(f.carried[i].Data)) > position
	})
	for _, patch := range f.carried[first:] {
		at := patch.Position - position
		if at > int64(n) {
			break
		}
		n = max(n, int(max(at, 0))+copy(b[max(at, 0):], patch.Data[max(-at, 0):]))
	}
	if n == len(b) {
		err = nil
	}
	return n, err
}

// Close lets go of the file.
func (f *File) Close() error {
	if f.handle != nil {
		f.log.done(f.handle)
		f.handle = nil
	}
	return nil
}
