package eventsource_test

import (
	"bytes"
	"errors"
	"io"
	"path"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/eventsource"
	"github.com/weir/weir/internal/vfs"
	"github.com/weir/weir/stream"
)

func TestDroppedHistoryLeavesOnlyTheLiving(t *testing.T) {
	r := newRig(t)
	s := r.open(mail, eventsource.DropHistory(time.Minute), eventsource.KeepCommandIDs(time.Minute), eventsource.Partitions(2))
	r.add(s, "living", "x y")
	r.add(s, "reborn", "x end")
	r.add(s, "reborn", "z")
	for _, id := range strings.Fields("a b c d e f") {
		r.add(s, id, id+"@m", eventsource.CommandID("begin"))
		r.add(s, id, "end", eventsource.CommandID("end"))
	}
	r.equal(r.rows("lists-events"), "17")
	r.await("all that has ended is gone", func() bool { return r.rows("lists-events") == 3 && r.rows("lists-commands") == 0 })
	r.equal(r.history(s, "living")+", "+r.history(s, "reborn")+", "+r.history(s, "a"), "1:x 2:y, 3:z, ")
	r.equal([]int{r.rows("lists-states"), r.rows("lists-facts")}, "[2 3]")
	_, err := s.LoadVersion(r.ctx, "reborn", 1)
	r.is(err, eventsource.ErrNotFound)
	r.equal(r.add(s, "a", "x").Version, "15")
}

func TestDroppingWaitsForEveryReader(t *testing.T) {
	r := newRig(t)
	s := r.open(eventsource.DropHistory(time.Second, "late"), eventsource.KeepCommandIDs(time.Second))
	project := func(app string) {
		b := stream.NewBuilder(app)
		s.Events(b).GroupByKey().Count("events")
		running, err := b.Start(r.ctx, r.log)
		r.must(err)
		r.must(errors.Join(running.CatchUp(r.ctx), running.Close()))
	}
	r.add(s, "a", "x end")
	project("stopped")
	r.add(s, "b", "x end")
	for range 3 { // each of these expiries shows that the sweeps have had their time
		r.add(s, "tick", "", eventsource.CommandID("tick"))
		r.await("a command ID has expired", func() bool { return r.rows("lists-commands") == 0 })
	}
	r.equal(r.history(s, "a"), "1:x 2:end")

	project("late")
	r.await("a is dropped", func() bool { return r.history(s, "a") == "" })
	r.equal(r.history(s, "b"), "3:x 4:end")
	project("stopped")
	r.await("b is dropped", func() bool { return r.history(s, "b") == "" })
}

// onDisk reports whether any file in a folder holds some text.
func (r *rig) onDisk(dir, text string) bool {
	names, err := r.disk.List(dir)
	r.must(err)
	for _, name := range names {
		name = path.Join(dir, name)
		info, err := r.disk.Stat(name)
		if r.must(err); info.IsDir() {
			if r.onDisk(name, text) {
				return true
			}
			continue
		}
		file, err := r.disk.Open(name)
		r.must(err)
		data, err := io.ReadAll(io.NewSectionReader(file, 0, info.Size()))
		if r.must(errors.Join(err, file.Close())); bytes.Contains(data, []byte(text)) {
			return true
		}
	}
	return false
}

func TestEraseLeavesNothingOnTheDisk(t *testing.T) {
	r := newRig(t)
	options := []eventsource.Option{mail, eventsource.DropHistory(time.Second), eventsource.Partitions(2)}
	s := r.open(options...)
	r.add(s, "a", "QZXJ-dropped end")
	r.await("the first life is dropped", func() bool { return r.history(s, "a") == "" })
	r.add(s, "a", "QZXJ@old")
	r.add(s, "b", "WKVY y")
	r.restartOn(r.disk) // which puts the rows in Pebble
	s = r.open(options...)
	r.add(s, "a", "QZXJ@new", eventsource.CommandID("1"))

	var seen []string
	for e, err := range s.History(r.ctx, "b") { // which goes on through the erasure
		r.must(err)
		if seen = append(seen, e.Event); len(seen) == 1 {
			r.must(s.Erase(r.ctx, "a"))
		}
	}
	r.equal(seen, "[WKVY y]")
	r.equal(r.state(s, "a")+r.history(s, "a"), "none")
	r.equal(r.add(s, "a", "QZXJ@new", eventsource.CommandID("1")).Repeated, "true")
	r.equal(r.add(s, "a", "anew").Version, "5")
	r.restartOn(r.disk.Kill())
	r.must(r.log.Close())
	r.equal([]bool{r.onDisk("data", "QZXJ"), r.onDisk("data", "WKVY")}, "[false true]")
}

// cutAtEachSync runs work, and returns what a power cut at each of its syncs would leave.
func (r *rig) cutAtEachSync(prepare, work func()) (disks []*vfs.Mem) {
	var armed atomic.Bool
	disk, cuts := r.disk, make(chan *vfs.Mem, 1000)
	r.hook = func(op vfs.Op) error {
		if op.Kind == vfs.OpSync && armed.Load() {
			cuts <- disk.Crash(uint64(len(cuts)))
		}
		return nil
	}
	r.restartOn(disk)
	r.hook = nil
	prepare()
	armed.Store(true)
	work()
	armed.Store(false)
	for len(cuts) > 0 {
		disks = append(disks, <-cuts)
	}
	return append(disks, disk.Crash(0))
}

