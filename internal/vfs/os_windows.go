package vfs

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// Windows' error codes that package syscall does not name.
const (
	errInvalidFunction  = syscall.Errno(1)
	errWriteProtect     = syscall.Errno(19)
	errSharingViolation = syscall.Errno(32)
)

var unwritable = []error{errWriteProtect, errInvalidFunction, syscall.EROFS, syscall.EINVAL}

// openFile goes through an os.Root, whose files, unlike those of os.OpenFile,
// can be renamed and removed while they are open.
func openFile(name string, flag int) (*os.File, error) {
	root, err := os.OpenRoot(filepath.Dir(name))
	if err != nil {
		return nil, err
	}
	defer func() { _ = root.Close() }()
	f, err := root.OpenFile(filepath.Base(name), flag, fileMode)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		pathErr.Path = name
	}
	return f, err
}

// rename goes through an os.Root too, which can replace a file that is open.
func rename(from, to string) error {
	if filepath.Dir(from) != filepath.Dir(to) {
		return os.Rename(from, to)
	}
	root, err := os.OpenRoot(filepath.Dir(from))
	if err != nil {
		return err
	}
	return errors.Join(root.Rename(filepath.Base(from), filepath.Base(to)), root.Close())
}

// syncFile needs a handle that may write.
func syncFile(f *os.File) error {
	err := f.Sync()
	if !errors.Is(err, fs.ErrPermission) {
		return err
	}
	if f, err = openFile(f.Name(), os.O_RDWR); err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

// syncDir flushes a folder, through a handle that may write. Where the file
// system, the process's rights or another's handle allow none, it relies on
// NTFS, which logs changes of names in order.
func syncDir(dir string) error {
	f, err := os.OpenFile(dir, os.O_RDWR|syscall.FILE_FLAG_BACKUP_SEMANTICS, 0)
	if err == nil {
		err = errors.Join(f.Sync(), f.Close())
	}
	if Unwritable(err) || errors.Is(err, errors.ErrUnsupported) || errors.Is(err, errSharingViolation) {
		return nil
	}
	return err
}
