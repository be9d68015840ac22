package core_test

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/schema"
)

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, dir string, options ...changelog.Option) *core.Log {
	t.Helper()
	log, err := changelog.Open(dir, options...)
	ok(t, err)
	t.Cleanup(func() { ok(t, log.Close()) })
	return (*core.Log)(log)
}

func TestAttachmentsCloseNewestFirst(t *testing.T) {
	l := open(t, t.TempDir())
	var closed []string
	attach := func(name string) (func(), error) {
		return l.Attach(name, func() error {
			closed = append(closed, name)
			_, err := l.Driver().Topics(t.Context()) // the driver is still open
			return err
		})
	}
	detach, err := attach("a")
	ok(t, err)
	if _, err := attach("a"); err == nil {
		t.Error("one name was attached twice")
	}
	detach()
	for _, name := range []string{"b", "a"} {
		_, err := attach(name)
		ok(t, err)
	}
	detach() // no longer its name
	ok(t, errors.Join(l.Close(), l.Close()))
	_, attachErr := attach("c")
	_, storeErr := l.Store()
	if fmt.Sprint(closed) != "[a b]" || !errors.Is(attachErr, driver.ErrClosed) || !errors.Is(storeErr, driver.ErrClosed) {
		t.Errorf("closed %v, and then got %v and %v", closed, attachErr, storeErr)
	}
}

func TestEnsureRefusesATopicThatDoesNotSuit(t *testing.T) {
	l := open(t, t.TempDir())
	for i, c := range []struct {
		policy, retention string
		partitions        int
		role              driver.Role
		remedy            string
	}{
		{"delete", "1h", 0, driver.Plain, ""},
		{"delete", "-1", 3, driver.Plain, "ask for 2"},
		{"compact", "1h", 2, driver.Changelog, ""},
		{"delete", "-1", 2, driver.Changelog, "set cleanup.policy=compact"},
		{"compact,delete", "1h", 2, driver.Changelog, "set cleanup.policy=compact"},
		{"delete", "-1", 2, driver.Repartition, ""},
		{"compact", "-1", 2, driver.Repartition, "set cleanup.policy=delete"},
		{"delete", "1h", 2, driver.Repartition, "set retention.ms=-1"},
	} {
		name := fmt.Sprint("t", i)
		_, err := l.Ensure(t.Context(), name, 2, driver.Plain, map[string]string{"cleanup.policy": c.policy, "retention.ms": c.retention})
		ok(t, err)
		_, err = l.Ensure(t.Context(), name, c.partitions, c.role, nil)
		if (err == nil) != (c.remedy == "") || err != nil && !strings.Contains(err.Error(), c.remedy) {
			t.Errorf("%+v gave %v", c, err)
		}
	}
}

func TestTheCatalogIsSharedThroughTheLog(t *testing.T) {
	ctx, dir := t.Context(), t.TempDir()
	l := open(t, dir)
	beside := open(t, dir, changelog.ReadOnly())
	for _, value := range [][]byte{nil, []byte("one"), {}, nil} {
		ok(t, l.PutMeta(ctx, "key", value))
		if got, err := beside.Meta(ctx, "key"); err != nil || string(got) != string(value) || (got == nil) != (value == nil) {
			t.Fatalf("put %q, got %q, %v", value, got, err)
		}
	}
	_, err := l.Ensure(ctx, "t", 0, driver.Changelog, nil)
	ok(t, errors.Join(err, l.Describe(ctx, "t", schema.Topic{Note: "rows"})))
	if d, found, err := beside.Description(ctx, "t"); !found || d.Note != "rows" {
		t.Fatalf("got %+v, %v", d, err)
	}
	ok(t, l.DeleteTopic(ctx, "t"))
	if _, found, err := beside.Description(ctx, "t"); found || err != nil {
		t.Fatalf("the description outlived its topic: %v", err)
	}
}

func TestAReadOnlyLogLeavesNoState(t *testing.T) {
	dir, temporary := t.TempDir(), t.TempDir()
	ok(t, open(t, dir).Close())
	t.Setenv("TMPDIR", temporary)
	before, _ := os.ReadDir(dir)
	l := open(t, dir, changelog.ReadOnly())
	_, err := l.Store()
	ok(t, errors.Join(err, l.Close()))
	after, _ := os.ReadDir(dir)
	if left, _ := os.ReadDir(temporary); len(left) > 0 || len(after) != len(before) {
		t.Errorf("it left %v and %v", left, after)
	}
}
