package simtest

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/stream"
	"github.com/weir/weir/table"
)

const customerKeys = 6

var (
	inputs = []string{"orders", "payments", "customers", "regions"}
	items  = []string{"tea", "jam", "rye", closing}
)

// topology feeds the shop, and queries it while it runs.
type topology struct {
	inputs     model
	events     []event // all that were tried; the nth is events[n-1]
	partitions int
	options    []stream.AppOption
	shop       *shop
	app        *stream.App

	seen     map[string]map[string]bool // by topic: outputs that a reader has seen
	sold     map[string]int64
	finished bool  // whether all input is known to have been processed
	computed int64 // how many calls that took
	settled  bool
}

func newTopology(d dice) *topology {
	return &topology{
		inputs: newModel(), partitions: 1 + d.IntN(2), shop: newShop(), seen: map[string]map[string]bool{}, sold: map[string]int64{},
		options: []stream.AppOption{stream.Workers(1 + d.IntN(3))},
	}
}

func (w *topology) open(l *life) (err error) {
	for _, name := range inputs {
		if err := l.ensure(name, changelog.TopicConfig{Partitions: w.partitions}); err != nil {
			return err
		}
	}
	w.app, err = w.shop.builder.Start(l.ctx, l.log, w.options...)
	return err
}

func (w *topology) step(l *life, d dice) error {
	switch n := d.IntN(20); {
	case n < 1:
		return w.check(l)
	case n < 2:
		return l.compactSome(d, "shop")
	case n < 7:
		return w.query(l, d)
	}
	from := len(w.events)
	for range 1 + d.IntN(4) {
		n, customer, region := len(w.events)+1, d.key(customerKeys), pick(d, "north", "south", "east")
		switch d.IntN(8) {
		case 0, 1:
			w.add("payments", customer, strconv.Itoa(n))
		case 2:
			w.add("customers", customer, pick(d, "north", "south", "east", deleted))
		case 3:
			w.add("regions", region, pick(d, strconv.Itoa(n), "", deleted))
		default:
			w.add("orders", customer, fmt.Sprint(n, " ", pick(d, items...)))
		}
	}
	return w.send(l, w.events[from:])
}

func (w *topology) add(topic, key, value string) {
	w.events = append(w.events, event{len(w.events) + 1, topic, key, value})
}

func (w *topology) send(l *life, events []event) error {
	var records []changelog.Record
	for _, e := range events {
		r := changelog.Record{Topic: e.topic, Key: []byte(e.key), Value: []byte(e.value), Time: e.time()}
		if e.value == deleted {
			r.Value, r.Tombstone = nil, true
		}
		records = append(records, r)
	}
	w.finished = false
	return w.inputs.wrote(l, fmt.Sprint("append ", events), l.log.Append(l.ctx, records...), func(s state) {
		for _, r := range records {
			s[numberOf(r)] = r.Topic
		}
	})
}

func numberOf(r changelog.Record) string { return strconv.Itoa(int(r.Time.Sub(dawn).Seconds())) }

// query reads tables that are still being written. What they show is committed,
// so its output is there too, and no crash takes it back.
func (w *topology) query(l *life, d dice) error {
	what := pick(d, items...)
	sold, _, err := w.app.View(w.shop.sold).Get(l.ctx, what)
	if err != nil {
		return unlessElsewhere(err)
	}
	if sold < w.sold[what] {
		l.failf("P3: %d %s were sold, and now it is %d", w.sold[what], what, sold)
	} else if l.remembers() {
		w.sold[what] = sold
	}
	basket, ok, err := w.app.View(w.shop.baskets).Get(l.ctx, d.key(customerKeys))
	if err != nil || !ok {
		return unlessElsewhere(err)
	}
	written, err := w.output(l, "out-baskets")
	if err == nil && !written[basket] {
		l.failf("P1, P3: a query shows the basket %q, whose output is not committed", basket)
	}
	return err
}

// unlessElsewhere excuses a query that falls within a rebalance.
func unlessElsewhere(err error) error {
	if errors.Is(err, table.ErrElsewhere) {
		return nil
	}
	return err
}

