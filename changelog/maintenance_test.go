package changelog_test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/changelog/internal/embedded"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/vfs"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/table"
)

// An erasureSite is a folder with a table of people, each with a secret.
type erasureSite struct {
	*testing.T
	dir string
}

func (s erasureSite) check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// secret does not compress, so it shows in any file that holds it.
func (erasureSite) secret(key string, version int) string {
	sum := sha256.Sum256(fmt.Append(nil, key, version))
	return string(sum[:])
}

func (s erasureSite) open(options ...changelog.Option) *changelog.Log {
	s.Helper()
	log, err := changelog.Open(s.dir, append(options, changelog.ManualCompaction(), changelog.Logger(slog.New(slog.DiscardHandler)))...)
	s.check(err)
	s.Cleanup(func() { _ = log.Close() })
	return log
}

// people opens the table, whose keys are not where their whole bytes would place them.
func (s erasureSite) people(log *changelog.Log) *table.Table[string, string] {
	s.Helper()
	people, err := table.Open(s.Context(), log, "people", serde.String(), serde.String(), table.Partitions(3), table.PartitionByPrefix(1))
	s.check(err)
	return people
}

var erasedPeople = [][]byte{[]byte("ann"), []byte("bob"), []byte("cyd")}

func (s erasureSite) write(people *table.Table[string, string], version int) {
	s.Helper()
	for _, key := range []string{"ann", "bob", "cyd", "dee"} {
		s.check(people.Put(s.Context(), key, s.secret(key, version)))
	}
}

// traces lists the files that hold any secret of the erased people.
func (s erasureSite) traces() (paths []string) {
	s.Helper()
	s.check(filepath.WalkDir(s.dir, func(path string, entry fs.DirEntry, err error) error {
		var data []byte
		if err == nil && !entry.IsDir() {
			data, err = os.ReadFile(path)
		}
		for _, key := range erasedPeople {
			for version := range 2 {
				if bytes.Contains(data, []byte(s.secret(string(key), version))) {
					paths = append(paths, path)
				}
			}
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil // an open store has replaced the file
		}
		return err
	}))
	return paths
}

func newErasureSite(t *testing.T) erasureSite {
	s := erasureSite{t, t.TempDir()}
	log := s.open()
	s.write(s.people(log), 0)
	s.check(log.Close())
	if found := strings.Join(s.traces(), " "); !strings.Contains(found, ".sst") || !strings.Contains(found, ".log") {
		t.Fatalf("the secrets are only in %s, so their absence would prove little", found)
	}
	return s
}

func (s erasureSite) wantErased(people *table.Table[string, string]) {
	s.Helper()
	var keys []string
	for row, err := range people.All(s.Context()) {
		s.check(err)
		keys = append(keys, row.Key)
	}
	if traces := s.traces(); len(traces) > 0 || fmt.Sprint(keys) != "[dee]" {
		s.Fatalf("the table has %v, and there are traces in %v", keys, traces)
	}
}

func TestEraseCoversAnOpenTable(t *testing.T) {
	s := newErasureSite(t)
	log := s.open()
	people := s.people(log)
	s.write(people, 1)
	s.check(log.Erase(t.Context(), "people", erasedPeople...))
	s.wantErased(people)
}

func TestAnErasureIsFinishedAtTheNextOpen(t *testing.T) {
	s := newErasureSite(t)
	var broken atomic.Bool
	log := s.open(func(o *core.Options) {
		o.FS = vfs.WithHook(vfs.OS, func(op vfs.Op) error {
			if strings.HasSuffix(op.Path, ".cleaned") || broken.Load() {
				broken.Store(true)
				return errors.New("the disk failed")
			}
			return nil
		})
	})
	if err := log.Erase(t.Context(), "people", erasedPeople...); err == nil {
		t.Fatal("the erasure outlived its disk")
	}
	_ = log.Close()
	log = s.open()
	if traces := s.traces(); len(traces) > 0 {
		t.Fatalf("there are traces in %v", traces)
	}
	s.wantErased(s.people(log))
}

func TestAStoreElsewhereIsErasedWhenItIsOpened(t *testing.T) {
	s := newErasureSite(t)
	log := s.open(changelog.StateDir(t.TempDir()))
	s.check(log.Erase(t.Context(), "people", erasedPeople...))
	s.check(log.Close())
	s.wantErased(s.people(s.open()))
}

func TestMaintenanceIsRefusedWhereItCannotWork(t *testing.T) {
	ctx := t.Context()
	calls := func(ctx context.Context, log *changelog.Log, topic string) (writes, reads []error) {
		_, compact := log.Compact(ctx, topic)
		_, salvage := log.Salvage(ctx, topic)
		_, explain := log.Explain(ctx, topic)
		_, stats := log.Stats(ctx, topic)
		_, verify := log.Verify(ctx, topic)
		return []error{compact, salvage, log.Erase(ctx, topic, []byte("k"))}, []error{explain, stats, verify}
	}
	want := func(ctx context.Context, log *changelog.Log, topic string, onWrite, onRead error) {
		t.Helper()
		writes, reads := calls(ctx, log, topic)
		for i := range writes {
			if !errors.Is(writes[i], onWrite) || !errors.Is(reads[i], onRead) {
				t.Errorf("got %v and %v, want %v and %v", writes[i], reads[i], onWrite, onRead)
			}
		}
	}
	s := newErasureSite(t)
	log := s.open()
	want(ctx, log, "missing", changelog.ErrNoTopic, changelog.ErrNoTopic)
	want(ctx, log, "", changelog.ErrNoTopic, changelog.ErrNoTopic)
	want(ctx, s.open(changelog.ReadOnly()), "people", changelog.ErrReadOnly, nil)
	cancelled, cancel := context.WithCancel(ctx)
	cancel()
	want(cancelled, log, "people", context.Canceled, context.Canceled)
	if log.Erase(ctx, "people", nil) == nil {
		t.Error("a null key was erased")
	}
	s.check(log.Close())
	want(ctx, log, "people", changelog.ErrClosed, changelog.ErrClosed)

	// A driver with no cleaner stands for Kafka's.
	o := (*core.Log)(log).Options()
	d, err := embedded.Open(s.dir, embedded.Options{FS: o.FS, Clock: o.Clock, Logger: o.Logger})
	s.check(err)
	remote := (*changelog.Log)(core.New(d, o))
	defer remote.Close()
	want(ctx, remote, "people", errors.ErrUnsupported, errors.ErrUnsupported)

	for _, option := range []changelog.Option{changelog.CompactionWorkers(65), changelog.CompactionMemory(-1), changelog.CompactionRate(-1), changelog.TombstoneHold(-1)} {
		if _, err := changelog.OpenMemory(option); err == nil {
			t.Error("a wrong option was accepted")
		}
	}
}
