package eventsource_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/eventsource"
	"github.com/weir/weir/stream"
	"github.com/weir/weir/table"
)

func (r *rig) all[K, V any](v *table.View[K, V]) (rows []string) {
	r.Helper()
	for row, err := range v.All(r.ctx) {
		r.must(err)
		rows = append(rows, fmt.Sprint(row.Key, "=", row.Value))
	}
	return rows
}

func TestProjectionsSeeEachEventOnceThroughCrashes(t *testing.T) {
	r := newRig(t)
	for round := 1; round <= 4; round++ {
		s, err := eventsource.Open(r.ctx, r.log, "shapes", shapes, addArea, eventsource.Partitions(3))
		r.must(err)
		b := stream.NewBuilder("app")
		events := s.Events(b)
		byKind := events.
			MapValues(func(_ string, e eventsource.Recorded[shape]) shape { return e.Event }).
			Repartition("first").
			GroupBy(func(_ string, s shape) string { return fmt.Sprintf("%T", s) }).
			Aggregate("by-kind", addArea)
		byCommand := events.
			GroupBy(func(_ string, e eventsource.Recorded[shape]) string { return e.CorrelationID }).
			Aggregate("by-work", func(sum int, e eventsource.Recorded[shape]) (int, bool) { return addArea(sum, e.Event) })
		joined := events.GroupByKey().Count("counts").
			Join("joined", s.States(b), func(n int64, sum int) string { return fmt.Sprint(n, "/", sum) }).
			Materialize("both")
		app, err := b.Start(r.ctx, r.log)
		r.must(err)
		add := func() {
			for _, id := range strings.Fields("a b c d") {
				_, err := s.Append(r.ctx, id, eventsource.AnyVersion, []shape{square{1}, &oblong{1, 2}}, eventsource.CorrelationID("work"))
				r.must(err)
			}
		}
		add()
		r.must(app.CatchUp(r.ctx))
		n := 2*round - 1
		r.equal(r.all(app.View(byKind)), fmt.Sprintf("[*eventsource_test.oblong=%d eventsource_test.square=%d]", 8*n, 4*n))
		r.equal(r.all(app.View(byCommand)), fmt.Sprintf("[work=%d]", 12*n))
		r.equal(r.all(app.View(joined)), fmt.Sprintf("[a=%d/%d b=%[1]d/%d c=%[1]d/%d d=%[1]d/%d]", 2*n, 3*n))
		add()
		r.crash(uint64(round))
	}
	topics, err := r.log.Topics(r.ctx)
	r.must(err)
	topics = slices.DeleteFunc(topics, func(name string) bool { return !strings.HasSuffix(name, "-repartition") })
	r.equal(topics, "[app-by-kind-repartition app-by-work-repartition app-first-repartition]")
}

func TestAnEndedAggregateLeavesTheTableOfStates(t *testing.T) {
	r := newRig(t)
	s, b := r.open(), stream.NewBuilder("app")
	states := s.States(b)
	app, err := b.Start(r.ctx, r.log)
	r.must(err)
	r.add(s, "a", "x")
	r.add(s, "b", "y")
	r.must(app.CatchUp(r.ctx))
	r.equal(r.all(app.View(states)), "[a=[x] b=[y]]")
	r.add(s, "a", "end")
	r.must(app.CatchUp(r.ctx))
	r.equal(r.all(app.View(states)), "[b=[y]]")
}

func TestASubscriptionCatchesUpAndFollows(t *testing.T) {
	r := newRig(t)
	s := r.open(eventsource.DropHistory(time.Second))
	until := func(name, last string, each func(word string)) (words []string) {
		for e, err := range s.Subscribe(r.ctx, name) {
			r.must(err)
			if words = append(words, e.Event); e.Event == last {
				break
			}
			each(e.Event)
		}
		return words
	}
	r.add(s, "a", "x y")
	r.equal(until("mailer", "live", func(word string) {
		if word == "y" {
			r.add(s, "a", "live end")
		}
	}), "[x y live]")
	r.clock.Advance(time.Hour)
	r.add(s, "b", "z")
	nothing := func(string) {}
	r.equal(until("", "z", nothing), "[x y live end z]")
	r.equal(until("mailer", "z", nothing), "[live end z]")
	r.await("the ended aggregate is dropped", func() bool { return r.history(s, "a") == "" })
	_, err := r.log.Compact(r.ctx, "lists-events")
	r.must(err)
	r.equal(until("", "z", nothing), "[z]")

	var last error
	ctx, cancel := context.WithCancel(r.ctx)
	defer cancel()
	for _, last = range s.Subscribe(ctx, "") {
		cancel()
	}
	r.is(last, context.Canceled)
	for _, last = range s.Subscribe(r.ctx, "") {
		r.must(s.Close())
	}
	r.is(last, changelog.ErrClosed)
}
