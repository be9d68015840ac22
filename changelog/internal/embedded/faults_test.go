package embedded_test

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/weir/weir/changelog/internal/embedded"
	"github.com/weir/weir/changelog/internal/journal"
	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/vfs"
)

const firstSegment = "log/t-0/00000000000000000000.log"

var errDisk = errors.New("the disk says no")

func TestDamageIsNamedAndNothingIsCut(t *testing.T) {
	damages := map[string]func([]byte) []byte{
		"a changed value":  func(b []byte) []byte { return bytes.Replace(b, []byte("second"), []byte("sekond"), 1) },
		"a changed offset": func(b []byte) []byte { b[7] = 1; return b },
		"a changed length": func(b []byte) []byte { b[9] = 1; return b },
		"a short file":     func(b []byte) []byte { return b[:len(b)-3] },
		"no file":          nil,
	}
	for name, damage := range damages {
		t.Run(name, func(t *testing.T) {
			disk := vfs.NewMem()
			l := open(t, disk)
			p, other := topic(t, l, "t", 1), topic(t, l, "other", 1)
			for _, value := range []string{"k=first", "k=second", "k=third"} {
				ok(t, put(l, p, value))
			}
			ok(t, errors.Join(put(l, other, "a=1"), l.Close()))
			if damage == nil {
				ok(t, disk.Remove(firstSegment))
			} else {
				edit(t, disk, firstSegment, damage)
			}
			before, _ := vfs.ReadFile(disk, firstSegment)

			l = open(t, disk)
			want(t, l, other, "0:a=1")
			got, err := read(l, p, oldest)
			is(t, err, batch.ErrDamaged)
			if !strings.Contains(err.Error(), "00000000000000000000.log") {
				t.Errorf("%q does not name the file", err)
			}
			for i, r := range got {
				if r != []row{{0, "k=first"}, {1, "k=second"}}[i] {
					t.Errorf("served %v", r)
				}
			}
			if after, _ := vfs.ReadFile(disk, firstSegment); !bytes.Equal(before, after) {
				t.Error("the damaged file was changed")
			}
		})
	}
}

func TestADamagedJournalIsRefusedUntouched(t *testing.T) {
	disk := vfs.NewMem()
	l := open(t, disk)
	p := topic(t, l, "t", 1)
	ok(t, errors.Join(put(l, p, "k=first"), put(l, p, "k=second")))
	for _, value := range []string{"first", "second"} {
		left := disk.Kill()
		edit(t, left, "log/journal", func(b []byte) []byte { b[bytes.Index(b, []byte(value))]++; return b })
		_, err := embedded.Open("log", options(left))
		is(t, err, journal.ErrDamaged)
		is(t, err, batch.ErrDamaged)
		if !strings.Contains(err.Error(), "restore a backup") {
			t.Errorf("%q has no remedy", err)
		}
		if data, _ := vfs.ReadFile(left, firstSegment); !bytes.Contains(data, []byte("second")) {
			t.Fatal("the segment was cut")
		}
	}
	for _, name := range []string{"log/journal", "log/weir.json"} {
		left := disk.Kill()
		ok(t, left.Remove(name))
		if _, err := embedded.Open("log", options(left)); err == nil || !strings.Contains(err.Error(), name+" is missing") {
			t.Errorf("without %s, opening gave %v", name, err)
		}
		if data, _ := vfs.ReadFile(left, firstSegment); !bytes.Contains(data, []byte("second")) {
			t.Errorf("without %s, the segment was cut", name)
		}
	}
}

func TestAFailedSyncEndsAllWriting(t *testing.T) {
	for file, value := range map[string]string{"journal": "small", ".log": large} {
		t.Run(file, func(t *testing.T) {
			disk := vfs.NewMem()
			var failing atomic.Bool
			l := open(t, vfs.WithHook(disk, func(op vfs.Op) error {
				if op.Kind == vfs.OpSync && strings.HasSuffix(op.Path, file) && failing.Swap(false) {
					return errDisk
				}
				return nil
			}))
			p := topic(t, l, "t", 1)
			ok(t, put(l, p, "a=1"))
			failing.Store(true)
			err := put(l, p, "b="+value)
			is(t, err, errDisk)
			if unknown := errors.Is(err, driver.ErrUnknown); unknown != (file == "journal") {
				t.Errorf("the error is %v", err)
			}
			for _, err := range []error{put(l, p, "c=3"), l.DeleteTopic(ctx, "t"), l.Scrub(ctx)} {
				if is(t, err, errDisk); driver.Interrupted(err) {
					t.Errorf("%q invites another try", err)
				}
			}
			want(t, l, p, "0:a=1")
			ok(t, l.Close())

			l = open(t, disk.Crash(0))
			ok(t, put(l, p, "d=4"))
			want(t, l, p, "0:a=1", "1:d=4")
		})
	}
}

