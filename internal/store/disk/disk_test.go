package disk_test

import (
	"errors"
	"log/slog"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/weir/weir/internal/store/disk"
	"github.com/weir/weir/internal/vfs"
)

func open(fsys vfs.FS) (*disk.Disk, error) {
	return disk.Open(disk.Options{
		Dir: "state", FS: fsys, CacheBytes: 1 << 20, Logger: slog.New(slog.DiscardHandler), Wake: make(chan struct{}, 1),
	})
}

// The bubble fails the test if a goroutine is left.
func TestAFailedOpeningLeavesNoGoroutine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mem := vfs.NewMem()
		for range 2 { // a new database, and then one that exists
			for n := int64(1); ; n++ {
				var ops atomic.Int64
				tried := mem.Kill()
				d, err := open(vfs.WithHook(tried, func(op vfs.Op) error {
					if (op.Mutates() || op.Kind == vfs.OpList) && ops.Add(1) == n {
						return syscall.EIO
					}
					return nil
				}))
				if err == nil {
					_ = d.Close() // the fault may fall here
				} else if !errors.Is(err, syscall.EIO) {
					t.Fatalf("operation %d failed, and the error does not say so: %v", n, err)
				}
				if ops.Load() < n {
					mem = tried
					break
				}
			}
		}
	})
}

func put(t *testing.T, d *disk.Disk, key string) {
	w := d.NewWriter()
	w.Set([]byte(key), []byte("value"))
	if err := d.Ingest(w); err != nil {
		t.Fatal(err)
	}
}

// In a bubble, Pebble does not pause between its tries of a failing compaction.
func TestCloseEndsACompactThatWaitsBehindFailures(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, err := open(vfs.NewMem())
		if err != nil {
			t.Fatal(err)
		}
		resume := d.Postpone()
		for range 16 {
			put(t, d, "key")
		}
		_ = d.Fail(syscall.ENOSPC)
		resume()
		compacted := make(chan error)
		go func() { compacted <- d.Compact(t.Context()) }()
		for range 100 { // the test holds in either order, and this makes the bad one likely
			runtime.Gosched()
		}
		_ = d.Close()
		if err := <-compacted; !errors.Is(err, syscall.ENOSPC) {
			t.Errorf("Compact returned %v", err)
		}
	})
}

func TestAfterReopenNoPowerLossBringsAnIngestedFileBack(t *testing.T) {
	mem := vfs.NewMem()
	d, err := open(mem)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = d.Close() }()
	put(t, d, "key")
	if err := d.Reopen(); err != nil {
		t.Fatal(err)
	}
	for seed := range uint64(50) {
		if names, _ := mem.Crash(seed).List("state/incoming"); len(names) > 0 {
			t.Fatalf("power loss %d brings back %s", seed, strings.Join(names, ", "))
		}
	}
}

func TestAPowerLossDuringAnOpeningLosesNothing(t *testing.T) {
	mem := vfs.NewMem()
	var crashed []*vfs.Mem
	var opening atomic.Bool
	d, err := open(vfs.WithHook(mem, func(op vfs.Op) error {
		if opening.Load() && op.Kind == vfs.OpSyncDir { // when the most is at stake
			for seed := range uint64(20) {
				crashed = append(crashed, mem.Crash(5*seed+2))
			}
		}
		return nil
	}))
	if err != nil {
		t.Fatal(err)
	}
	put(t, d, "key")
	opening.Store(true)
	if err := errors.Join(d.Reopen(), d.Close()); err != nil {
		t.Fatal(err)
	}
	for i, fsys := range crashed {
		d, err := open(fsys)
		if err == nil {
			err = d.Close()
		}
		names, _ := fsys.List("state/pebble")
		if err != nil || !strings.Contains(strings.Join(names, " "), ".sst") {
			t.Fatalf("after power loss %d the files are %v: %v", i, names, err)
		}
	}
}

func has(t *testing.T, d *disk.Disk, key string) (found bool) {
	it, err := d.Acquire()
	if err == nil {
		defer it.Release()
		err = it.Get([]byte(key), func([]byte) { found = true })
	}
	if err != nil {
		t.Fatal(err)
	}
	return found
}

func TestDamageAtTheEndOfTheManifestHidesNoRowForLater(t *testing.T) {
	mem := vfs.NewMem()
	d, err := open(mem)
	if err != nil {
		t.Fatal(err)
	}
	put(t, d, "old")
	if err := errors.Join(d.Reopen(), d.Close()); err != nil {
		t.Fatal(err)
	}
	names, _ := mem.List("state/pebble")
	names = slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, "MANIFEST") })
	manifest := "state/pebble/" + names[len(names)-1]
	data, _ := vfs.ReadFile(mem, manifest)
	data[len(data)-1] ^= 1
	if err = vfs.WriteAtomic(mem, manifest, data); err == nil {
		d, err = open(mem)
	}
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = d.Close() }()
	had := has(t, d, "old")
	for range 3 {
		put(t, d, "new")
	}
	if has(t, d, "old") != had {
		t.Error("a row came from nowhere")
	}
}
