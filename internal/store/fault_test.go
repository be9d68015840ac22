package store_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/vfs"
)

// work opens the store, and flushes often enough to start a compaction.
func (r *rig) work() error {
	_, err := r.tryOpen()
	for i := 0; i < 3 && err == nil; i++ {
		rows := numbered(10*i, 10*i+30, 20+i)
		maps.Copy(rows, numbered(i, i+2, -1))
		if err = r.store.Apply(r.commit(rows)); err == nil {
			err = r.store.Flush(r.ctx)
		}
	}
	if r.store != nil {
		err = errors.Join(err, r.store.Close())
	}
	return err
}

// Left alone, Pebble exits on an error in its MANIFEST, and spins on others.
func TestDiskFailsAtEveryOperation(t *testing.T) {
	for failAt, reached := int64(1), true; reached; failAt++ {
		t.Run(fmt.Sprint(failAt), func(t *testing.T) {
			r := newRig(t)
			mem := r.options.FS
			var ops atomic.Int64
			r.options.FS = vfs.WithHook(mem, func(op vfs.Op) error {
				if op.Mutates() && op.Kind != vfs.OpLock && ops.Add(1) >= failAt {
					return syscall.ENOSPC
				}
				return nil
			})
			if err := r.work(); err != nil && !errors.Is(err, syscall.ENOSPC) {
				t.Errorf("the error hides its cause: %v", err)
			}
			reached = ops.Load() >= failAt
			r.options.FS = mem
			r.open()
			r.check(store.Range{})
		})
	}
}

func TestPowerLossAtEveryOperation(t *testing.T) {
	r := newRig(t)
	mem := r.options.FS.(*vfs.Mem)
	type loss struct {
		fs      *vfs.Mem
		flushed int64
	}
	var mu sync.Mutex
	var losses []loss
	r.options.FS = vfs.WithHook(mem, func(op vfs.Op) error {
		if op.Mutates() {
			mu.Lock()
			defer mu.Unlock()
			var flushed int64
			if cursors, _ := r.driver.Cursors(r.ctx, "_weir_store"); len(cursors) > 0 {
				flushed = cursors[0].Offset
			}
			losses = append(losses, loss{mem.Crash(uint64(len(losses))), flushed})
		}
		return nil
	})
	r.must(r.work())
	end := r.commit(numbered(0, 1, 1)).End.Offset
	for i, l := range losses {
		r.options.FS = l.fs
		if read := r.reopen(); read > end-l.flushed {
			t.Errorf("loss %d: %d offsets were replayed, and the cursor stood %d from the end", i, read, end-l.flushed)
		}
		r.check(store.Range{})
	}
}

func TestInterruptedRestoreGoesOn(t *testing.T) {
	r := newRig(t)
	for i := range 8 {
		r.commit(numbered(1000*i, 1000*i+1000, 600))
	}
	var err error
	r.store, err = store.Open(r.options)
	r.must(err)
	r.shard, err = r.store.Shard(r.ctx, r.topic, 0)
	r.must(err)
	ctx, cancel := context.WithCancel(r.ctx)
	defer cancel()
	err = r.shard.Restore(ctx, func(done, total int64) {
		if done > total/2 {
			r.options.FS = r.options.FS.(*vfs.Mem).Crash(3)
			cancel()
		}
	})
	if !errors.Is(err, context.Canceled) {
		t.Fatalf("Restore: %v", err)
	}
	if read := r.reopen(); read == 0 || read >= 8000 {
		t.Errorf("the second restore read %d of 8000 offsets", read)
	}
	r.check(store.Range{})
}

// spoil overwrites the middle of each file whose name has the given part.
func (r *rig) spoil(part string) {
	for path, data := range r.files() {
		if strings.Contains(filepath.Base(path), part) && len(data) > 0 {
			if f, err := r.options.FS.OpenReadWrite(path); err == nil {
				_, err = f.WriteAt([]byte("not what was written"), int64(len(data)/3))
				r.must(errors.Join(err, f.Close()))
			}
		}
	}
}

