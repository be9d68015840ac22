package goldentest

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/core"
)

// Event times are seconds after the epoch. The wall clock of each opening starts
// at a fixed time too, so that no test depends on today's date.
var (
	epoch   = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	written = epoch.Add(time.Hour)
	soon    = written.Add(time.Hour)
	later   = written.AddDate(10, 0, 0)
)

// lifetime is every TTL: far beyond soon, and far short of later.
const lifetime = 30 * 24 * time.Hour

func second(n int) time.Time { return epoch.Add(time.Duration(n) * time.Second) }

// A shifted clock runs as the machine's does, from another time.
type shifted struct {
	clock.System
	from, began time.Time
}

func (c shifted) Now() time.Time { return c.from.Add(time.Since(c.began)) }

// A site is an open log in a test.
type site struct {
	*testing.T
	ctx context.Context
	log *changelog.Log
}

// strict fails the test at a warning, such as that local state is being dropped.
type strict struct{ t *testing.T }

func (s strict) Write(line []byte) (int, error) {
	s.t.Errorf("logged: %s", line)
	return len(line), nil
}

func options(now time.Time, logger *slog.Logger, more ...changelog.Option) []changelog.Option {
	seam := func(o *core.Options) { o.Clock = shifted{from: now, began: time.Now()} }
	return append(more, seam, changelog.ManualCompaction(), changelog.Logger(logger))
}

func open(t *testing.T, dir string, now time.Time, more ...changelog.Option) site {
	t.Helper()
	logger := slog.New(slog.NewTextHandler(strict{t}, &slog.HandlerOptions{Level: slog.LevelWarn}))
	log, err := changelog.Open(dir, options(now, logger, more...)...)
	ok(t, err)
	t.Cleanup(func() { ok(t, log.Close()) })
	return site{t, t.Context(), log}
}

func (s site) core() *core.Log { return (*core.Log)(s.log) }

func (s site) close() { ok(s.T, s.log.Close()) }

// eachGolden runs a test on a copy of each folder in testdata.
func eachGolden(t *testing.T, test func(t *testing.T, dir string)) {
	t.Parallel()
	folders, err := os.ReadDir("testdata")
	if err != nil || len(folders) == 0 {
		t.Fatalf("found %d folders: %v", len(folders), err)
	}
	for _, f := range folders {
		t.Run(f.Name(), func(t *testing.T) { test(t, copyOf(t, filepath.Join("testdata", f.Name()))) })
	}
}

func copyOf(t *testing.T, dir string) string {
	to := t.TempDir()
	ok(t, os.CopyFS(to, os.DirFS(dir)))
	return to
}

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// lines shows each item of a sequence.
func lines[T any](s site, items iter.Seq2[T, error], show func(T) string) (shown []string) {
	s.Helper()
	for item, err := range items {
		ok(s.T, err)
		shown = append(shown, show(item))
	}
	return shown
}

func (s site) want(what string, got []string, want ...string) {
	s.Helper()
	if !slices.Equal(got, want) {
		s.Errorf("%s:\n got %s\nwant %s", what, strings.Join(got, " | "), strings.Join(want, " | "))
	}
}

// wantSet is want, in any order.
func (s site) wantSet(what string, got []string, want ...string) {
	s.Helper()
	s.want(what, slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))...)
}

func (s site) equal(what string, got any, want string) {
	s.Helper()
	s.want(what, []string{fmt.Sprint(got)}, want)
}

func (s site) is(err, want error) {
	s.Helper()
	if !errors.Is(err, want) {
		s.Errorf("got %v, want %v", err, want)
	}
}
