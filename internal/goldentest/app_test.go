package goldentest

import (
	"context"
	"fmt"
	"slices"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/stream"
	"github.com/weir/weir/table"
)

// A shop is the running topology.
type shop struct {
	site
	*topology
	app *stream.App
}

func (s site) shop() shop { return s.start(newTopology()) }

func (s site) start(t *topology) shop {
	app, err := t.Start(s.ctx, s.log)
	ok(s.T, err)
	ok(s.T, app.CatchUp(s.ctx))
	return shop{s, t, app}
}

// feed has each record processed before the next, so that results have one order.
func (s shop) feed(records ...changelog.Record) {
	for _, r := range records {
		s.append(r)
		ok(s.T, s.app.CatchUp(s.ctx))
	}
}

func (s shop) rows[K, V any](t stream.Table[K, V]) []string {
	return lines(s.site, s.app.View(t).All(s.ctx), func(r table.Row[K, V]) string { return fmt.Sprint(showKey(r.Key), "=", r.Value) })
}

func (s shop) living(city string) []string {
	return lines(s.site, s.app.View(s.customers).Lookup(s.ctx, s.byCity, city), showRow)
}

// results returns all that each step has ever emitted.
func (s shop) results() map[string][]string {
	results := map[string][]string{}
	for r, err := range s.log.Read(s.ctx, "results") {
		ok(s.T, err)
		results[string(r.Key)] = append(results[string(r.Key)], string(r.Value))
	}
	return results
}

// wantResults checks that the steps have emitted the stored results, and then more.
func (s shop) wantResults(more map[string][]string) {
	s.Helper()
	got := s.results()
	for step, stored := range storedResults {
		s.want("the results of "+step, got[step], slices.Concat(stored, more[step])...)
	}
}

func (s site) writeShop() {
	for _, topic := range []string{"clicks", "asks", "answers", "prices", "sales", "words", "carts", "numbers", "results"} {
		s.create(topic, changelog.TopicConfig{})
	}
	for _, topic := range []string{"orders", "customers"} {
		s.create(topic, changelog.TopicConfig{Partitions: 2, Policy: changelog.Compact})
	}
	t, calling := newTopology(), make(chan struct{}, 1)
	t.call = func(ctx context.Context, _, _ string) (string, error) {
		driver.Signal(calling)
		<-ctx.Done()
		return "", ctx.Err()
	}
	s.start(t).feed(
		record("clicks", "a", "-", 5), record("clicks", "a", "-", 20), record("clicks", "b", "-", 30), record("clicks", "a", "-", 75),

		record("asks", "met", "q1", 10), record("answers", "met", "a1", 15),
		record("asks", "waiting", "q2", 20), record("asks", "lonely", "q3", 25), record("answers", "early", "a4", 30),

		record("prices", "tea", "3", 10), record("prices", "tea", "4", 100),
		record("sales", "tea", "s1", 20), record("sales", "tea", "s2", 90),

		record("customers", "ada", "Oslo", 1), record("customers", "bob", "Oslo", 1),
		record("orders", "o1", `{"Customer":"ada","Price":0.1}`, 2), record("orders", "o2", `{"Customer":"ada","Price":2.5}`, 3),
		record("orders", "o3", `{"Customer":"bob","Price":7}`, 4), record("orders", "o4", `{"Customer":"dee","Price":9}`, 5),

		record("carts", "ada", "tea", 1),
		record("words", "ada", "one", 10), record("words", "ada", "three", 20), record("words", "bob", "hi", 25),
	)
	// A call that never ends leaves its record between two stages.
	s.append(record("numbers", "ada", "555", 1))
	<-calling
}