func TestDamageIsRepairedAtOpen(t *testing.T) {
	for _, part := range []string{".sst", "MANIFEST", "OPTIONS", "missing"} {
		t.Run(part, func(t *testing.T) {
			r := newRig(t)
			r.open()
			r.write(numbered(0, 1000, 100))
			r.must(r.store.Close())
			r.spoil(part)
			for path := range r.files() {
				if part == "missing" && filepath.Ext(path) == ".sst" {
					r.must(r.options.FS.Remove(path))
				}
			}
			r.open()
			r.check(store.Range{})
		})
	}
}

func TestDamageIsRepairedInUse(t *testing.T) {
	reads := map[string]func(*rig){
		"scan": func(r *rig) { r.check(store.Range{}) },
		"get": func(r *rig) {
			for key := range r.model {
				r.checkKey(key)
			}
		},
	}
	for name, read := range reads {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.options.Budget = 0
			r.open()
			r.write(numbered(0, 1000, 100))
			r.reopen()
			r.write(numbered(0, 10, -1))
			r.spoil(".sst")
			read(r)
			r.write(numbered(2000, 2010, 5))
			r.reopen()
			r.check(store.Range{})
			if r.onDisk("not what was written") {
				t.Error("a damaged file is still there")
			}
		})
	}
}

func TestEraseLeavesNothingInAnyFile(t *testing.T) {
	const key, secret = "~Qx7#pL2", "zT9!vB4$nM8@kJ1%"
	for _, state := range []string{"in use", "idle", "closed"} {
		t.Run(state, func(t *testing.T) {
			r := newRig(t)
			r.open()
			rows := numbered(0, 300, 50)
			rows[key] = secret
			r.write(rows)
			r.must(r.store.Flush(r.ctx))
			scratch, err := r.store.Scratch(r.ctx, r.topic, 0)
			r.must(err)
			r.must(scratch.Restore(r.ctx, nil))
			r.must(r.store.Flush(r.ctx))
			if !r.onDisk(secret) {
				t.Fatal("the test cannot see the value")
			}
			r.commit(map[string]string{key: deleted})
			switch state {
			case "in use":
				var last error
				for _, last = range r.shard.Scan(store.Range{}) {
					if last == nil {
						r.must(r.store.Erase(r.ctx, r.topic))
					}
				}
				if !errors.Is(last, store.ErrErased) {
					t.Errorf("the older scan ended with %v", last)
				}
			case "idle":
				r.shard.Release()
				r.must(r.store.Erase(r.ctx, r.topic))
			case "closed":
				r.must(r.store.Close())
				elsewhere, err := store.Open(store.Options{Dir: "other", FS: vfs.NewMem(), Driver: r.driver})
				r.must(err)
				r.must(errors.Join(elsewhere.Erase(r.ctx, r.topic), elsewhere.Close()))
				r.store, err = store.Open(r.options)
				r.must(err)
			}
			if r.onDisk(secret) || r.onDisk(key) {
				t.Errorf("on the disk: value %v, key %v", r.onDisk(secret), r.onDisk(key))
			}
			r.reopen()
			r.check(store.Range{})
		})
	}
}

func TestScanOutlivesAnErasureElsewhere(t *testing.T) {
	r := newRig(t)
	other, err := r.driver.CreateTopic(r.ctx, "other", 1, driver.Changelog, nil)
	r.must(err)
	r.open()
	r.write(numbered(0, 100, 10))
	r.must(r.store.Flush(r.ctx))
	for _, reverse := range []bool{false, true} {
		rows := 0
		for _, err := range r.shard.Scan(store.Range{Reverse: reverse}) {
			r.must(err)
			if rows++; rows == 40 {
				r.must(r.store.Erase(r.ctx, other))
			}
		}
		if rows != 100 {
			t.Errorf("reverse %v: %d rows, want 100", reverse, rows)
		}
	}
}
