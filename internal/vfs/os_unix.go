//go:build !windows

package vfs

import (
	"errors"
	"os"
	"syscall"
)

var unwritable = []error{syscall.EROFS, syscall.EINVAL}

func openFile(name string, flag int) (*os.File, error) {
	return os.OpenFile(name, flag, fileMode)
}

func rename(from, to string) error { return os.Rename(from, to) }

func syncDir(dir string) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}
