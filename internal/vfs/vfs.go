// Package vfs is the seam through which weir reaches a disk.
//
// Its rules are the weakest of Linux, macOS and Windows. A file's bytes are
// durable after its Sync, and a name that was made, moved or removed is durable
// after SyncDir on its folder. An open file can be renamed or removed, and
// stays readable. Everything here is safe for concurrent use.
package vfs

import (
	"errors"
	"io"
	"io/fs"
	"path/filepath"
)

// An FS is a file system. Its errors match fs.ErrNotExist where a name is missing.
type FS interface {
	// Create makes an empty file, or empties one, and opens it for both reading and writing.
	Create(name string) (File, error)
	// Open opens a file for reading.
	Open(name string) (File, error)
	// OpenReadWrite opens a file that exists.
	OpenReadWrite(name string) (File, error)
	// Rename replaces to, atomically.
	Rename(from, to string) error
	// Remove removes a file or an empty folder.
	Remove(name string) error
	RemoveAll(name string) error
	// MkdirAll syncs nothing: see [MkdirDurable].
	MkdirAll(dir string) error
	// List returns the names in a folder, sorted.
	List(dir string) ([]string, error)
	Stat(name string) (fs.FileInfo, error)
	SyncDir(dir string) error
	// Lock takes a file's exclusive lock, or fails with ErrLocked. It creates
	// the file. The lock ends with the process.
	Lock(name string) (io.Closer, error)
}

// A File is an open file.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	// Sync makes the file's bytes and size durable, whoever wrote them.
	Sync() error
	Truncate(size int64) error
	Size() (int64, error)
}

// ErrLocked means that a lock is held already.
var ErrLocked = errors.New("locked")

// TempSuffix ends the name of the file that [WriteAtomic] writes first.
const TempSuffix = ".tmp"

// WriteAtomic replaces a file durably. A crash leaves the old one or the new.
func WriteAtomic(fsys FS, name string, data []byte) error {
	f, err := fsys.Create(name + TempSuffix)
	if err != nil {
		return err
	}
	if _, err = f.WriteAt(data, 0); err == nil {
		err = f.Sync()
	}
	if err = errors.Join(err, f.Close()); err == nil {
		err = fsys.Rename(name+TempSuffix, name)
	}
	if err != nil {
		_ = fsys.Remove(name + TempSuffix) // the next write replaces it anyway
		return err
	}
	return fsys.SyncDir(filepath.Dir(name))
}

// ReadFile returns all of a file.
func ReadFile(fsys FS, name string) ([]byte, error) {
	f, err := fsys.Open(name)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	size, err := f.Size()
	if err != nil {
		return nil, err
	}
	data := make([]byte, size)
	n, err := f.ReadAt(data, 0)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return data[:n], err
}

// MkdirDurable makes a folder and its missing parents, and syncs their names.
func MkdirDurable(fsys FS, dir string) error {
	dir = filepath.Clean(dir)
	parent := filepath.Dir(dir)
	if _, err := fsys.Stat(dir); !errors.Is(err, fs.ErrNotExist) || parent == dir {
		return err
	}
	if err := MkdirDurable(fsys, parent); err != nil {
		return err
	}
	if err := fsys.MkdirAll(dir); err != nil {
		return err
	}
	return fsys.SyncDir(parent)
}
