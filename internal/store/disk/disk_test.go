package disk_test

import (
	"errors"
	"log/slog"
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
