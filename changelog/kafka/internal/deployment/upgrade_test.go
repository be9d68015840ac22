package deployment

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/kafkatest"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/stream"
)

// The two forms of a row. Every field is renamed or retyped, and holds what only
// the whole history of its word gives.
type (
	seenV1 struct {
		Count int64
		Keys  string // the first and the sum of all, as "FIRST+SUM"
	}
	seenV2 struct{ Times, First, Sum int64 }
)

func up(old seenV1) (s seenV2, err error) {
	if s.Times = old.Count; s.Times > 0 {
		_, err = fmt.Sscanf(old.Keys, "%d+%d", &s.First, &s.Sum)
	}
	return s, err
}

func down(s seenV2) (seenV1, error) { return seenV1{s.Times, fmt.Sprint(s.First, "+", s.Sum)}, nil }

func (s seenV2) add(key int64) seenV2 {
	if s.Times == 0 {
		s.First = key
	}
	return seenV2{s.Times + 1, s.First, s.Sum + key}
}

// release builds one version of an app, whose output is each row in the new form.
func release[T any](s *site, rows serde.Serde[T], from func(T) (seenV2, error), to func(seenV2) (T, error)) *stream.Builder {
	b := stream.NewBuilder(s.name("app"))
	b.Stream(s.name("words"), serde.String(), serde.String()).
		Map(func(key, word string) (string, string) { return word, key }).
		GroupByKey().
		Aggregate("seen", func(row T, key string) (T, bool) {
			return must(to(must(from(row)).add(must(strconv.ParseInt(key, 10, 64))))), true
		}, stream.ValueSerde(rows)).
		ToStream().
		MapValues(func(_ string, row T) string { return string(must(serde.JSON[seenV2]().Append(nil, must(from(row))))) }).
		To(s.name("counts"), serde.String(), serde.String())
	return b
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func TestARollingUpgradeThereAndBackLosesNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t, kafkatest.New(t))
	s.createTopics(s.log)
	same := func(row seenV2) (seenV2, error) { return row, nil }
	history := serde.Versioned(serde.MsgPack[seenV1]())
	old := release(s, serde.MsgPack[seenV1](), up, down)
	staged := release(s, history.Stage(serde.MsgPack[seenV2](), up, down), same, same)
	upgraded := release(s, history.Upgrade(serde.MsgPack[seenV2](), up), same, same)

	load, rest := context.WithCancel(s.ctx)
	defer rest()
	var batches atomic.Int64
	fed := make(chan error, 1)
	go func() {
		var err error
		for err == nil && clock.Sleep(load, clock.System{}, 50*time.Millisecond) == nil {
			err = s.log.Append(s.ctx, s.words(101)...) // which has every word
			batches.Add(1)
		}
		fed <- err
	}()

	logs, apps := [2]*changelog.Log{s.open(), s.open()}, [2]*stream.App{}
	for _, version := range []*stream.Builder{old, staged, upgraded, staged, old} {
		for i, log := range logs {
			var err error
			if apps[i] != nil {
				s.ok(apps[i].Close())
			}
			apps[i], err = version.Start(s.ctx, log)
			s.ok(err)
			s.until("the new instance has written rows", func() bool {
				s.ok(apps[i].CatchUp(s.ctx))
				return apps[i].Stats().Written > 0
			})
		}
		// Every row is written again, in this version's form.
		goal := batches.Load() + 3
		s.until("a whole batch of input is newer than both instances", func() bool { return batches.Load() >= goal })
		s.ok(apps[0].CatchUp(s.ctx))
		if version == upgraded {
			_, err := old.Start(s.ctx, s.open())
			s.says(err, "stored in version 2", "Stage")
		}
	}
	rest()
	s.ok(errors.Join(<-fed, apps[0].CatchUp(s.ctx), apps[0].Close(), apps[1].Close()))

	want, got := map[string]seenV2{}, map[string]seenV2{}
	for r, err := range s.log.Read(s.ctx, s.name("words")) {
		s.ok(err)
		want[string(r.Value)] = want[string(r.Value)].add(must(strconv.ParseInt(string(r.Key), 10, 64)))
	}
	for r, err := range s.log.Read(s.ctx, s.name("counts")) {
		s.ok(err)
		row, before := must(serde.JSON[seenV2]().Decode(r.Value)), got[string(r.Key)]
		if got[string(r.Key)] = row; row != before.add(row.Sum-before.Sum) {
			t.Fatalf("%s went from %+v to %+v", r.Key, before, row)
		}
	}
	for word, row := range want {
		if got[word].Times != row.Times || got[word].Sum != row.Sum {
			t.Errorf("%s ends as %+v, want %+v", word, got[word], row)
		}
	}
}

func TestAResetAppCountsAgain(t *testing.T) {
	t.Parallel()
	s := newSite(t, kafkatest.New(t))
	s.createTopics(s.log)
	s.feed(s.log, 300)
	log := s.open()
	app := s.start(log)
	s.ok(app.CatchUp(s.ctx))
	s.says(stream.Reset(s.ctx, s.log, s.name("app"), time.Time{}), "stop them first")
	s.ok(app.Close())
	s.ok(stream.Reset(s.ctx, s.log, s.name("app"), time.Time{}))

	app = s.start(log) // which still has the old rows on its disk
	s.ok(app.CatchUp(s.ctx))
	var counted int64
	for row, err := range app.View(app.counts).All(s.ctx) {
		s.ok(err)
		counted += row.Value
	}
	if s.ok(app.Close()); counted != 300 || app.Stats().Processed != 2*300 {
		t.Fatalf("it counts %d words, after %+v", counted, app.Stats())
	}
}
