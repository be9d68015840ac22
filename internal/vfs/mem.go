package vfs

import (
	"errors"
	"io"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
)

// Mem is a file system in memory that knows what has been synced, so that it
// can lose power. Relative and absolute paths share one root.
type Mem struct {
	mu   sync.RWMutex // guards every node
	root *node
}

// NewMem returns an empty file system.
func NewMem() *Mem { return &Mem{root: newDir()} }

// A node is a folder if it has entries, and otherwise a file.
type node struct {
	entries map[string]*node
	durable map[string]*node   // the entries at the last sync
	changes []map[string]*node // each atomic change since; nil removes a name

	data   []byte
	synced int            // the size at the last sync
	undo   map[int][]byte // by sector: the synced bytes that have since changed
	locked bool
}

func newDir() *node { return &node{entries: map[string]*node{}, durable: map[string]*node{}} }

func (n *node) change(c map[string]*node) {
	applyChange(n.entries, c)
	n.changes = append(n.changes, c)
}

func applyChange(entries, change map[string]*node) {
	for name, child := range change {
		if entries[name] = child; child == nil {
			delete(entries, name)
		}
	}
}

var (
	errIsDir    = errors.New("is a folder")
	errNotDir   = errors.New("not a folder")
	errNotEmpty = errors.New("the folder is not empty")
)

func pathError(op Kind, path string, err error) error {
	return &fs.PathError{Op: string(op), Path: path, Err: err}
}

func split(path string) []string {
	parts := strings.Split(filepath.ToSlash(filepath.Clean(path)), "/")
	return slices.DeleteFunc(parts, func(s string) bool { return s == "" || s == "." })
}

// find returns a path's folder, its name there, and its node or nil.
func (m *Mem) find(op Kind, path string) (dir *node, name string, n *node, err error) {
	dir, n = m.root, m.root
	for _, name = range split(path) {
		if n == nil {
			return nil, "", nil, pathError(op, path, fs.ErrNotExist)
		}
		if n.entries == nil {
			return nil, "", nil, pathError(op, path, errNotDir)
		}
		dir, n = n, n.entries[name]
	}
	return dir, name, n, nil
}

func (m *Mem) existing(op Kind, path string) (dir *node, name string, n *node, err error) {
	if dir, name, n, err = m.find(op, path); err == nil && n == nil {
		err = pathError(op, path, fs.ErrNotExist)
	}
	return dir, name, n, err
}

func (m *Mem) open(op Kind, path string, writable bool) (File, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	dir, name, n, err := m.find(op, path)
	switch {
	case err != nil:
		return nil, err
	case n == nil && op == OpOpen:
		return nil, pathError(op, path, fs.ErrNotExist)
	case n == nil:
		n = &node{}
		dir.change(map[string]*node{name: n})
	case n.entries != nil:
		return nil, pathError(op, path, errIsDir)
	case op == OpCreate:
		n.resize(0)
	}
	if op == OpLock {
		if n.locked {
			return nil, pathError(op, path, ErrLocked)
		}
		n.locked = true
	}
	return &memFile{m: m, n: n, path: path, writable: writable, lock: op == OpLock}, nil
}

// Create implements [FS].
func (m *Mem) Create(name string) (File, error) { return m.open(OpCreate, name, true) }

// Open implements [FS].
func (m *Mem) Open(name string) (File, error) { return m.open(OpOpen, name, false) }

// OpenReadWrite implements [FS].
func (m *Mem) OpenReadWrite(name string) (File, error) { return m.open(OpOpen, name, true) }

// Lock implements [FS].
func (m *Mem) Lock(name string) (io.Closer, error) { return m.open(OpLock, name, false) }

// Rename implements [FS].
func (m *Mem) Rename(from, to string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	fromDir, fromName, n, err := m.existing(OpRename, from)
	if err != nil {
		return err
	}
	toDir, toName, old, err := m.find(OpRename, to)
	switch {
	case err != nil || old == n:
		return err
	case old != nil && old.entries != nil:
		return pathError(OpRename, to, errIsDir)
	case fromDir == toDir:
		toDir.change(map[string]*node{fromName: nil, toName: n})
	default:
		toDir.change(map[string]*node{toName: n})
		fromDir.change(map[string]*node{fromName: nil})
	}
	return nil
}

// Remove implements [FS].
func (m *Mem) Remove(path string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	dir, name, n, err := m.existing(OpRemove, path)
	if err != nil {
		return err
	}
	if len(n.entries) > 0 {
		return pathError(OpRemove, path, errNotEmpty)
	}
	dir.change(map[string]*node{name: nil})
	return nil
}

// RemoveAll implements [FS].
func (m *Mem) RemoveAll(path string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if dir, name, _, err := m.existing(OpRemove, path); err == nil {
		dir.change(map[string]*node{name: nil})
	}
	return nil
}

// MkdirAll implements [FS].
func (m *Mem) MkdirAll(path string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	n := m.root
	for _, name := range split(path) {
		if n.entries[name] == nil {
			n.change(map[string]*node{name: newDir()})
		}
		if n = n.entries[name]; n.entries == nil {
			return pathError(OpMkdir, path, errNotDir)
		}
	}
	return nil
}

// List implements [FS].
func (m *Mem) List(dir string) ([]string, error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	_, _, n, err := m.existing(OpList, dir)
	if err != nil {
		return nil, err
	}
	if n.entries == nil {
		return nil, pathError(OpList, dir, errNotDir)
	}
	return slices.Sorted(maps.Keys(n.entries)), nil
}

// SyncDir implements [FS].
func (m *Mem) SyncDir(dir string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	_, _, n, err := m.existing(OpSyncDir, dir)
	if err != nil {
		return err
	}
	for _, c := range n.changes {
		applyChange(n.durable, c)
	}
	n.changes = nil
	return nil
}

// Stat implements [FS].
func (m *Mem) Stat(path string) (fs.FileInfo, error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	_, name, n, err := m.existing(OpStat, path)
	if err != nil {
		return nil, err
	}
	return memInfo{name, int64(len(n.data)), n.entries != nil}, nil
}

type memInfo struct {
	name string
	size int64
	dir  bool
}

func (i memInfo) Name() string     { return i.name }
func (i memInfo) Size() int64      { return i.size }
func (i memInfo) IsDir() bool      { return i.dir }
func (memInfo) ModTime() time.Time { return time.Time{} }
func (memInfo) Sys() any           { return nil }

func (i memInfo) Mode() fs.FileMode {
	if i.dir {
		return fs.ModeDir | dirMode
	}
	return fileMode
}
