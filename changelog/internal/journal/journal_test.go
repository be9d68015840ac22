package journal

import (
	"bytes"
	"errors"
	"reflect"
	"slices"
	"testing"

	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/segment"
	"github.com/weir/weir/internal/settings"
	"github.com/weir/weir/internal/vfs"
)

func ok(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// story is entries that use every kind of change.
func story() []Entry {
	e, p := make([]Entry, 4), Place{7, 1}
	e[0].PutTopic(7, "t", 2, settings.Defaults(driver.Changelog))
	e[0].PutTopic(8, "gone", 3, settings.Defaults(driver.Plain))
	e[1].Extend(p, segment.Info{Next: 2, Size: 5, Records: 2}, []byte("bytes"))
	e[1].Extend(p, segment.Empty(2), nil)
	e[1].PutCursor(p, "kept", Cursor{driver.Position{Offset: 1, Floor: 2}, []byte("data")})
	e[1].PutCursor(p, "dropped", Cursor{})
	e[2].Replace(p, 0, 1, []Segment{{Info: segment.Info{Next: 2, Size: 3, Records: 1}, Generation: 1 << 63}})
	e[2].PutCleaning(p, segment.Cleaning{Clean: 2, Mark: 1})
	e[2].RaiseStart(p, 1)
	e[3].DeleteCursors("dropped")
	e[3].DeleteTopic("gone", 3)
	e[3].PutCursor(Place{8, 0}, "late", Cursor{})
	return e
}

// written returns the bytes of the story's journal, and where its frames end.
func written(t testing.TB) (data []byte, end int) {
	disk, entries := vfs.NewMem(), story()
	w, err := Create(disk, "journal", entries[0])
	ok(t, err)
	for _, e := range entries[1:] {
		ok(t, w.Append(e))
	}
	data, err = vfs.ReadFile(disk, "journal")
	ok(t, err)
	return data[:w.position+2*headerSize], int(w.position)
}

func read(t testing.TB, data []byte) ([]Entry, error) {
	disk := vfs.NewMem()
	ok(t, vfs.WriteAtomic(disk, "journal", data))
	entries, _, err := (&Reader{FS: disk, Path: "journal"}).Read()
	return entries, err
}

func TestASnapshotGivesTheSameState(t *testing.T) {
	state, again := NewState(), NewState()
	ok(t, state.Replay(story()))
	ok(t, again.Replay([]Entry{state.Snapshot()}))
	want := Manifest{
		Start: 1, Swapped: 2, Cleaning: segment.Cleaning{Clean: 2, Mark: 1},
		Segments: []Segment{{Info: segment.Info{Next: 2, Size: 3, Records: 1}, Generation: 1 << 63}, {Info: segment.Empty(2)}},
		Cursors:  map[string]Cursor{"kept": {driver.Position{Offset: 1, Floor: 2}, []byte("data")}},
	}
	if got := state.ByName["t"].Manifests[1]; !reflect.DeepEqual(got, want) || state.Deleted["gone"] != 3 || len(state.ByID) != 1 {
		t.Errorf("the manifest is %+v, in %+v", got, state)
	}
	if !reflect.DeepEqual(state, again) {
		t.Errorf("%+v became %+v", state, again)
	}
}

func TestEveryChangedByteIsDamage(t *testing.T) {
	data, end := written(t)
	for i := range end {
		data[i] ^= 0x10
		if _, err := read(t, data); !errors.Is(err, ErrDamaged) {
			t.Fatalf("a change of byte %d gave %v", i, err)
		}
		data[i] ^= 0x10
	}
}

func TestAnUnfinishedFrameIsNoDamage(t *testing.T) {
	data, end := written(t)
	want := story()[:3]
	for cut := end - len(story()[3]) - headerSize; cut < end; cut++ {
		for _, torn := range [][]byte{data[:cut], slices.Concat(data[:cut], bytes.Repeat([]byte{0xff}, 200))} {
			if got, err := read(t, torn); err != nil || !reflect.DeepEqual(got, want) {
				t.Fatalf("a cut at byte %d gave %d entries and %v", cut, len(got), err)
			}
		}
	}
}

func TestAReaderReturnsOnlyWhatIsDurable(t *testing.T) {
	disk := vfs.NewMem()
	reader := &Reader{FS: disk, Path: "journal"}
	var duringSync func()
	w, err := Create(vfs.WithHook(disk, func(op vfs.Op) error {
		if op.Kind == vfs.OpSync && duringSync != nil {
			duringSync()
		}
		return nil
	}), "journal", nil)
	ok(t, err)
	duringSync = func() {
		seen, _, err := reader.Read()
		ok(t, err)
		durable, _, err := (&Reader{FS: disk.Crash(0), Path: "journal"}).Read()
		if err != nil || !reflect.DeepEqual(seen, durable) {
			t.Errorf("the reader saw %d entries, and %d survive a power loss: %v", len(seen), len(durable), err)
		}
	}
	ok(t, w.Append(story()[0]))
}

func FuzzJournal(f *testing.F) {
	data, end := written(f)
	f.Add(data)
	f.Add(data[:end-1])
	f.Add([]byte(magic))
	f.Fuzz(func(t *testing.T, data []byte) {
		entries, err := read(t, data)
		if err != nil && !errors.Is(err, ErrDamaged) {
			t.Fatal(err)
		}
		for _, e := range entries {
			if !bytes.Contains(data, e) {
				t.Fatalf("the entry %q is not in the file", e)
			}
		}
	})
}

// Whatever is accepted must leave sound manifests, which a snapshot can hold.
func FuzzManifests(f *testing.F) {
	for i := range story() {
		f.Add([]byte(slices.Concat(story()[1 : i+1]...)))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		state, again := NewState(), NewState()
		if err := state.Replay([]Entry{story()[0], data}); err != nil {
			if !errors.Is(err, ErrDamaged) {
				t.Fatal(err)
			}
			return
		}
		for _, topic := range state.Topics() {
			for _, m := range topic.Manifests {
				if !Ordered(m.Segments) || m.Start > m.End() {
					t.Fatalf("accepted %+v", m)
				}
			}
		}
		ok(t, again.Replay([]Entry{state.Snapshot()}))
		if !bytes.Equal(state.Snapshot(), again.Snapshot()) {
			t.Fatal("the snapshot does not hold the state")
		}
	})
}