func TestAnErasureIsFinishedAfterACrash(t *testing.T) {
	r := newRig(t)
	s := r.open()
	r.add(s, "a", "QZXJ y")
	r.add(s, "b", "x")
	disks := r.cutAtEachSync(func() { s = r.open() }, func() { r.must(s.Erase(r.ctx, "a")) })
	for i, disk := range disks {
		r.restartOn(disk)
		s = r.open()
		left := r.state(s, "a") + r.history(s, "a")
		r.equal(r.state(s, "b"), "[x]@1")
		if r.must(r.log.Close()); left == "none" || i == len(disks)-1 {
			r.equal([]any{left, r.onDisk("data", "QZXJ")}, "[none false]")
		} else if left != "none" {
			r.equal(left, "[QZXJ y]@21:QZXJ 2:y")
		}
	}
}

func shout(l list, word string) (list, bool) {
	return append(l, strings.ToUpper(word)), word != "end"
}

func TestARebuildIsWholeOrNothingThroughACrash(t *testing.T) {
	r := newRig(t)
	s := r.open(mail)
	r.add(s, "a", "x a@m")
	r.add(s, "b", "y end")
	r.add(s, "b", "z")
	rebuild := func() (err error) {
		s, err = r.openWith(shout, mail, eventsource.FoldVersion(2))
		return err
	}
	whole := 0
	for _, disk := range r.cutAtEachSync(func() {}, func() { r.must(rebuild()) }) {
		r.restartOn(disk)
		if old, err := r.openWith(collect, mail); err != nil {
			r.says(err, "made by fold version 2")
			whole++
		} else {
			r.equal(r.state(old, "a")+r.state(old, "b"), "[x a@m]@2[z]@3")
			r.must(old.Close())
		}
		r.must(rebuild())
		r.equal(r.state(s, "a")+r.state(s, "b"), "[X A@M]@2[Z]@3")
		holder, _ := s.Holder(r.ctx, "mail", "A@M")
		_, err := s.Holder(r.ctx, "mail", "a@m")
		r.equal([]any{holder, errors.Is(err, eventsource.ErrNotFound)}, "[a true]")
	}
	if whole == 0 {
		t.Error("no crash came after the rebuild")
	}
}

func TestARebuildNeedNotFitInATransactionsMemory(t *testing.T) {
	r := newRig(t)
	s, ids := r.open(mail), strings.Fields("a b c d e f g h i j k l m n o p q r s t")
	for _, id := range ids {
		r.add(s, id, id+"@m")
	}
	r.must(s.Close())
	s, err := r.openWith(func(l list, word string) (list, bool) {
		return append(l, word, strings.Repeat("x", 600<<10)), true
	}, mail, eventsource.FoldVersion(2))
	r.must(err)
	for _, id := range ids {
		state, _, err := s.Load(r.ctx, id)
		r.must(err)
		holder, err := s.Holder(r.ctx, "mail", id+"@m")
		r.must(err)
		r.equal([]any{len(state), holder}, "[2 "+id+"]")
	}
}

func TestANewFoldCanMoveTheEnd(t *testing.T) {
	r := newRig(t)
	s := r.open()
	r.add(s, "revived", "x end")
	r.add(s, "ended", "x stop")
	r.must(s.Close())
	s, err := r.openWith(func(l list, word string) (list, bool) { return append(l, word), word != "stop" },
		eventsource.FoldVersion(2), eventsource.DropHistory(time.Second))
	r.must(err)
	r.equal(r.state(s, "revived")+r.state(s, "ended"), "[x end]@2none")
	r.await("the ended one is dropped", func() bool { return r.history(s, "ended") == "" })
	r.equal(r.history(s, "revived"), "1:x 2:end")
	r.equal(r.add(s, "ended", "x").Version, "5")
}

func TestARebuildIsRefused(t *testing.T) {
	r := newRig(t)
	s := r.open(eventsource.DropHistory(time.Second))
	r.add(s, "dropped", "x end")
	r.await("it is dropped", func() bool { return r.history(s, "dropped") == "" })
	r.must(s.Close())
	s = r.open()
	r.add(s, "a", "x same@m")
	r.add(s, "b", "x same@m")
	r.add(s, "c", "x end")
	r.must(s.Close())

	_, err := r.openWith(func(l list, word string) (list, bool) { return append(l, word), true }, eventsource.FoldVersion(2))
	r.is(err, eventsource.ErrHistoryDropped)
	_, err = r.openWith(collect, mail)
	taken, _ := errors.AsType[*eventsource.UniqueError](err)
	r.equal(taken, `mail "same@m" belongs to aggregate "a"`)
	_, err = r.openWith(func(list, string) (list, bool) { panic("bug") }, eventsource.FoldVersion(2))
	r.says(err, `aggregate "a": panic: bug`)

	// What was dropped is not needed by a fold that ends lives where they ended.
	s, err = r.openWith(shout, eventsource.FoldVersion(2))
	r.must(err)
	r.equal(r.state(s, "a"), "[X SAME@M]@4")
	r.must(s.Close())

	for record, err := range r.log.Read(r.ctx, "lists-events") {
		if r.must(err); bytes.HasPrefix(record.Key, []byte("b")) {
			r.must(r.log.Append(r.ctx, changelog.Record{Topic: record.Topic, Key: record.Key, Tombstone: true}))
			break
		}
	}
	_, err = r.openWith(collect, eventsource.FoldVersion(3))
	r.is(err, eventsource.ErrHistoryDropped)
	r.says(err, `"b" lacks its event of version 3`)
}