func TestAFailedWriteIsTakenBack(t *testing.T) {
	disk := vfs.NewMem()
	var full atomic.Bool
	l := open(t, vfs.WithHook(disk, func(op vfs.Op) error {
		if full.Load() && op.Kind == vfs.OpWrite && strings.Contains(op.Path, "t-1") {
			return errDisk
		}
		return nil
	}))
	p, q := topic(t, l, "t", 2), driver.Partition{Topic: "t", Index: 1}
	ok(t, put(l, p, "a=1"))
	full.Store(true)
	is(t, commit(l, driver.Commit{Appends: []driver.Append{rows(p, "b=refused"), rows(q, "b=refused")}}), errDisk)
	if data, _ := vfs.ReadFile(disk, firstSegment); bytes.Contains(data, []byte("refused")) {
		t.Error("the refused record is still in its segment")
	}
	full.Store(false)
	ok(t, commit(l, driver.Commit{Appends: []driver.Append{rows(p, "c=3"), rows(q, "c=3")}}))
	for _, l := range []*embedded.Log{l, open(t, disk.Crash(0))} {
		want(t, l, p, "0:a=1", "1:c=3")
		want(t, l, q, "0:c=3")
	}
}

func TestAnyOneOperationCanFail(t *testing.T) {
	for n, struck := int64(1), true; struck; n++ {
		disk := vfs.NewMem()
		l := open(t, disk)
		p := topic(t, l, "t", 1, "segment.bytes", "200")
		ok(t, l.Close())

		var count atomic.Int64
		l, err := embedded.Open("log", options(vfs.WithHook(disk, func(vfs.Op) error {
			if count.Add(1) == n {
				return errDisk
			}
			return nil
		})))
		outcomes := map[string]error{}
		if err == nil {
			for i, value := range []string{"1", large, "2", large[:300], "3"} {
				text := fmt.Sprint(i, "=", value)
				outcomes[text] = put(l, p, text)
			}
			_ = l.Close()
		}
		struck = count.Load() >= n

		got, err := read(open(t, disk.Crash(uint64(n))), p, oldest)
		ok(t, err)
		for _, r := range got {
			if err := outcomes[r.text]; err != nil && !errors.Is(err, driver.ErrUnknown) {
				t.Fatalf("operation %d: %.10s is there, though it failed with %v", n, r.text, err)
			}
			delete(outcomes, r.text)
		}
		for text, err := range outcomes {
			if err == nil {
				t.Fatalf("operation %d: %.10s was acknowledged and lost", n, text)
			}
		}
	}
}

func TestANewerFormatIsRefusedUntouched(t *testing.T) {
	disk := vfs.NewMem()
	ok(t, disk.MkdirAll("log"))
	ok(t, vfs.WriteAtomic(disk, "log/weir.json", []byte(`{"format":2,"identity":{"new":"shape"}}`)))
	_, err := embedded.Open("log", options(untouched(t, disk)))
	if err == nil || !strings.Contains(err.Error(), "upgrade") {
		t.Fatalf("got %v", err)
	}
}

// untouched fails the test at any operation that writes. A sync adds nothing.
func untouched(t *testing.T, fsys vfs.FS) vfs.FS {
	return vfs.WithHook(fsys, func(op vfs.Op) error {
		if op.Mutates() && op.Kind != vfs.OpSync {
			t.Errorf("unexpected %s of %s", op.Kind, op.Path)
		}
		return nil
	})
}

func TestOneWriterAndOneIdentity(t *testing.T) {
	dir, o := t.TempDir(), options(vfs.OS)
	first := openAt(t, dir, o)
	_, err := embedded.Open(dir, o)
	is(t, err, embedded.ErrLocked)
	ok(t, first.Close())
	if openAt(t, dir, o).Traits().Identity != first.Traits().Identity {
		t.Error("the identity changed")
	}
	if openAt(t, t.TempDir(), o).Traits().Identity == first.Traits().Identity {
		t.Error("two logs share an identity")
	}
	o.ReadOnly = true
	_, err = embedded.Open(t.TempDir(), o)
	is(t, err, fs.ErrNotExist)
}

func TestOthersFoldersAreLeftAlone(t *testing.T) {
	disk := vfs.NewMem()
	ok(t, disk.MkdirAll("log/backup-0"))
	l := open(t, disk)
	topic(t, l, "t", 1)
	for _, name := range []string{"backup", "T"} {
		if _, err := l.CreateTopic(ctx, name, 1, driver.Plain, nil); err == nil {
			t.Errorf("created topic %q", name)
		}
	}
	_, err := disk.Stat("log/backup-0")
	ok(t, err)
}
