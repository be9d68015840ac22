package goldentest

import (
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/internal/formats"
	"github.com/weir/weir/internal/vfs"
	"github.com/weir/weir/stream"
	"github.com/weir/weir/table"
)

// newer is what a later weir might write: a higher format, with known members of other types.
const newer = `{"format":99,"identity":[],"inputs":7,"key":"new"}`

// contents returns the bytes of each file in a folder, and the names of its folders.
func contents(t *testing.T, dir string) map[string]string {
	found := map[string]string{}
	ok(t, filepath.WalkDir(dir, func(path string, d fs.DirEntry, err error) error {
		var data []byte
		if err == nil && !d.IsDir() {
			data, err = os.ReadFile(path)
		}
		found[path] = string(data)
		return err
	}))
	return found
}

// refused checks that try fails for the format of a thing, and changes nothing in dir.
func refused(t *testing.T, dir, thing string, try func() error) {
	t.Helper()
	before := contents(t, dir)
	err := try()
	site{T: t}.is(err, formats.ErrNewer)
	if want := thing + " has format 99, and this version of weir reads up to "; err != nil && !strings.Contains(err.Error(), want) {
		t.Errorf("got %q, want it to say %q", err, want)
	}
	after := contents(t, dir)
	for path, data := range before {
		if now, kept := after[path]; !kept || now != data {
			t.Errorf("%s was changed or removed", path)
		}
		delete(after, path)
	}
	for path := range after {
		t.Errorf("%s was made", path)
	}
}

// openNoisy opens a log that may log errors.
func openNoisy(t *testing.T, dir string, more ...changelog.Option) (site, error) {
	log, err := changelog.Open(dir, options(soon, slog.New(slog.DiscardHandler), more...)...)
	if err == nil {
		t.Cleanup(func() { _ = log.Close() }) // with the error of an app that was refused
	}
	return site{t, t.Context(), log}, err
}

func TestANewerLogOrBackupIsRefused(t *testing.T) {
	eachGolden(t, func(t *testing.T, dir string) {
		s, backup := open(t, dir, soon, changelog.ReadOnly()), t.TempDir()
		_, err := s.log.Backup(s.ctx, backup)
		ok(t, err)
		s.close()
		for _, dir := range []string{dir, backup} {
			ok(t, os.WriteFile(filepath.Join(dir, "weir.json"), []byte(newer), 0o666))
			ok(t, os.Remove(filepath.Join(dir, "lock")))
			for _, more := range [][]changelog.Option{nil, {changelog.ReadOnly()}} {
				refused(t, dir, "the log", func() error {
					_, err := openNoisy(t, dir, more...)
					return err
				})
			}
		}
	})
}

func TestAReaderRefusesTheJournalOfANewerWriter(t *testing.T) {
	eachGolden(t, func(t *testing.T, dir string) {
		sound := copyOf(t, dir)
		open(t, sound, soon).close()
		checkpoint, err := os.ReadFile(filepath.Join(sound, "journal"))
		ok(t, err)
		for _, journal := range [][]byte{checkpoint, []byte("a journal in another form")} {
			dir := copyOf(t, dir)
			s, err := openNoisy(t, dir, changelog.ReadOnly())
			ok(t, err)
			ok(t, vfs.WriteAtomic(vfs.OS, filepath.Join(dir, "weir.json"), []byte(newer)))
			ok(t, vfs.WriteAtomic(vfs.OS, filepath.Join(dir, "journal"), journal))
			for range 2 {
				refused(t, dir, "the log", func() error {
					_, err := s.log.Topics(s.ctx)
					return err
				})
			}
		}
	})
}

func TestNewerLocalStateIsRefused(t *testing.T) {
	eachGolden(t, func(t *testing.T, dir string) {
		state := filepath.Join(dir, "state")
		ok(t, os.WriteFile(filepath.Join(state, "format-99"), nil, 0o666))
		ok(t, os.Remove(filepath.Join(state, "LOCK")))
		s := open(t, dir, soon)
		for _, try := range []func() error{s.tryReadings, s.tryAccounts, s.tryShop} {
			refused(t, dir, "the local state in "+state, try)
		}
		s.close()
		ok(t, os.RemoveAll(state)) // as the error advises
		checkCold(t, dir)
	})
}

func TestANewerDescriptionIsRefused(t *testing.T) {
	for _, c := range []struct {
		name, key, thing string
		try              func(site) error
	}{
		{"table", "topic/readings", `topic "readings"`, site.tryReadings},
		{"follower", "topic/visits", `topic "visits"`, site.tryFollowing},
		{"aggregates", "topic/accounts-states", `topic "accounts-states"`, site.tryAccounts},
		{"events", "topic/accounts-events", `topic "accounts-events"`, site.tryAccounts},
		{"app", "app/shop", "the topology's description", site.tryShop},
		{"app's table", "topic/shop-tumbling-changelog", `topic "shop-tumbling-changelog"`, site.tryShop},
		{"Debezium copy", "topic/people", `topic "people"`, site.tryCopy},
		{"its positions", "topic/people-debezium-positions", `topic "people-debezium-positions"`, site.tryCopy},
		{"reset", "app/shop", "the topology's description", site.tryReset},
	} {
		t.Run(c.name, func(t *testing.T) {
			eachGolden(t, func(t *testing.T, dir string) {
				// The local state is apart, since Pebble rewrites files of its own accord.
				s := open(t, dir, soon, changelog.StateDir(t.TempDir()))
				ok(t, s.core().PutMeta(s.ctx, c.key, []byte(newer)))
				refused(t, dir, c.thing, func() error { return c.try(s) })
			})
		})
	}
}

func TestANewerCursorOfAnAppIsRefused(t *testing.T) {
	eachGolden(t, func(t *testing.T, dir string) {
		s, err := openNoisy(t, dir)
		ok(t, err)
		ok(t, s.log.Commit(s.ctx, []changelog.Record{record("clicks", "a", "-", 80)},
			changelog.Cursor{Name: "shop", Topic: "clicks", Offset: 4, Data: []byte{99}}))
		s.is(s.tryShop(), formats.ErrNewer)
		if cursors := s.cursors("shop"); !slices.Contains(cursors, "clicks/0 at 4 \x63") {
			t.Errorf("the cursor was moved: %q", cursors)
		}
	})
}

func (s site) tryReadings() error {
	_, err := s.openReadings()
	return err
}

func (s site) tryFollowing() error {
	_, err := table.Follow(s.ctx, s.log, "visits", text, text)
	return err
}

func (s site) tryAccounts() error {
	_, err := s.openAccounts()
	return err
}

func (s site) tryShop() error {
	app, err := newTopology().Start(s.ctx, s.log)
	if err != nil {
		return err
	}
	return app.CatchUp(s.ctx)
}

func (s site) tryReset() error { return stream.Reset(s.ctx, s.log, "shop", epoch) }