// output reads a topic, which has each value once, and all that it ever had.
func (w *topology) output(l *life, topic string) (map[string]bool, error) {
	records, err := l.read(topic)
	if err != nil {
		return nil, err
	}
	got := map[string]bool{}
	for _, r := range records {
		if got[string(r.Value)] {
			l.failf("P1: %s has %q twice", topic, r.Value)
		}
		got[string(r.Value)] = true
	}
	for value := range w.seen[topic] {
		if !got[value] {
			l.failf("P2, P3: %s had %q, and has lost it", topic, value)
		}
	}
	if l.remembers() {
		w.seen[topic] = got
	}
	return got, nil
}

// accepted returns the events that the log holds.
func (w *topology) accepted(l *life) ([]event, error) {
	got := state{}
	for _, topic := range inputs {
		records, err := l.read(topic)
		if err != nil {
			return nil, err
		}
		for _, r := range records {
			got[numberOf(r)] += r.Topic
		}
	}
	w.inputs.saw(l, "the shop's input", got)
	return slices.DeleteFunc(slices.Clone(w.events), func(e event) bool { return got[strconv.Itoa(e.n)] == "" }), nil
}

func (w *topology) check(l *life) error {
	events, err := w.accepted(l)
	if err == nil {
		err = w.app.CatchUp(l.ctx)
	}
	if err != nil {
		return err
	}
	want := expect(events)
	if err := w.checkOutputs(l, want); err != nil {
		return err
	}
	if err := w.checkTables(l, want); err != nil {
		return unlessElsewhere(err)
	}
	if computed := w.shop.computed.Load(); w.finished && computed != w.computed {
		l.failf("P5: with no new input, the steps ran %d times", computed-w.computed)
	}
	w.finished, w.computed = l.remembers() && len(w.inputs.states) == 1, w.shop.computed.Load()
	l.history.notef("the shop has caught up")
	return nil
}

func (w *topology) checkOutputs(l *life, want result) error {
	for _, topic := range outputs {
		got, err := w.output(l, topic)
		if err != nil {
			return err
		}
		for value := range got {
			if !want.outputs[topic][value] {
				l.failf("P1: %s should not have %q", topic, value)
			}
		}
		needed := want.outputs[topic]
		if topic == "out-windows" { // each partition has a time of its own, which settle moves
			if needed = nil; w.settled {
				needed = want.due
			}
		}
		for _, value := range slices.Sorted(maps.Keys(needed)) {
			if !got[value] {
				l.failf("P1: %s lacks %q", topic, value)
			}
		}
	}
	return nil
}

func (w *topology) checkTables(l *life, want result) error {
	for name, read := range map[string]func() (state, error){
		"baskets": func() (state, error) { return scan(l, w.app.View(w.shop.baskets).All(l.ctx)) },
		"located": func() (state, error) { return scan(l, w.app.View(w.shop.located).All(l.ctx)) },
		"sold":    func() (state, error) { return scan(l, w.app.View(w.shop.sold).All(l.ctx)) },
		"sizes":   func() (state, error) { return scan(l, w.app.View(w.shop.sizes).All(l.ctx)) },
	} {
		got, err := read()
		if err != nil {
			return err
		}
		if !maps.Equal(got, want.tables[name]) {
			l.failf("P1, P3, P6, P9: the shop's table %s: %s", name, differences(got, want.tables[name]))
		}
	}
	return nil
}

// settle closes all windows, with much later orders for every partition.
func (w *topology) settle(l *life) error {
	for range 10 * windowSeconds {
		w.add("", "", "")
	}
	from := len(w.events)
	for customer := range customerKeys {
		for _, what := range items {
			w.add("orders", fmt.Sprint("k", customer), fmt.Sprint(len(w.events)+1, " ", what))
		}
	}
	if err := w.send(l, w.events[from:]); err != nil {
		return err
	}
	w.settled = true
	if err := w.check(l); err != nil {
		return err
	}
	time.Sleep(time.Minute)
	return errors.Join(w.checkPurged(l), l.shrunk("shop-baskets-changelog"))
}

func (w *topology) checkPurged(l *life) error {
	names, err := l.log.Topics(l.ctx)
	for _, name := range slices.DeleteFunc(names, func(name string) bool { return !strings.HasSuffix(name, "-repartition") }) {
		topic, failure := l.log.Topic(l.ctx, name)
		err = errors.Join(err, failure)
		for _, e := range topic.Extents {
			if e.Start != e.End {
				l.failf("P7: %s keeps offsets %d to %d, which are consumed", name, e.Start, e.End)
			}
		}
	}
	return err
}

func (w *topology) close() (err error) {
	if w.app != nil {
		err, w.app = w.app.Close(), nil
	}
	return err
}
