package main

import (
	"encoding/binary"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/weir/weir/benchmarks/internal/nexmark"
	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/stream"
)

// A contest is work that both weir and Kafka Streams do. Its counterpart in
// internal/kafkastreams has the same name.
type contest struct {
	name   string
	size   int   // at full scale
	memory int64 // the budget, if not the default
	inputs func(n int) []input
	// build reads the topics that start with prefix. Its result is the table
	// "result", or else goes to the topic out.
	build  func(b *stream.Builder, prefix, out string)
	answer answerForm
	// model passes the result's rows to row, from a plain loop over the input.
	model func(n int, row func(key, value []byte))
}

type input struct {
	topic   string
	records int
	set     func(i int, r *batch.Record)
}

const (
	contestKeys = 100_000
	foreignKeys = 10_000
	zipfMemory  = 16 << 20
	zipfKey     = 96 // bytes, as long as a URL
)

var (
	text, number = serde.String(), serde.Int64()
	// Both sides store rows as Kafka's own serdes write them.
	asInKafka = []stream.Option{stream.KeySerde(text), stream.ValueSerde(number)}
)

var coreContests = []contest{
	{name: "sum", size: 2_000_000, inputs: keyedEvents, build: sumByKey,
		model: func(n int, row func(key, value []byte)) { sumsOf(keyedEvents(n)[0], keyAndValue, row) }},

	{name: "rekey", size: 1_500_000, inputs: keyedEvents,
		build: func(b *stream.Builder, prefix, _ string) {
			b.Stream(prefix+eventsTopic, text, number).
				GroupBy(func(key string, _ int64) string { return key[len(key)-4:] }).Count("result", asInKafka...)
		},
		model: func(n int, row func(key, value []byte)) {
			sumsOf(keyedEvents(n)[0], func(r *batch.Record) ([]byte, int64) { return r.Key[len(r.Key)-4:], 1 }, row)
		}},

	{name: "tumbling", size: 1_000_000, inputs: keyedEvents, answer: windowedTable,
		build: func(b *stream.Builder, prefix, _ string) {
			b.Stream(prefix+eventsTopic, text, number).GroupByKey().
				Window(stream.Tumbling(5*time.Second).Retention(time.Hour)).Count("result", asInKafka...)
		},
		model: func(n int, row func(key, value []byte)) {
			sumsOf(keyedEvents(n)[0], func(r *batch.Record) ([]byte, int64) { return appendNumber(r.Key, r.Time/5000), 1 }, row)
		}},

	{name: "join", size: 2_000_000, answer: outputRecords,
		inputs: func(n int) []input { return append(keyedEvents(n), numberedRows(contestEvents(n).keys)) },
		build: func(b *stream.Builder, prefix, out string) {
			b.Stream(prefix+eventsTopic, text, number).JoinTable(b.Table(prefix+"rows", text, number, asInKafka...), add).To(out, text, number)
		},
		model: func(n int, row func(key, value []byte)) {
			ev := contestEvents(n)
			for i := range n {
				row(appendEventKey(nil, ev.key(i)), appendNumber(nil, ev.value(i)+int64(ev.key(i))))
			}
		}},

	// Each left row is written twice, with another foreign key the second time.
	{name: "foreign-key", size: 200_000,
		inputs: func(n int) []input {
			return []input{{eventsTopic, n, func(i int, r *batch.Record) {
				r.Key, r.Value, r.Time = appendEventKey(r.Key[:0], i%max(1, n/2)), appendNumber(r.Value[:0], foreignKeyAt(i)), eventsStart+int64(i/100)
			}}, numberedRows(foreignKeys)}
		},
		build: func(b *stream.Builder, prefix, _ string) {
			b.Table(prefix+eventsTopic, text, number, asInKafka...).JoinForeign("result", b.Table(prefix+"rows", text, number, asInKafka...),
				func(_ string, to int64) (string, bool) { return "key-" + strconv.FormatInt(to, 10), true }, add, asInKafka...)
		},
		model: func(n int, row func(key, value []byte)) {
			for rows, i := max(1, n/2), n-1; i >= n-rows; i-- {
				row(appendEventKey(nil, i%rows), appendNumber(nil, 2*foreignKeyAt(i)))
			}
		}},
}

