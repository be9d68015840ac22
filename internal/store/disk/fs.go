package disk

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	pebblefs "github.com/cockroachdb/pebble/v2/vfs"

	"github.com/weir/weir/internal/vfs"
)

// latchedFS gives Pebble weir's file system. After the first failed change it
// refuses all others, so the folder stays as a crash at that moment would have
// left it, whatever Pebble then believes of it.
type latchedFS struct{ disk *Disk } // Pebble compares it

func (l latchedFS) change(op func() error) error {
	if err := l.disk.Err(); err != nil {
		return err
	}
	if err := op(); err != nil {
		return l.disk.Fail(err)
	}
	return nil
}

// told returns what Pebble is told of a failed change to a file. It cannot
// outlive one to its MANIFEST, or to the markers beside that: it exits, or
// panics later. Its other files but the sstables are written late in its Open,
// which on failure leaves a goroutine behind that compacts the closed database.
// It is safe not to tell it, since every later change is refused, and the
// disk's own callers are told.
func told(name string, err error) error {
	if filepath.Ext(name) != ".sst" {
		return nil
	}
	return err
}

// beforeMarking syncs the folder before a marker is made or removed. Pebble makes
// a MANIFEST, makes a marker that names it and removes the old marker, with no
// sync between, and a power loss can keep a later step without an earlier one.
func (l latchedFS) beforeMarking(name string) {
	if strings.HasPrefix(filepath.Base(name), "marker.") {
		_ = l.change(func() error { return l.disk.FS.SyncDir(filepath.Dir(name)) }) // a failure stops the next change
	}
}

func (l latchedFS) Create(name string, category pebblefs.DiskWriteCategory) (pebblefs.File, error) {
	if category == compactionWrites {
		l.disk.gate.pass()
	}
	l.beforeMarking(name)
	f := &file{fs: l, name: name}
	err := l.change(func() error {
		created, err := l.disk.FS.Create(name)
		if err == nil {
			f.File = created
			l.note(f)
		}
		return err
	})
	if err = told(name, err); err != nil {
		return nil, err
	}
	return f, nil
}

// note lists a file that Pebble writes, until it is closed.
func (l latchedFS) note(f *file) {
	if filepath.Dir(f.name) == l.disk.path("pebble") {
		l.disk.writing.Store(f, nil)
	}
}

// closeAbandoned follows Pebble's Close. Pebble does not close an sstable whose
// writing failed, and that would hold its room on a full disk.
func (l latchedFS) closeAbandoned() {
	for f := range l.disk.writing.Range {
		l.disk.writing.Delete(f)
		_ = f.(*file).File.Close() // nothing will read it
	}
}

func (l latchedFS) Open(name string, _ ...pebblefs.OpenOption) (pebblefs.File, error) {
	f, err := l.disk.FS.Open(name)
	if err != nil {
		return nil, err
	}
	return &file{File: f, fs: l, name: name}, nil
}

// Link moves the file. Pebble links only what it ingests, and then removes the original.
func (l latchedFS) Link(from, to string) error { return l.Rename(from, to) }

func (l latchedFS) Rename(from, to string) error {
	return told(to, l.change(func() error { return l.disk.FS.Rename(from, to) }))
}

func (l latchedFS) Remove(name string) error {
	l.beforeMarking(name)
	return told(name, l.change(func() error {
		if err := l.disk.FS.Remove(name); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	}))
}

func (l latchedFS) RemoveAll(name string) error {
	return l.change(func() error { return l.disk.FS.RemoveAll(name) })
}

func (l latchedFS) MkdirAll(dir string, _ os.FileMode) error {
	return l.change(func() error { return vfs.MkdirDurable(l.disk.FS, dir) })
}

func (l latchedFS) Stat(name string) (pebblefs.FileInfo, error) {
	info, err := l.disk.FS.Stat(name)
	if err != nil {
		return nil, err
	}
	return fileInfo{info}, nil
}

func (l latchedFS) OpenDir(name string) (pebblefs.File, error) {
	return &file{fs: l, name: name}, nil
}

