//go:build !linux && !windows

package vfs

import "os"

// syncFile is F_FULLFSYNC on macOS, where a plain fsync stops at the drive's cache.
func syncFile(f *os.File) error { return f.Sync() }