// A size counts all events, of which a query reads only its own topics.
var nexmarkContests = []contest{
	{name: "q3", size: 8_000_000, inputs: personsAndAuctions, build: nexmark.LocalItems, model: nexmark.LocalItemsOf},
	{name: "q5", size: 600_000, inputs: bids, build: nexmark.HotItems, model: nexmark.HotItemsOf},
	{name: "q7", size: 2_000_000, inputs: bids, build: nexmark.HighestBids, model: nexmark.HighestBidsOf},
	{name: "q8", size: 4_000_000, inputs: personsAndAuctions, build: nexmark.NewSellers, model: nexmark.NewSellersOf, answer: outputRows},
}

var zipfContest = contest{name: "zipf", size: 3_000_000, memory: zipfMemory, inputs: zipfEvents, build: sumByKey,
	model: func(n int, row func(key, value []byte)) { sumsOf(zipfEvents(n)[0], keyAndValue, row) }}

func add(a, b int64) int64 { return a + b }

func sumByKey(b *stream.Builder, prefix, _ string) {
	b.Stream(prefix+eventsTopic, text, number).GroupByKey().Reduce("result", add, asInKafka...)
}

func contestEvents(n int) events { return events{n, min(contestKeys, n/10+1)} }
func keyedEvents(n int) []input  { return []input{{eventsTopic, n, contestEvents(n).set}} }
func foreignKeyAt(i int) int64   { return int64(scramble(uint64(i)) % foreignKeys) }

// numberedRows come before every event, and hold their key's number.
func numberedRows(n int) input {
	return input{"rows", n, func(i int, r *batch.Record) {
		r.Key, r.Value, r.Time = appendEventKey(r.Key[:0], i), appendNumber(r.Value[:0], int64(i)), eventsStart-1
	}}
}

// zipfEvents draw the key of rank r, of 10¹², with a chance in proportion to 1/r.
func zipfEvents(n int) []input {
	return []input{{eventsTopic, n, func(i int, r *batch.Record) {
		x := uint64(math.Pow(1e12, float64(scramble(uint64(i))>>11)/(1<<53)))
		for r.Key = r.Key[:0]; len(r.Key) < zipfKey; {
			x = scramble(x)
			r.Key = fmt.Appendf(r.Key, "%016x", x)
		}
		r.Value, r.Time = appendNumber(r.Value[:0], int64(i%100)), eventsStart+int64(i/100)
	}}}
}

func personsAndAuctions(n int) []input {
	persons, auctions, _ := nexmark.Counts(n)
	return []input{nexmarkInput("persons", persons, nexmark.PersonAt, nexmark.Persons), nexmarkInput("auctions", auctions, nexmark.AuctionAt, nexmark.Auctions)}
}

func bids(n int) []input {
	_, _, bids := nexmark.Counts(n)
	return []input{nexmarkInput("bids", bids, nexmark.BidAt, nexmark.Bids)}
}

func nexmarkInput[V any](topic string, n int, at func(int) nexmark.Event[V], values serde.Serde[V]) input {
	return input{topic, n, func(i int, r *batch.Record) {
		event := at(i)
		r.Key, r.Time = appendNumber(r.Key[:0], event.Key), event.Time
		r.Value, _ = values.Append(r.Value[:0], event.Value) // it cannot fail
	}}
}

func keyAndValue(r *batch.Record) ([]byte, int64) {
	return r.Key, int64(binary.BigEndian.Uint64(r.Value))
}

// sumsOf is the model of a sum by group.
func sumsOf(in input, group func(*batch.Record) ([]byte, int64), row func(key, value []byte)) {
	sums := map[string]int64{}
	var r batch.Record
	for i := range in.records {
		in.set(i, &r)
		key, n := group(&r)
		sums[string(key)] += n
	}
	for key, sum := range sums {
		row([]byte(key), appendNumber(nil, sum))
	}
}
