package eventsource_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/eventsource"
	"github.com/weir/weir/internal/vfs"
	"github.com/weir/weir/serde"
)

func TestAFailedCommandChangesNothing(t *testing.T) {
	r := newRig(t)
	s, err := r.openWith(func(l list, word string) (list, bool) {
		if word == "boom" {
			l[0] = "spoiled"
			panic("in evolve")
		}
		return collect(l, word)
	})
	r.must(err)
	r.add(s, "a", "one")
	refusal := errors.New("no")
	for want, then := range map[string]func() ([]string, error){
		"no":                   func() ([]string, error) { return []string{"two"}, refusal },
		"panic: in decide":     func() ([]string, error) { panic("in decide") },
		"panic: in evolve":     func() ([]string, error) { return []string{"two", "boom"}, nil },
		"a command of their":   func() ([]string, error) { return []string{"end", "two"}, nil },
		"the record is too la": func() ([]string, error) { return []string{strings.Repeat("x", 2<<20)}, nil },
		"at most 4 MiB":        func() ([]string, error) { return make([]string, 20000), nil },
	} {
		_, err := s.Execute(r.ctx, "a", func(l list) ([]string, error) {
			l[0] = "spoiled"
			return then()
		}, eventsource.CommandID("same"))
		r.says(err, want)
		r.equal(r.state(s, "a")+" "+r.history(s, "a"), "[one]@1 1:one")
	}
	_, err = s.Execute(r.ctx, "a", func(l list) ([]string, error) {
		l[0] = "spoiled"
		return []string{"two"}, nil
	}, eventsource.CommandID("same"))
	r.must(err)
	r.equal(r.state(s, "a"), "[one two]@2")
}

func TestAppendExpectsAVersion(t *testing.T) {
	r := newRig(t)
	s := r.open()
	appendAt := func(expected int64, word string) string {
		result, err := s.Append(r.ctx, "a", expected, []string{word})
		if conflict, ok := errors.AsType[*eventsource.ConflictError](err); ok {
			return fmt.Sprint("conflict ", *conflict)
		}
		r.must(err)
		return fmt.Sprint(result.Version)
	}
	r.equal(appendAt(1, "x"), "conflict {1 0}")
	r.equal(appendAt(eventsource.NoVersion, "x"), "1")
	r.equal(appendAt(eventsource.NoVersion, "x"), "conflict {0 1}")
	r.equal(appendAt(1, "end"), "2")
	r.equal(appendAt(2, "x"), "conflict {2 0}")

	// The next life shares no version with the first, after a crash too.
	r.crash(0)
	s = r.open()
	r.equal(appendAt(eventsource.NoVersion, "y"), "3")
	r.equal(appendAt(1, "x"), "conflict {1 3}")
	r.equal(r.state(s, "a")+" "+r.history(s, "a"), "[y]@3 1:x 2:end 3:y")
}

func TestUniqueValuesAreClaimedAndReleased(t *testing.T) {
	r := newRig(t)
	s := r.open(mail)
	r.add(s, "a", "x@y")
	_, err := r.try(s, "b", "one x@y")
	taken, _ := errors.AsType[*eventsource.UniqueError](err)
	r.equal(taken, `mail "x@y" belongs to aggregate "a"`)
	r.equal(r.state(s, "b")+r.history(s, "b"), "none")

	r.add(s, "a", "new@y")
	r.add(s, "b", "x@y")
	r.add(s, "a", "end")
	_, err = s.Holder(r.ctx, "mail", "new@y")
	r.is(err, eventsource.ErrNotFound)

	var racers sync.WaitGroup
	var winners atomic.Int64
	for i := range 16 {
		racers.Go(func() {
			if _, err := r.try(s, fmt.Sprint(i), "new@y"); err == nil {
				winners.Add(1)
			}
		})
	}
	racers.Wait()
	holder, err := s.Holder(r.ctx, "mail", "new@y")
	r.must(err)
	r.equal(fmt.Sprint(winners.Load(), " ", r.state(s, holder)), "1 [new@y]@4")
}

func TestARepeatedCommandGivesItsFirstResult(t *testing.T) {
	r := newRig(t)
	keep, id := eventsource.KeepCommandIDs(time.Hour), eventsource.CommandID
	s := r.open(keep)
	r.equal(r.add(s, "a", "x y", id("1")), "{2 2 false false}")
	r.equal(r.add(s, "a", "", id("2")), "{2 0 false false}")
	r.equal(r.add(s, "a", "end", id("3")), "{3 1 true false}")
	r.crash(0)
	s = r.open(keep)
	r.equal(r.add(s, "a", "other", id("1")), "{2 2 false true}")
	r.equal(r.add(s, "a", "other", id("2")), "{2 0 false true}")
	result, err := s.Append(r.ctx, "a", 2, []string{"end"}, id("3"))
	r.must(err)
	r.equal(result, "{3 1 true true}")
	r.equal(r.state(s, "a")+" "+r.history(s, "a"), "none 1:x 2:y 3:end")

	r.clock.Advance(time.Hour)
	r.await("the IDs are deleted", func() bool { return r.rows("lists-commands") == 0 })
	r.equal(r.add(s, "a", "z", id("1")), "{4 1 false false}")
}

// A syncs counts the syncs of the log's own files, and can hold them up.
type syncs struct {
	count   atomic.Int64
	gate    sync.RWMutex
	arrived chan struct{}
}

