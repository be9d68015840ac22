package eventsource_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/eventsource"
	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/vfs"
	"github.com/weir/weir/serde"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A list is the aggregate of most tests. Its events are its words, but for "end".
type (
	list  = []string
	lists = eventsource.Store[list, string]
)

func collect(l list, word string) (list, bool) { return append(l, word), word != "end" }

// mail makes the last word with an @ in it unique.
var mail = eventsource.Unique("mail", func(l list) (address string) {
	for _, word := range l {
		if strings.Contains(word, "@") {
			address = word
		}
	}
	return address
})

// A rig is a log on a disk and a clock that the test controls.
type rig struct {
	*testing.T
	ctx   context.Context
	disk  *vfs.Mem
	hook  func(vfs.Op) error // if not nil, the next log's operations pass through it
	clock *clock.Manual
	log   *changelog.Log
}

func newRig(t *testing.T) *rig {
	r := bareRig(t)
	r.restartOn(vfs.NewMem())
	return r
}

func bareRig(t *testing.T) *rig {
	t.Parallel()
	ctx, cancel := context.WithCancel(context.Background())
	timeout := time.AfterFunc(2*time.Minute, cancel)
	t.Cleanup(func() {
		timeout.Stop()
		cancel()
	})
	return &rig{T: t, ctx: ctx, clock: clock.NewManual(time.UnixMilli(1e12))}
}

var quiet = changelog.Logger(slog.New(slog.DiscardHandler))

// restartOn closes the log, and opens the one on a disk.
func (r *rig) restartOn(disk *vfs.Mem) {
	r.Helper()
	if r.log != nil {
		_ = r.log.Close() // it repeats the errors that a test has provoked
	}
	var fs vfs.FS = disk
	if r.disk = disk; r.hook != nil {
		fs = vfs.WithHook(disk, r.hook)
	}
	log, err := changelog.Open("data", quiet, changelog.ManualCompaction(), func(o *core.Options) { o.FS, o.Clock = fs, r.clock })
	r.must(err)
	r.log = log
	r.Cleanup(func() { _ = log.Close() })
}

// crash cuts the power.
func (r *rig) crash(seed uint64) { r.restartOn(r.disk.Crash(seed)) }

func (r *rig) open(options ...eventsource.Option) *lists {
	r.Helper()
	s, err := r.openWith(collect, options...)
	r.must(err)
	return s
}

func (r *rig) openWith(evolve func(list, string) (list, bool), options ...eventsource.Option) (*lists, error) {
	return eventsource.Open(r.ctx, r.log, "lists", serde.String(), evolve, options...)
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) is(err, want error) {
	r.Helper()
	if !errors.Is(err, want) {
		r.Fatalf("got error %v, want %v", err, want)
	}
}

func (r *rig) says(err error, part string) {
	r.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		r.Fatalf("got error %v, want one that says %q", err, part)
	}
}

func (r *rig) equal(got any, want string) {
	r.Helper()
	if text := fmt.Sprint(got); text != want {
		r.Fatalf("got %s, want %s", text, want)
	}
}

func (r *rig) try(s *lists, id, words string, options ...eventsource.CommandOption) (eventsource.Result, error) {
	return s.Append(r.ctx, id, eventsource.AnyVersion, strings.Fields(words), options...)
}

func (r *rig) add(s *lists, id, words string, options ...eventsource.CommandOption) eventsource.Result {
	r.Helper()
	result, err := r.try(s, id, words, options...)
	r.must(err)
	return result
}

// state returns an aggregate as "[a b]@2", or "none".
func (r *rig) state(s *lists, id string) string {
	r.Helper()
	return r.shown(s.Load(r.ctx, id))
}

func (r *rig) shown(state list, version int64, err error) string {
	r.Helper()
	if errors.Is(err, eventsource.ErrNotFound) {
		return "none"
	}
	r.must(err)
	return fmt.Sprintf("%v@%d", state, version)
}

// history returns an aggregate's events as "1:a 2:b".
func (r *rig) history(s *lists, id string) string {
	r.Helper()
	var events []string
	for e, err := range s.History(r.ctx, id) {
		r.must(err)
		events = append(events, fmt.Sprintf("%d:%s", e.Version, e.Event))
	}
	return strings.Join(events, " ")
}

// await moves the clock on until something holds.
func (r *rig) await(what string, holds func() bool) {
	r.Helper()
	for !holds() {
		if r.clock.Advance(time.Second); r.ctx.Err() != nil {
			r.Fatalf("still waiting until %s", what)
		}
		time.Sleep(time.Millisecond)
	}
}

// rows counts the live keys of a topic.
func (r *rig) rows(topic string) int {
	r.Helper()
	live := map[string]bool{}
	for record, err := range r.log.Read(r.ctx, topic) {
		r.must(err)
		if live[string(record.Key)] = true; record.Tombstone {
			delete(live, string(record.Key))
		}
	}
	return len(live)
}
