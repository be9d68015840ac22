package embedded_test

import (
	"errors"
	"io/fs"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/weir/weir/changelog/internal/embedded"
	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/vfs"
)

// original returns a log with two topics, of which the second has three segments.
func original(t *testing.T, fsys vfs.FS) (l *embedded.Log, a, b driver.Partition) {
	l = open(t, fsys)
	a, b = topic(t, l, "a", 2), topic(t, l, "b", 1)
	ok(t, put(l, a, "x=1"))
	for _, r := range []string{"k=1", "k=2", "j=3"} {
		ok(t, partition(t, l, b).Roll(ctx))
		ok(t, put(l, b, r))
	}
	return l, a, b
}

func TestABackupSurvivesCompactionAtAnyMoment(t *testing.T) {
	for _, moment := range []struct {
		name string
		op   vfs.Op
		want []string
	}{
		{"before a segment is opened", vfs.Op{Kind: vfs.OpOpen, Path: "b-0"}, []string{"1:k=2", "2:j=3", "3:j=4"}},
		{"before it is copied", vfs.Op{Kind: vfs.OpRead, Path: "a-0"}, []string{"0:k=1", "1:k=2", "2:j=3"}},
	} {
		t.Run(moment.name, func(t *testing.T) {
			mem := vfs.NewMem()
			l, a, b := original(t, mem)
			var compacted atomic.Bool
			beside := openReadOnly(t, vfs.WithHook(mem, func(op vfs.Op) error {
				if op.Kind != moment.op.Kind || !strings.Contains(op.Path, moment.op.Path) || compacted.Swap(true) {
					return nil
				}
				ok(t, put(l, b, "j=4"))
				return partition(t, l, b).Swap(ctx, plan(t, l, b, func(r row) bool { return r.offset == 0 }))
			}))
			_, err := beside.Backup(ctx, mem, "backup")
			ok(t, err)
			restored := openAt(t, "backup", options(mem.Crash(0)))
			want(t, restored, a, "0:x=1")
			want(t, restored, b, moment.want...)
			ok(t, put(restored, b, "m=5"))
			if !compacted.Load() || restored.Traits().Identity == l.Traits().Identity {
				t.Error("nothing was compacted, or the backup passes for the original")
			}
		})
	}
}

func TestAnInterruptedBackupNeverPassesForAWholeOne(t *testing.T) {
	l, a, b := original(t, vfs.NewMem())
	full := errors.New("the disk is full")
	for step, done := 1, false; !done; step++ {
		mem, left := vfs.NewMem(), step
		var crashed *vfs.Mem
		target := vfs.WithHook(mem, func(op vfs.Op) error {
			if left--; left != 0 {
				return nil
			}
			crashed = mem.Crash(uint64(step))
			return full
		})
		if _, err := l.Backup(ctx, target, "backup"); crashed == nil {
			ok(t, err)
			crashed, done = mem.Crash(0), true
		} else if err != nil { // the folder is fit for another try
			is(t, err, full)
			_, err = l.Backup(ctx, mem, "backup")
			ok(t, err)
		}
		names, _ := crashed.List("backup")
		restored, err := embedded.Open("backup", options(crashed))
		if err != nil {
			if done || !strings.Contains(err.Error(), "a backup that never ended") {
				t.Fatalf("step %d: %v", step, err)
			}
			continue
		}
		// Before its journal is in place, the folder has nothing in it.
		if done || strings.Contains(strings.Join(names, " ")+" ", "journal ") {
			want(t, restored, a, "0:x=1")
			want(t, restored, b, "0:k=1", "1:k=2", "2:j=3")
		}
		ok(t, restored.Close())
	}
}

func TestABackupReplacesNothingAndCopiesNoDamage(t *testing.T) {
	mem := vfs.NewMem()
	l, a, _ := original(t, mem)
	_, err := l.Backup(ctx, mem, "log")
	is(t, err, fs.ErrExist)
	want(t, l, a, "0:x=1")

	ok(t, l.Close())
	edit(t, mem, "log/b-0/00000000000000000001.log", func(data []byte) []byte {
		data[len(data)-1]++
		return data
	})
	_, err = openReadOnly(t, mem).Backup(ctx, mem, "backup")
	is(t, err, batch.ErrDamaged)
	if names, _ := mem.List("backup"); len(names) > 1 {
		t.Errorf("a failed backup left %v", names)
	}
}
