package embedded_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weir/weir/changelog/internal/embedded"
	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/segment"
	"github.com/weir/weir/internal/vfs"
)

var (
	ctx    = context.Background()
	oldest = driver.Position{Offset: driver.Oldest}
	// large is a value that the journal does not carry.
	large = strings.Repeat("x", 70<<10)
)

func ok(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func is(t testing.TB, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got the error %v, want %v", err, want)
	}
}

func open(t testing.TB, fsys vfs.FS) *embedded.Log {
	t.Helper()
	return openAt(t, "log", options(fsys))
}

func openReadOnly(t testing.TB, fsys vfs.FS) *embedded.Log {
	t.Helper()
	o := options(fsys)
	o.ReadOnly = true
	return openAt(t, "log", o)
}

// topic creates a topic, and returns its first partition. config is names and values in turn.
func topic(t testing.TB, l *embedded.Log, name string, partitions int, config ...string) driver.Partition {
	t.Helper()
	named := map[string]string{}
	for i := 0; i < len(config); i += 2 {
		named[config[i]] = config[i+1]
	}
	_, err := l.CreateTopic(ctx, name, partitions, driver.Plain, named)
	ok(t, err)
	return driver.Partition{Topic: name}
}

// rows makes an append of records written as key=value, or as a key alone for a tombstone.
func rows(p driver.Partition, records ...string) driver.Append {
	var b batch.Builder
	for _, r := range records {
		if key, value, found := strings.Cut(r, "="); found {
			b.Add(1, []byte(key), []byte(value), nil)
		} else {
			b.Add(1, []byte(key), nil, nil)
		}
	}
	return driver.Append{Partition: p, Run: b.Take(nil)}
}

func commit(l *embedded.Log, c driver.Commit) error {
	w, err := l.Writer(ctx, "")
	if err != nil {
		return err
	}
	defer w.Close()
	_, err = w.Commit(ctx, c)
	return err
}

func put(l *embedded.Log, p driver.Partition, records ...string) error {
	return commit(l, driver.Commit{Appends: []driver.Append{rows(p, records...)}})
}

type row struct {
	offset int64
	text   string
}

func rowOf(r batch.Record) row {
	if r.Value == nil {
		return row{r.Offset, string(r.Key)}
	}
	return row{r.Offset, string(r.Key) + "=" + string(r.Value)}
}

func read(l *embedded.Log, p driver.Partition, from driver.Position) (got []row, err error) {
	_, err = driver.ReadToEnd(ctx, l, p, from, true, func(records []batch.Record) error {
		for _, r := range records {
			got = append(got, rowOf(r))
		}
		return nil
	})
	return got, err
}

// want compares a partition with records written as offset:key=value.
func want(t testing.TB, l *embedded.Log, p driver.Partition, records ...string) {
	t.Helper()
	got, err := read(l, p, oldest)
	ok(t, err)
	var texts []string
	for _, r := range got {
		texts = append(texts, fmt.Sprint(r.offset, ":", r.text))
	}
	if got, want := strings.Join(texts, " "), strings.Join(records, " "); got != want {
		t.Fatalf("%s holds %.300s, want %.300s", p, got, want)
	}
}

func partition(t testing.TB, l *embedded.Log, p driver.Partition) *embedded.Partition {
	t.Helper()
	partitions, err := l.Partitions(p.Topic)
	ok(t, err)
	return partitions[p.Index]
}

// plan rolls a partition, and merges its closed segments into one without the
// records that drop picks. It returns the swap that would put that in place.
func plan(t testing.TB, l *embedded.Log, name driver.Partition, drop func(row) bool) embedded.Swap {
	t.Helper()
	p := partition(t, l, name)
	ok(t, p.Roll(ctx))
	from, err := p.Snapshot()
	ok(t, err)
	s := embedded.Swap{From: from, Old: from.Segments[:len(from.Segments)-1], Cleaning: from.Cleaning}
	var data []byte
	for _, info := range s.Old {
		f, err := p.Open(info)
		ok(t, err)
		var scanner segment.Scanner
		scanner.Reset(f, p.Path(info), info, 0)
		for b, err := scanner.Next(); !errors.Is(err, io.EOF); b, err = scanner.Next() {
			ok(t, err)
			records, err := b.AppendRecords(nil)
			ok(t, err)
			data, err = batch.Filter(data, b, func(i int) bool {
				dropped := drop(rowOf(records[i]))
				if dropped && records[i].Value == nil {
					s.Cleaning.Mark = max(s.Cleaning.Mark, records[i].Offset+1)
				}
				return !dropped
			})
			ok(t, err)
		}
		ok(t, f.Close())
	}
	if len(data) == 0 {
		return s
	}
	info := segment.Empty(s.Old[0].Base)
	for b := range (batch.Run{Data: data}).Batches() {
		info.Add(b, 1)
	}
	s.New = []segment.Info{info}
	f, err := l.FS().Create(filepath.Join(p.Dir(), segment.Name(info.Base, segment.Cleaned)))
	ok(t, err)
	_, err = f.WriteAt(data, 0)
	ok(t, errors.Join(err, f.Sync(), f.Close()))
	return s
}

// edit changes a file's bytes.
func edit(t testing.TB, fsys vfs.FS, path string, change func([]byte) []byte) {
	t.Helper()
	data, err := vfs.ReadFile(fsys, path)
	ok(t, err)
	ok(t, vfs.WriteAtomic(fsys, path, change(data)))
}
