package vfs

import (
	"io"
	"io/fs"
	"slices"
)

type memFile struct {
	m                      *Mem
	n                      *node
	path                   string
	writable, lock, closed bool
}

func (f *memFile) check(op Kind, at int64) error {
	switch {
	case f.closed:
		return pathError(op, f.path, fs.ErrClosed)
	case at < 0:
		return pathError(op, f.path, fs.ErrInvalid)
	case !f.writable && (op == OpWrite || op == OpTruncate):
		return pathError(op, f.path, fs.ErrPermission)
	}
	return nil
}

func (f *memFile) mutate(op Kind, at int64, change func(n *node)) error {
	f.m.mu.Lock()
	defer f.m.mu.Unlock()
	err := f.check(op, at)
	if err == nil {
		change(f.n)
	}
	return err
}

func (f *memFile) ReadAt(p []byte, at int64) (int, error) {
	f.m.mu.RLock()
	defer f.m.mu.RUnlock()
	if err := f.check(OpRead, at); err != nil {
		return 0, err
	}
	if n := copy(p, f.n.data[min(int(at), len(f.n.data)):]); n < len(p) {
		return n, io.EOF
	}
	return len(p), nil
}

func (f *memFile) Size() (int64, error) {
	f.m.mu.RLock()
	defer f.m.mu.RUnlock()
	return int64(len(f.n.data)), f.check(OpStat, 0)
}

func (f *memFile) WriteAt(p []byte, at int64) (written int, err error) {
	err = f.mutate(OpWrite, at, func(n *node) {
		end := int(at) + len(p)
		n.remember(int(at), end)
		n.resize(max(end, len(n.data)))
		written = copy(n.data[at:], p)
	})
	return written, err
}

func (f *memFile) Truncate(size int64) error {
	return f.mutate(OpTruncate, size, func(n *node) { n.resize(int(size)) })
}

func (f *memFile) Sync() error {
	return f.mutate(OpSync, 0, func(n *node) { n.synced, n.undo = len(n.data), nil })
}

func (f *memFile) Close() error {
	return f.mutate("close", 0, func(n *node) {
		f.closed = true
		n.locked = n.locked && !f.lock
	})
}

func (n *node) resize(size int) {
	if size < len(n.data) {
		n.remember(size, len(n.data))
		n.data = n.data[:size]
		return
	}
	if size > cap(n.data) {
		n.data = slices.Grow(n.data, max(size-len(n.data), len(n.data)))
	}
	old := len(n.data)
	n.data = n.data[:size]
	clear(n.data[old:])
}

// remember keeps the synced bytes of the sectors that are about to change.
func (n *node) remember(from, to int) {
	if to = min(to, n.synced); from >= to {
		return
	}
	if n.undo == nil {
		n.undo = map[int][]byte{}
	}
	for s := from / sectorSize; s*sectorSize < to; s++ {
		if n.undo[s] == nil {
			n.undo[s] = slices.Clone(n.data[s*sectorSize : min((s+1)*sectorSize, n.synced)])
		}
	}
}