// List serves Pebble's Open, which is not told of a failure here either.
func (l latchedFS) List(dir string) ([]string, error) {
	names, err := l.disk.FS.List(dir)
	if err != nil {
		_ = l.disk.Fail(err)
		return nil, nil
	}
	return names, nil
}

// Lock does nothing: the Disk holds a lock, which outlasts each opening of Pebble.
func (latchedFS) Lock(string) (io.Closer, error) { return io.NopCloser(nil), nil }

func (latchedFS) PathBase(path string) string    { return filepath.Base(path) }
func (latchedFS) PathJoin(elem ...string) string { return filepath.Join(elem...) }
func (latchedFS) PathDir(path string) string     { return filepath.Dir(path) }
func (latchedFS) Unwrap() pebblefs.FS            { return nil }

func (latchedFS) GetDiskUsage(string) (pebblefs.DiskUsage, error) {
	return pebblefs.DiskUsage{}, pebblefs.ErrUnsupported
}

// OpenReadWrite serves only features that are off.
func (latchedFS) OpenReadWrite(string, pebblefs.DiskWriteCategory, ...pebblefs.OpenOption) (pebblefs.File, error) {
	return nil, pebblefs.ErrUnsupported
}

// ReuseForWrite serves only the write-ahead log, which is off.
func (latchedFS) ReuseForWrite(string, string, pebblefs.DiskWriteCategory) (pebblefs.File, error) {
	return nil, pebblefs.ErrUnsupported
}

// A file is an open file or, with no File, a folder or one that could not be created.
type file struct {
	vfs.File
	fs     latchedFS
	name   string
	at     int64 // of the next Read, or of buffer
	buffer []byte
}

func (f *file) Read(p []byte) (int, error) {
	n, err := f.ReadAt(p, f.at)
	f.at += int64(n)
	if n > 0 && errors.Is(err, io.EOF) {
		err = nil
	}
	return n, err
}

// writeBytes is the size of a write. Pebble's own, of 4 KiB, cost more in
// system calls than all its encoding.
const writeBytes = 256 << 10

func (f *file) Write(p []byte) (int, error) {
	if f.buffer = append(f.buffer, p...); len(f.buffer) < writeBytes {
		return len(p), nil
	}
	if err := f.flush(); err != nil {
		return 0, err
	}
	return len(p), nil
}

func (f *file) flush() error {
	if len(f.buffer) == 0 {
		return nil
	}
	n, err := f.WriteAt(f.buffer, f.at)
	f.at, f.buffer = f.at+int64(n), f.buffer[:0]
	return err
}

func (f *file) WriteAt(p []byte, at int64) (int, error) {
	err := f.fs.change(func() error {
		_, err := f.File.WriteAt(p, at)
		return err
	})
	if err = told(f.name, err); err != nil {
		return 0, err
	}
	return len(p), nil
}

func (f *file) Sync() error {
	if f.File == nil {
		// Pebble panics if this fails, so it is not told.
		_ = f.fs.change(func() error { return f.fs.disk.FS.SyncDir(f.name) })
		return nil
	}
	if err := f.flush(); err != nil {
		return err
	}
	return told(f.name, f.fs.change(f.File.Sync))
}

func (f *file) Close() error {
	if f.File == nil {
		return nil
	}
	f.fs.disk.writing.Delete(f)
	return errors.Join(f.flush(), f.File.Close())
}

func (f *file) Stat() (pebblefs.FileInfo, error) { return f.fs.Stat(f.name) }
func (f *file) SyncData() error                  { return f.Sync() }
func (*file) SyncTo(int64) (bool, error)         { return false, nil }
func (*file) Preallocate(_, _ int64) error       { return nil }
func (*file) Prefetch(_, _ int64) error          { return nil }
func (*file) Fd() uintptr                        { return pebblefs.InvalidFd }

type fileInfo struct{ fs.FileInfo }

func (fileInfo) DeviceID() pebblefs.DeviceID { return pebblefs.DeviceID{} }
