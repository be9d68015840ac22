package simtest

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/weir/weir/serde"
	"github.com/weir/weir/stream"
)

// The shop is the app that the simulator runs. This file has it twice: as a
// topology, and as a loop over its input.

const (
	windowSeconds = 10
	joinSeconds   = 6
	closing       = "close" // the item that deletes a customer's basket
	deleted       = "-"
)

// An event is one input record. The nth happens n seconds after the first, so
// the input is in time order, and has one right result.
type event struct {
	n                 int
	topic, key, value string
}

var dawn = time.Date(1990, 1, 1, 0, 0, 0, 0, time.UTC)

func (e event) time() time.Time { return dawn.Add(time.Duration(e.n) * time.Second) }

// An order's value is "n item".
func item(order string) string { return order[strings.Index(order, " ")+1:] }

type shop struct {
	builder  *stream.Builder
	baskets  stream.Table[string, string]
	located  stream.Table[string, string]
	sold     stream.Table[string, int64]
	sizes    stream.Table[string, int64]
	computed atomic.Int64 // calls of the steps' functions
}

// outputs are the shop's topics. Each record's value is one of a kind.
var outputs = []string{"out-baskets", "out-paid", "out-routed", "out-windows"}

func newShop() *shop {
	s, text := &shop{builder: stream.NewBuilder("shop")}, serde.String()
	orders, payments := s.builder.Stream("orders", text, text), s.builder.Stream("payments", text, text)
	customers, regions := s.builder.Table("customers", text, text), s.builder.Table("regions", text, text)
	pair := func(a, b string) string { s.computed.Add(1); return a + "+" + b }
	byItem := func(_, order string) string { s.computed.Add(1); return item(order) }

	s.baskets = orders.GroupByKey().Aggregate("baskets", func(basket, order string) (string, bool) {
		s.computed.Add(1)
		return addTo(basket, order), item(order) != closing
	})
	s.baskets.ToStream().To("out-baskets", text, text)
	s.sold = orders.GroupBy(byItem).Count("sold")
	orders.Join("paid", payments, stream.Within(joinSeconds*time.Second), pair).To("out-paid", text, text)
	orders.JoinTable(customers, pair).To("out-routed", text, text)
	orders.GroupBy(byItem).Window(stream.Tumbling(windowSeconds*time.Second)).Count("windows").Final().ToStream().
		Map(func(w stream.Windowed[string], n int64) (string, string) {
			return w.Key, fmt.Sprintf("%s@%d=%d", w.Key, int(w.Start.Sub(dawn).Seconds()), n)
		}).To("out-windows", text, text)
	s.sizes = customers.GroupBy(func(_, region string) string { return region }).Count("sizes")
	s.located = customers.JoinForeign("located", regions, func(_, region string) (string, bool) { return region, true }, pair)
	return s
}

// addTo makes a basket of the last order, and a star for each.
func addTo(basket, order string) string {
	return order + strings.Repeat("*", strings.Count(basket, "*")+1)
}

// A result is what the shop makes of some input.
type result struct {
	tables  map[string]state
	outputs map[string]map[string]bool
	// due are the windows that began long before the last order.
	due map[string]bool
}

func expect(events []event) result {
	r := result{tables: map[string]state{}, outputs: map[string]map[string]bool{}, due: map[string]bool{}}
	for _, name := range []string{"baskets", "sold", "sizes", "located", "customers", "regions"} {
		r.tables[name] = state{}
	}
	for _, name := range outputs {
		r.outputs[name] = map[string]bool{}
	}
	type window struct {
		item  string
		start int
	}
	windows, lastOrder := map[window]int{}, 0
	for i, e := range events {
		switch e.topic {
		case "orders":
			r.order(e)
			windows[window{item(e.value), e.n - e.n%windowSeconds}]++
			lastOrder = e.n
			for _, p := range events[max(i-joinSeconds, 0):min(i+joinSeconds+1, len(events))] {
				if p.topic == "payments" && p.key == e.key && max(p.n-e.n, e.n-p.n) <= joinSeconds {
					r.outputs["out-paid"][e.value+"+"+p.value] = true
				}
			}
		case "customers", "regions":
			if r.tables[e.topic][e.key] = e.value; e.value == deleted {
				delete(r.tables[e.topic], e.key)
			}
		}
	}
	for w, n := range windows {
		text := fmt.Sprintf("%s@%d=%d", w.item, w.start, n)
		r.outputs["out-windows"][text] = true
		if w.start+10*windowSeconds < lastOrder {
			r.due[text] = true
		}
	}
	for _, customer := range slices.Sorted(maps.Keys(r.tables["customers"])) {
		region := r.tables["customers"][customer]
		r.tables["sizes"].count(region)
		if name, ok := r.tables["regions"][region]; ok {
			r.tables["located"][customer] = region + "+" + name
		}
	}
	return r
}

func (r result) order(e event) {
	baskets := r.tables["baskets"]
	if baskets[e.key] = addTo(baskets[e.key], e.value); item(e.value) == closing {
		delete(baskets, e.key)
	} else {
		r.outputs["out-baskets"][baskets[e.key]] = true
	}
	r.tables["sold"].count(item(e.value))
	if region, ok := r.tables["customers"][e.key]; ok {
		r.outputs["out-routed"][e.value+"+"+region] = true
	}
}

func (s state) count(key string) {
	n, _ := strconv.Atoi(s[key]) // none is zero
	s[key] = strconv.Itoa(n + 1)
}
