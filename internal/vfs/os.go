package vfs

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"

	"github.com/gofrs/flock"
)

// OS is the machine's file system.
var OS FS = osFS{}

// The process's umask narrows these.
const (
	fileMode = 0o666
	dirMode  = 0o777
)

// Unwritable reports whether a sync failed because this process, or any, can
// write nothing there.
func Unwritable(err error) bool {
	return errors.Is(err, fs.ErrPermission) || slices.ContainsFunc(unwritable, func(cause error) bool { return errors.Is(err, cause) })
}

type osFS struct{}

func (osFS) Create(name string) (File, error)        { return open(name, os.O_RDWR|os.O_CREATE|os.O_TRUNC) }
func (osFS) Open(name string) (File, error)          { return open(name, os.O_RDONLY) }
func (osFS) OpenReadWrite(name string) (File, error) { return open(name, os.O_RDWR) }
func (osFS) Rename(from, to string) error            { return rename(from, to) }
func (osFS) Remove(name string) error                { return os.Remove(name) }
func (osFS) RemoveAll(name string) error             { return os.RemoveAll(name) }
func (osFS) MkdirAll(dir string) error               { return os.MkdirAll(dir, dirMode) }
func (osFS) Stat(name string) (fs.FileInfo, error)   { return os.Stat(name) }
func (osFS) SyncDir(dir string) error                { return syncDir(dir) }

func (osFS) List(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	names := make([]string, len(entries))
	for i, e := range entries {
		names[i] = e.Name()
	}
	return names, err
}

func (osFS) Lock(name string) (io.Closer, error) {
	lock := flock.New(name, flock.SetPermissions(fileMode))
	switch ok, err := lock.TryLock(); {
	case err != nil:
		return nil, err
	case !ok:
		return nil, &fs.PathError{Op: "lock", Path: name, Err: ErrLocked}
	}
	return lock, nil
}

type osFile struct{ *os.File }

func open(name string, flag int) (File, error) {
	f, err := openFile(name, flag)
	if err != nil {
		return nil, err
	}
	return osFile{f}, nil
}

func (f osFile) Sync() error { return syncFile(f.File) }

func (f osFile) Size() (int64, error) {
	info, err := f.Stat()
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}