func watchSyncs(r *rig) *syncs {
	s := &syncs{arrived: make(chan struct{}, 1)}
	r.hook = func(op vfs.Op) error {
		if op.Kind == vfs.OpSync && !strings.Contains(op.Path, "state/") {
			s.count.Add(1)
			select {
			case s.arrived <- struct{}{}:
			default:
			}
			s.gate.RLock()
			defer s.gate.RUnlock()
		}
		return nil
	}
	r.restartOn(vfs.NewMem())
	return s
}

func TestACommandCostsOneSync(t *testing.T) {
	r := bareRig(t)
	syncs := watchSyncs(r)
	s := r.open(mail)
	r.add(s, "first", "x")
	before := syncs.count.Load()
	for i := range 20 {
		r.add(s, fmt.Sprint(i), fmt.Sprint("x ", i, "@y"), eventsource.CommandID("c"))
	}
	if n := syncs.count.Load() - before; n < 20 || n > 25 { // the store's cursor may move meanwhile
		t.Errorf("20 commands took %d syncs", n)
	}
}

func TestCommandsOnDifferentAggregatesDecideSideBySide(t *testing.T) {
	r := newRig(t)
	s := r.open()
	var callers, deciding sync.WaitGroup
	deciding.Add(8)
	for i := range 8 {
		callers.Go(func() {
			_, err := s.Execute(r.ctx, fmt.Sprint(i), func(list) ([]string, error) {
				deciding.Done()
				deciding.Wait()
				return []string{"x"}, nil
			})
			if err != nil {
				t.Error(err)
			}
		})
	}
	callers.Wait()
	r.equal(r.rows("lists-states"), "8")
}

func TestACommandThatGaveUpIsNotOverwritten(t *testing.T) {
	r := bareRig(t)
	syncs := watchSyncs(r)
	s := r.open()
	syncs.gate.Lock()
	open := sync.OnceFunc(syncs.gate.Unlock)
	defer open()
	<-syncs.arrived
	ctx, cancel := context.WithCancel(r.ctx)
	decided := make(chan struct{})
	go func() {
		<-decided
		<-syncs.arrived
		cancel()
	}()
	_, err := s.Execute(ctx, "a", func(list) ([]string, error) {
		close(decided)
		return []string{"first"}, nil
	})
	r.is(err, changelog.ErrUnknown)
	_, err = s.Execute(r.ctx, "a", func(l list) ([]string, error) {
		open()
		return []string{fmt.Sprint("after-", len(l))}, nil
	})
	r.must(err)
	r.equal(r.state(s, "a"), "[first after-1]@2")
}

func TestStateAsOfAVersionOrATime(t *testing.T) {
	r := newRig(t)
	s, start := r.open(eventsource.Partitions(3)), r.clock.Now()
	for _, words := range []string{"x y", "end", "z"} {
		r.clock.Advance(time.Minute)
		r.add(s, "a", words, eventsource.CommandID(words), eventsource.CorrelationID("work"), eventsource.CausationID("cause"))
		r.add(s, "ab", "other")
	}
	for version, want := range []string{"none", "[x]@1", "[x y]@2", "none", "[z]@4", "none"} {
		state, err := s.LoadVersion(r.ctx, "a", int64(version))
		r.equal(r.shown(state, int64(version), err), want)
	}
	for minutes, want := range []string{"none", "[x y]@2", "none", "[z]@4", "[z]@4"} {
		r.equal(r.shown(s.LoadAsOf(r.ctx, "a", start.Add(time.Duration(minutes)*time.Minute))), want)
	}
	for e, err := range s.History(r.ctx, "a") {
		r.must(err)
		if e.Version == 3 {
			r.equal(e, "{a 3 end true 2001-09-09 01:48:40 +0000 UTC end work cause}")
			break
		}
	}
}

func TestLoadRunsNoFold(t *testing.T) {
	r := newRig(t)
	r.add(r.open(), "a", "x y")
	r.must(r.log.Close())
	r.must(r.disk.RemoveAll("data/state"))
	r.restartOn(r.disk)
	s, err := r.openWith(func(list, string) (list, bool) { panic("a replay") })
	r.must(err)
	r.equal(r.state(s, "a"), "[x y]@2")
}

func TestMistakesAreRefused(t *testing.T) {
	r := newRig(t)
	for want, option := range map[string]eventsource.Option{
		"at least 1, not 0":       eventsource.FoldVersion(0),
		"at least 1ms":            eventsource.DropHistory(0),
		"is not for the state":    eventsource.StateSerde(serde.Int64()),
		"does not take the state": eventsource.Unique("n", func(int) string { return "" }),
		"is given twice":          mail,
	} {
		_, err := r.openWith(collect, mail, option)
		r.says(err, want)
	}
	s := r.open()
	_, err := r.openWith(collect)
	r.says(err, "already open")
	for _, id := range []string{"", "a\x00b", "\xff", strings.Repeat("x", 1025)} {
		_, err := r.try(s, id, "x")
		r.is(err, eventsource.ErrInvalid)
		_, _, err = s.Load(r.ctx, id)
		r.is(err, eventsource.ErrInvalid)
	}
	r.must(errors.Join(s.Close(), s.Close(), s.Wait(r.ctx)))
	_, err = r.try(s, "a", "x")
	r.is(err, changelog.ErrClosed)
	_, _, err = s.Load(r.ctx, "a")
	r.is(err, changelog.ErrClosed)

	_, err = eventsource.Open(r.ctx, r.log, "lists", serde.Int64(), func(l list, _ int64) (list, bool) { return l, true })
	r.says(err, "stored events would be misread")
	_, err = eventsource.Open(r.ctx, r.log, "lists", serde.String(), func(n int, _ string) (int, bool) { return n, true })
	r.says(err, "unless FoldVersion is raised")
}
