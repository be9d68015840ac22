package stresstest

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/table"
)

const insideVariable = "WEIR_OWN_MOUNTS"

// withOwnMounts runs the test again in a process that has mounts of its own,
// which end with it. It reports whether this is that process.
func withOwnMounts(t *testing.T) bool {
	if os.Getenv(insideVariable) != "" {
		return true
	}
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$", "-test.v")
	cmd.Env = append(os.Environ(), insideVariable+"=1")
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	output, err := cmd.CombinedOutput()
	if cmd.ProcessState == nil || strings.Contains(string(output), noMounts) {
		if os.Getenv("WEIR_REQUIRE_SERVERS") != "1" {
			t.Skipf("%s: %v", noMounts, err)
		}
	}
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return false
}

const noMounts = "this test needs user namespaces, to mount a small file system"

// A smallDisk is a file system whose size can change.
type smallDisk struct {
	t   *testing.T
	dir string
}

func newSmallDisk(t *testing.T) smallDisk {
	d := smallDisk{t, t.TempDir()}
	if err := syscall.Mount("weir", d.dir, "tmpfs", 0, "size=256m"); err != nil {
		t.Fatalf("%s: %v", noMounts, err)
	}
	t.Cleanup(func() {
		if err := syscall.Unmount(d.dir, 0); err != nil {
			t.Errorf("%v: these are open: %q", err, openFiles())
		}
	})
	return d
}

// leave makes the disk so small that it has only that much room left.
func (d smallDisk) leave(bytes int) {
	var stat syscall.Statfs_t
	check(d.t, syscall.Statfs(d.dir, &stat))
	used := int(stat.Blocks-stat.Bfree) * int(stat.Bsize)
	// Something may have been written meanwhile, and a disk cannot shrink past it.
	if err := syscall.Mount("weir", d.dir, "tmpfs", syscall.MS_REMOUNT, fmt.Sprint("size=", used+bytes)); err == syscall.EINVAL {
		d.leave(bytes)
	} else {
		check(d.t, err)
	}
}

func wantFull(t *testing.T, what string, err error) {
	t.Helper()
	if !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("%s: got %v, want an error that is ENOSPC", what, err)
	}
}

func TestAFullDiskLosesNothing(t *testing.T) {
	if !withOwnMounts(t) {
		return
	}
	disk, ctx := newSmallDisk(t), patient(t)
	dir, acknowledged := filepath.Join(disk.dir, "log"), 0
	for _, room := range []int{0, 4 << 10, 20 << 10, 100 << 10, 300 << 10, 1 << 20, 3 << 20, 0} {
		log := openFolder(t, dir, changelog.MemoryBudget(1<<20)) // so that the store writes too
		p, err := openPlant(ctx, log)
		check(t, err)

		for round := range acknowledged {
			if got, _, err := p.rows.Get(ctx, rowKey(round)); err != nil || got != rowValue(round) {
				t.Fatalf("row %d of %d is lost: %v", round, acknowledged, err)
			}
		}
		events, err := drain(log.Read(ctx, "events"))
		check(t, err)
		counted, err := p.counted(ctx)
		check(t, err)
		balance, _, _ := p.accounts.Load(ctx, "a")
		if events < acknowledged*eventsPerRound || events%eventsPerRound != 0 || counted != int64(events) || balance < int64(acknowledged) {
			t.Fatalf("after %d rounds: %d events, %d counted, a balance of %d", acknowledged, events, counted, balance)
		}

		disk.leave(room)
		for err = p.work(ctx, acknowledged, "a"); err == nil; err = p.work(ctx, acknowledged, "a") {
			acknowledged++
		}
		wantFull(t, "working", err)
		if err := log.Close(); err != nil {
			wantFull(t, "closing", err)
		}

		// Opening it while it is still full does no harm either.
		disk.leave(0)
		if log, err = changelog.Open(dir, quiet); err == nil {
			_, err = openPlant(ctx, log)
			err = errors.Join(err, log.Close())
		}
		if err != nil {
			wantFull(t, "opening", err)
		}
		disk.leave(100 << 20)
	}
	if acknowledged == 0 {
		t.Fatal("nothing was written")
	}
}

func TestCompactionThatLacksRoomFailsCleanly(t *testing.T) {
	if !withOwnMounts(t) {
		return
	}
	disk, ctx := newSmallDisk(t), patient(t)
	log := openFolder(t, disk.dir, changelog.ManualCompaction())
	check(t, log.CreateTopic(ctx, "rows", changelog.TopicConfig{Policy: changelog.Compact}))
	const keys = 2000
	var records []changelog.Record
	for i := range keys + keys/2 { // every other key is written twice
		key := i
		if i >= keys {
			key = 2 * (i - keys)
		}
		records = append(records, changelog.Record{Topic: "rows", Key: []byte(rowKey(key)), Value: []byte(rowValue(key))})
	}
	check(t, log.Append(ctx, records...))

	disk.leave(500 << 10)
	_, err := log.Compact(ctx, "rows")
	wantFull(t, "compacting", err)
	// It has given the room back, and the log still takes writes.
	check(t, log.Append(ctx, records[:200]...))
	if n, err := drain(log.Read(ctx, "rows")); err != nil || n != len(records)+200 {
		t.Fatalf("%d records are left of %d: %v", n, len(records)+200, err)
	}

	disk.leave(100 << 20)
	_, err = log.Compact(ctx, "rows")
	check(t, err)
	rows, err := table.Follow(ctx, log, "rows", text, text)
	check(t, err)
	if n, err := drain(log.Read(ctx, "rows")); err != nil || n != keys {
		t.Fatalf("%d records are left, want %d: %v", n, keys, err)
	}
	for key := range keys {
		if got, _, err := rows.Get(ctx, rowKey(key)); err != nil || got != rowValue(key) {
			t.Fatalf("row %d is lost: %v", key, err)
		}
	}
}
