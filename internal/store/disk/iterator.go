package disk

import (
	"slices"
	"sync"

	"github.com/cockroachdb/pebble/v2"
)

// maxIdle bounds the iterators kept for reuse, each of which pins a few blocks.
const maxIdle = 16

// An Iterator reads the database as it was when the iterator was acquired. It
// is for one goroutine. It returns copies, so that the disk can end it at any
// time.
type Iterator struct {
	disk     *Disk
	version  uint64
	from, to []byte // of the scan, until it has begun
	reverse  bool
	begun    bool
	bounded  bool
	spare    []byte

	mu sync.Mutex
	it *pebble.Iterator // nil once ended
}

// Acquire returns an iterator that sees every Ingest that has returned. Reusing
// one makes a read several times cheaper than Pebble's own Get.
func (d *Disk) Acquire() (*Iterator, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.db == nil {
		return nil, d.closedError()
	}
	version := d.version.Load()
	if n := len(d.idle); n > 0 && d.idle[n-1].version == version {
		it := d.idle[n-1]
		d.idle = d.idle[:n-1]
		return it, nil
	}
	inner, err := d.db.NewIter(nil)
	if err != nil {
		return nil, d.classify(err)
	}
	it := &Iterator{disk: d, version: version, it: inner}
	d.all[it] = struct{}{}
	return it, nil
}

// Release gives the iterator back. It must not be used again.
func (it *Iterator) Release() {
	d := it.disk
	d.mu.Lock()
	defer d.mu.Unlock()
	if it.it != nil && it.version == d.version.Load() && len(d.idle) < maxIdle && it.it.Error() == nil {
		d.idle = append(d.idle, it)
		return
	}
	it.end()
	delete(d.all, it)
}

// Tidy closes the idle iterators that keep replaced files on the disk.
func (d *Disk) Tidy() {
	d.mu.Lock()
	defer d.mu.Unlock()
	version := d.version.Load()
	d.idle = slices.DeleteFunc(d.idle, func(it *Iterator) bool {
		if it.version == version {
			return false
		}
		it.end()
		delete(d.all, it)
		return true
	})
}

// end is called with the disk's lock held.
func (it *Iterator) end() {
	it.mu.Lock()
	defer it.mu.Unlock()
	if it.it != nil {
		_ = it.it.Close() // it repeats the error of a read, which was returned then
		it.it = nil
	}
}

// Get passes visit the value of a key, if it has one. The value is valid during the call.
func (it *Iterator) Get(key []byte, visit func(value []byte)) error {
	it.mu.Lock()
	defer it.mu.Unlock()
	if it.it == nil {
		return ErrEnded
	}
	if it.bounded {
		it.it.SetBounds(nil, nil)
		it.bounded = false
	}
	if it.it.SeekPrefixGE(key) {
		visit(it.it.Value())
	}
	return it.err()
}

// Scan makes Next return the keys in [from, to). It keeps both until then.
func (it *Iterator) Scan(from, to []byte, reverse bool) {
	it.from, it.to, it.reverse, it.begun = from, to, reverse, false
}

// Next copies the scan's next key and value into buf, and returns both parts.
// The key has all the capacity, for use as the next buf. It is nil at the end.
func (it *Iterator) Next(buf []byte) (key, value []byte, err error) {
	it.mu.Lock()
	defer it.mu.Unlock()
	if it.it == nil {
		return nil, nil, ErrEnded
	}
	if it.step() {
		buf = append(buf[:0], it.it.Key()...)
		n := len(buf)
		buf = append(buf, it.it.Value()...)
		key, value = buf[:n], buf[n:]
	}
	return key, value, it.err()
}

func (it *Iterator) step() bool {
	switch {
	case it.begun && it.reverse:
		return it.it.Prev()
	case it.begun:
		return it.it.Next()
	}
	it.it.SetBounds(it.from, it.to)
	it.begun, it.bounded = true, true
	if it.reverse {
		return it.it.Last()
	}
	return it.it.First()
}

func (it *Iterator) err() error {
	if err := it.it.Error(); err != nil {
		return it.disk.classify(err)
	}
	return nil
}

// Spare returns an empty slice of at least that capacity, for the keys that are
// passed to the iterator. It is valid until Release.
func (it *Iterator) Spare(size int) []byte {
	it.spare = slices.Grow(it.spare[:0], size)
	return it.spare
}
