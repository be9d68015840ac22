package vfs_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"testing"

	"github.com/weir/weir/internal/vfs"
)

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func is(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got the error %v, want %v", err, want)
	}
}

func write(t *testing.T, f vfs.File, data []byte, at int64) {
	t.Helper()
	_, err := f.WriteAt(data, at)
	ok(t, err)
}

func TestEveryFileSystemBehavesAlike(t *testing.T) {
	for name, fsys := range map[string]vfs.FS{
		"os": vfs.OS, "memory": vfs.NewMem(), "hook": vfs.WithHook(vfs.NewMem(), func(vfs.Op) error { return nil }),
	} {
		t.Run(name, func(t *testing.T) {
			dir := filepath.Join(t.TempDir(), "x", "y")
			a, b := filepath.Join(dir, "a"), filepath.Join(dir, "b")
			_, err := fsys.Create(a)
			is(t, err, fs.ErrNotExist)
			ok(t, vfs.MkdirDurable(fsys, dir))
			_, err = fsys.OpenReadWrite(a)
			is(t, err, fs.ErrNotExist)

			f, err := fsys.Create(a)
			ok(t, err)
			write(t, f, []byte("hello"), 0)
			ok(t, f.Truncate(2))
			write(t, f, []byte("!"), 3)
			ok(t, errors.Join(f.Sync(), vfs.WriteAtomic(fsys, b, []byte("new")), fsys.Rename(b, a)))
			buffer := make([]byte, 8)
			n, err := f.ReadAt(buffer, 0)
			is(t, err, io.EOF)
			now, err := vfs.ReadFile(fsys, a)
			ok(t, errors.Join(err, f.Close()))
			if string(buffer[:n]) != "he\x00!" || string(now) != "new" {
				t.Errorf("the replaced file holds %q, and its name %q", buffer[:n], now)
			}

			lock, err := fsys.Lock(b)
			ok(t, err)
			_, err = fsys.Lock(b)
			is(t, err, vfs.ErrLocked)
			ok(t, lock.Close())
			lock, err = fsys.Lock(b)
			ok(t, err)
			ok(t, lock.Close())

			if names, err := fsys.List(dir); err != nil || fmt.Sprint(names) != "[a b]" {
				t.Errorf("listed %v, %v", names, err)
			}
			if fsys.Remove(dir) == nil {
				t.Error("removed a folder that is not empty")
			}
			ok(t, errors.Join(fsys.RemoveAll(dir), fsys.RemoveAll(dir)))
			_, err = fsys.Stat(a)
			is(t, err, fs.ErrNotExist)
		})
	}
}

func TestPowerLossKeepsWhatWasSyncedAndSomeOfTheRest(t *testing.T) {
	const sector = 512
	disk := vfs.NewMem()
	synced, later := bytes.Repeat([]byte("s"), 2*sector+10), bytes.Repeat([]byte("l"), 3*sector)
	ok(t, vfs.WriteAtomic(disk, "file", synced))
	f, err := disk.OpenReadWrite("file")
	ok(t, err)
	write(t, f, later, sector)
	unnamed, err := disk.Create("unnamed")
	ok(t, err)
	ok(t, unnamed.Sync())

	if data, _ := vfs.ReadFile(disk.Kill(), "file"); len(data) != 4*sector {
		t.Errorf("a kill left %d bytes", len(data))
	}
	worst := disk.Kill().Crash(0)
	if data, _ := vfs.ReadFile(worst, "file"); !bytes.Equal(data, synced) {
		t.Errorf("the worst power loss left %q", data)
	}
	_, err = worst.Stat("unnamed")
	is(t, err, fs.ErrNotExist)

	outcomes := map[string]bool{}
	for seed := range uint64(100) {
		data, err := vfs.ReadFile(disk.Crash(seed), "file")
		ok(t, err)
		again, _ := vfs.ReadFile(disk.Crash(seed), "file")
		if len(data) < len(synced) || !bytes.Equal(data[:sector], synced[:sector]) || !bytes.Equal(data, again) {
			t.Fatalf("seed %d left %q", seed, data)
		}
		outcomes[string(data)] = true
	}
	if len(outcomes) < 8 {
		t.Errorf("three unsynced sectors had only %d outcomes", len(outcomes))
	}
}

func TestWriteAtomicLeavesTheOldFileOrTheNew(t *testing.T) {
	disk := vfs.NewMem()
	ok(t, vfs.WriteAtomic(disk, "file", []byte("old")))
	ok(t, vfs.WriteAtomic(vfs.WithHook(disk, func(op vfs.Op) error {
		for seed := range uint64(20) {
			if data, _ := vfs.ReadFile(disk.Crash(seed), "file"); string(data) != "old" && string(data) != "newer" {
				t.Errorf("before %v, seed %d left %q", op, seed, data)
			}
		}
		return nil
	}), "file", []byte("newer")))
	if data, _ := vfs.ReadFile(disk.Crash(0), "file"); string(data) != "newer" {
		t.Errorf("afterwards a power loss left %q", data)
	}
}
