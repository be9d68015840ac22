package embedded_test

import (
	"log/slog"
	"testing"

	"go.uber.org/goleak"

	"github.com/weir/weir/changelog/internal/embedded"
	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/driver/drivertest"
	"github.com/weir/weir/internal/vfs"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestConformanceOnDisk(t *testing.T) {
	drivertest.Run(t, func(t *testing.T) driver.Driver { return openAt(t, t.TempDir(), options(vfs.OS)) })
}

func TestConformanceInMemory(t *testing.T) {
	drivertest.Run(t, func(t *testing.T) driver.Driver { return openAt(t, "log", options(vfs.NewMem())) })
}

func options(fsys vfs.FS) embedded.Options {
	return embedded.Options{FS: fsys, Clock: clock.System{}, Logger: slog.New(slog.DiscardHandler)}
}

func openAt(t testing.TB, dir string, o embedded.Options) *embedded.Log {
	t.Helper()
	l, err := embedded.Open(dir, o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = l.Close() })
	return l
}
