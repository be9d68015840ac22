package embedded_test

import (
	"log/slog"
	"testing"

	"github.com/weir/weir/changelog/internal/embedded"
	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/vfs"
)

func TestANewLogUnderFoldersThatWereNeverSyncedOutlastsAPowerLoss(t *testing.T) {
	mem := vfs.NewMem()
	if err := mem.MkdirAll("srv/shop"); err != nil {
		t.Fatal(err)
	}
	log, err := embedded.Open("srv/shop/data", embedded.Options{FS: mem, Clock: clock.System{}, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = log.Close() }()
	if _, err := mem.Crash(0).Stat("srv/shop/data/journal"); err != nil {
		t.Error(err)
	}
}
