package vfs

import (
	"io"
	"io/fs"
)

// A Kind is a kind of operation.
type Kind string

// The kinds of operation.
const (
	OpCreate   Kind = "create"
	OpOpen     Kind = "open"
	OpRename   Kind = "rename"
	OpRemove   Kind = "remove"
	OpMkdir    Kind = "mkdir"
	OpList     Kind = "list"
	OpStat     Kind = "stat"
	OpSyncDir  Kind = "syncdir"
	OpLock     Kind = "lock"
	OpRead     Kind = "read"
	OpWrite    Kind = "write"
	OpSync     Kind = "sync"
	OpTruncate Kind = "truncate"
)

// An Op is an operation that is about to happen.
type Op struct {
	Kind Kind
	Path string // for a rename, the new name; for an open file, the name it was opened by
}

// Mutates reports whether the operation changes what a crash could leave.
func (op Op) Mutates() bool {
	return op.Kind != OpOpen && op.Kind != OpList && op.Kind != OpStat && op.Kind != OpRead
}

// WithHook calls hook, from any goroutine, before each operation on fsys and its
// files. If it returns an error, the operation fails with that and has no effect.
func WithHook(fsys FS, hook func(Op) error) FS { return hookFS{fsys, hook} }

type hookFS struct {
	fsys FS
	hook func(Op) error
}

func (h hookFS) do(kind Kind, path string, op func() error) error {
	if err := h.hook(Op{kind, path}); err != nil {
		return &fs.PathError{Op: string(kind), Path: path, Err: err}
	}
	return op()
}

func hooked[T any](h hookFS, kind Kind, path string, op func(string) (T, error)) (v T, err error) {
	err = h.do(kind, path, func() error { v, err = op(path); return err })
	return v, err
}

func (h hookFS) open(kind Kind, name string, op func(string) (File, error)) (File, error) {
	f, err := hooked(h, kind, name, op)
	if err != nil {
		return nil, err
	}
	return hookFile{f, h, name}, nil
}

func (h hookFS) Create(name string) (File, error) { return h.open(OpCreate, name, h.fsys.Create) }
func (h hookFS) Open(name string) (File, error)   { return h.open(OpOpen, name, h.fsys.Open) }
func (h hookFS) OpenReadWrite(name string) (File, error) {
	return h.open(OpOpen, name, h.fsys.OpenReadWrite)
}

func (h hookFS) List(dir string) ([]string, error)     { return hooked(h, OpList, dir, h.fsys.List) }
func (h hookFS) Stat(name string) (fs.FileInfo, error) { return hooked(h, OpStat, name, h.fsys.Stat) }
func (h hookFS) Lock(name string) (io.Closer, error)   { return hooked(h, OpLock, name, h.fsys.Lock) }

func (h hookFS) Rename(from, to string) error {
	return h.do(OpRename, to, func() error { return h.fsys.Rename(from, to) })
}

func (h hookFS) Remove(name string) error {
	return h.do(OpRemove, name, func() error { return h.fsys.Remove(name) })
}

func (h hookFS) RemoveAll(name string) error {
	return h.do(OpRemove, name, func() error { return h.fsys.RemoveAll(name) })
}

func (h hookFS) MkdirAll(dir string) error {
	return h.do(OpMkdir, dir, func() error { return h.fsys.MkdirAll(dir) })
}

func (h hookFS) SyncDir(dir string) error {
	return h.do(OpSyncDir, dir, func() error { return h.fsys.SyncDir(dir) })
}

type hookFile struct {
	File
	h    hookFS
	name string
}

func (f hookFile) ReadAt(p []byte, at int64) (int, error) {
	return hooked(f.h, OpRead, f.name, func(string) (int, error) { return f.File.ReadAt(p, at) })
}

func (f hookFile) WriteAt(p []byte, at int64) (int, error) {
	return hooked(f.h, OpWrite, f.name, func(string) (int, error) { return f.File.WriteAt(p, at) })
}

func (f hookFile) Sync() error { return f.h.do(OpSync, f.name, f.File.Sync) }

func (f hookFile) Truncate(size int64) error {
	return f.h.do(OpTruncate, f.name, func() error { return f.File.Truncate(size) })
}