var storedResults = map[string][]string{
	"tumbling": {"a[0,60]=2", "b[0,60]=1"},
	"hopping":  {"a[-60,60]=2", "b[-60,60]=1"},
	"sliding":  {"a[-25,5]=1", "a[-10,20]=2", "b[0,30]=1", "a[5.001,35.001]=1"},
	"sessions": {"a[5,20]=2", "b[30,30]=1"},
	"talks":    {"met=q1+a1"},
	"priced":   {"tea=s1 at 3"},
	"carts":    {"ada=true"},
	"letters":  {"ada={one 3}", "ada={three 8}", "bob={hi 2}"},
	"timers":   {},
	"calls":    {"ada=dialled 555"}, // once the app has started
}

func (s shop) check() {
	s.wantSet("tumbling", s.rows(s.tumbling), "a[0,60]=2", "b[0,60]=1", "a[60,120]=1")
	s.wantSet("hopping", s.rows(s.hopping), "a[0,120]=3", "b[0,120]=1", "a[60,180]=1")
	s.wantSet("sliding", s.rows(s.sliding), "a[45,75]=1")
	s.wantSet("sessions", s.rows(s.sessions), "a[75,75]=1")
	s.want("orders", s.rows(s.orders), "o1={ada 0.1}", "o2={ada 2.5}", "o3={bob 7}", "o4={dee 9}")
	s.want("customers", s.rows(s.customers), "ada=Oslo", "bob=Oslo")
	s.wantSet("the index", s.living("Oslo"), "ada=Oslo", "bob=Oslo")
	s.want("deliveries", s.rows(s.deliveries), "o1=ada in Oslo", "o2=ada in Oslo", "o3=bob in Oslo")
	s.want("spent", s.rows(s.spent), "ada=2.6", "bob=7", "dee=9")
	s.want("cheapest", s.rows(s.cheapest), "ada=0.1", "bob=7", "dee=9")
	s.want("summaries", s.rows(s.summaries), "ada=2.6 from 0.1", "bob=7 from 7", "dee=9 from 9")
	s.want("carts", s.rows(s.carts), "ada=tea")
	s.want("the last words", lines(s.site, s.app.StateView(s.lastWords).All(s.ctx), showRow), "ada=three", "bob=hi")
	s.wantResults(nil)
	s.equal("records processed, of which the call's alone was waiting", s.app.Stats().Processed, "1")
}

// goOn feeds records whose results follow from state that no view shows: event
// time, buffers, subscriptions, histories and timers.
func (s shop) goOn() {
	s.feed(
		// The first is late for its tumbling window, and joins the open session.
		record("clicks", "a", "-", 50), record("clicks", "a", "-", 80), record("clicks", "z", "-", 600),

		record("answers", "waiting", "a2", 40), record("asks", "early", "q4", 45), record("asks", "last", "q5", 600),

		record("sales", "tea", "s3", 110), record("sales", "tea", "held", 600),

		record("customers", "ada", "Rome", 10), record("customers", "dee", "Rome", 11), record("customers", "bob", "", 12),
		record("orders", "o1", "", 13), record("orders", "o3", "", 14),

		record("words", "ada", "one", 30), record("words", "ada", "seven", 75), record("words", "eve", "bye", 600),
	)
	s.wantResults(map[string][]string{
		"tumbling": {"a[60,120]=2"},
		"hopping":  {"a[0,120]=5", "b[0,120]=1", "a[60,180]=2"},
		"sliding":  {"a[45,75]=2", "a[50,80]=3", "a[50.001,80.001]=2", "a[75.001,105.001]=1"},
		"sessions": {"a[50,80]=3"},
		"talks":    {"waiting=q2+a2", "early=q4+a4", "lonely=q3+none"},
		"priced":   {"tea=s2 at 3", "tea=s3 at 4"},
		"letters":  {"ada={seven 10}", "eve={bye 3}"},
		"timers":   {"bob=quiet after hi", "ada=quiet after seven"},
	})
	s.want("deliveries", s.rows(s.deliveries), "o2=ada in Rome", "o4=dee in Rome")
	s.want("the index's old term", s.living("Oslo"))
	s.wantSet("the index's new term", s.living("Rome"), "ada=Rome", "dee=Rome")
	s.want("summaries", s.rows(s.summaries), "ada=2.5 from 2.5", "dee=9 from 9")
}
