package stream_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/stream"
	"github.com/weir/weir/stream/streamtest"
)

// example stands in for a test's *testing.T.
type example struct{}

func (example) Helper()           {}
func (example) Cleanup(func())    {}
func (example) Fatal(args ...any) { panic(fmt.Sprint(args...)) }

// show pipes records such as "a=1", or "a=∅" for a delete, into the topic "in",
// and prints what comes out of the topic "out".
func show(b *stream.Builder, records ...string) {
	d := streamtest.New(example{}, b)
	defer d.Log().Close()
	for _, r := range records {
		key, value, _ := strings.Cut(r, "=")
		d.Input("in", text, text).Send(streamtest.Record[string, string]{Key: key, Value: value, Tombstone: value == "∅"})
	}
	fmt.Println(d.Output("out", text, text).Read())
}

func ExampleBuilder_Changes() {
	b := stream.NewBuilder("app")
	b.Changes("in", text, text).
		MapValues(func(_ string, c stream.Change[string]) string { return fmt.Sprint(c.Deleted) }).
		To("out", text, text)
	show(b, "a=1", "a=∅")
	// Output: [a=false a=true]
}

func ExampleBuilder_Describe() {
	b := stream.NewBuilder("app")
	b.Stream("in", text, text).GroupBy(func(_, v string) string { return v }).Count("counts").To("out", text, number)
	description, _ := b.Describe()
	fmt.Print(description, description.Mermaid())
	// Output:
	// app app
	// part 1
	//   1 Stream: reads in
	//   2 GroupBy: after 1
	//   3 Repartition: after 2, writes app-counts-repartition
	// part 2
	//   4 Repartitioned: reads app-counts-repartition
	//   5 Count: after 4, keeps app-counts-changelog
	//   6 To: after 5, writes out
	// flowchart TD
	//   subgraph p1 ["part 1"]
	//     n1["Stream in"]
	//     n2["GroupBy"]
	//     n3["Repartition counts"]
	//   end
	//   subgraph p2 ["part 2"]
	//     n4["Repartitioned counts"]
	//     n5["Count counts"]
	//     n6["To out"]
	//   end
	//   t1[("in")]
	//   t1 --> n1
	//   n1 --> n2
	//   n2 --> n3
	//   t2[("app-counts-repartition")]
	//   n3 --> t2
	//   t2 --> n4
	//   n4 --> n5
	//   n5 --> n6
	//   t3[("out")]
	//   n6 --> t3
}

func ExampleStream_Filter() {
	b := stream.NewBuilder("app")
	b.Stream("in", text, text).Filter(func(_, v string) bool { return v != "spam" }).To("out", text, text)
	show(b, "a=ham", "b=spam")
	// Output: [a=ham]
}

func ExampleStream_Map() {
	b := stream.NewBuilder("app")
	b.Stream("in", text, text).Map(func(k, v string) (string, string) { return v, k }).To("out", text, text)
	show(b, "a=1")
	// Output: [1=a]
}

func ExampleStream_MapValues() {
	b := stream.NewBuilder("app")
	b.Stream("in", text, text).MapValues(func(_, v string) string { return strings.ToUpper(v) }).To("out", text, text)
	show(b, "a=ham")
	// Output: [a=HAM]
}

func ExampleStream_SelectKey() {
	b := stream.NewBuilder("app")
	b.Stream("in", text, text).SelectKey(func(_, v string) string { return v[:1] }).To("out", text, text)
	show(b, "a=ham")
	// Output: [h=ham]
}

func ExampleStream_FlatMap() {
	b := stream.NewBuilder("app")
	b.Stream("in", text, text).
		FlatMap(func(from, to string) []stream.Pair[string, string] {
			return []stream.Pair[string, string]{{Key: from, Value: "sent"}, {Key: to, Value: "got"}}
		}).
		To("out", text, text)
	show(b, "ann=bob")
	// Output: [ann=sent bob=got]
}

func ExampleStream_FlatMapValues() {
	b := stream.NewBuilder("app")
	b.Stream("in", text, text).FlatMapValues(func(_, v string) []string { return strings.Fields(v) }).To("out", text, text)
	show(b, "a=two words")
	// Output: [a=two a=words]
}

func ExampleStream_TryMapValues() {
	b := stream.NewBuilder("app")
	b.Stream("in", text, text).TryMapValues(func(_ context.Context, _, v string) (string, error) {
		return v, errors.New("no such currency")
	})
	d := streamtest.New(example{}, b, streamtest.LogOptions(quiet))
	defer d.Log().Close()
	fmt.Println(d.Input("in", text, text).Try(streamtest.Record[string, string]{Key: "a"}))
	// Output: app "app": topic "in", partition 0, offset 0: no such currency
}

func ExampleStream_TryMap() {
	b := stream.NewBuilder("app")
	b.Stream("in", text, text).
		TryMap(func(_ context.Context, k, v string) (string, string, error) {
			day, err := time.Parse(time.DateOnly, v)
			return day.Weekday().String(), k, err
		}).
		To("out", text, text)
	show(b, "a=2025-01-01")
	// Output: [Wednesday=a]
}

func ExampleStream_Peek() {
	b := stream.NewBuilder("app")
	b.Stream("in", text, text).Peek(func(k, _ string) { fmt.Println("saw", k) }).To("out", text, text)
	show(b, "a=1")
	// Output:
	// saw a
	// [a=1]
}

func ExampleStream_Branch() {
	b := stream.NewBuilder("app")
	branches := b.Stream("in", text, text).Branch(func(_, v string) bool { return len(v) > 3 })
	long, others := branches[0], branches[1]
	long.MapValues(func(_, v string) string { return v[:3] + "…" }).Merge(others).To("out", text, text)
	show(b, "a=ham", "b=gammon")
	// Output: [a=ham b=gam…]
}

func ExampleStream_Merge() {
	b := stream.NewBuilder("app")
	b.Stream("web", text, text).Merge(b.Stream("shop", text, text)).To("out", text, text)
	d := streamtest.New(example{}, b)
	defer d.Log().Close()
	d.Input("web", text, text).Pipe("a", "1")
	d.Input("shop", text, text).Pipe("b", "2")
	fmt.Println(d.Output("out", text, text).Read())
	// Output: [a=1 b=2]
}

func ExampleStream_Repartition() {
	b := stream.NewBuilder("app")
	b.Stream("in", text, text).Repartition("wide", stream.Partitions(8), stream.ValueSerde(serde.String())).To("out", text, text)
	show(b, "a=1")
	// Output: [a=1]
}

func ExampleStream_Route() {
	b := stream.NewBuilder("app")
	b.Stream("in", text, text).Route(func(_, v string) string { return v }, text, text)
	show(b, "a=out", "b=elsewhere")
	// Output: [a=out]
}

func ExampleStream_EventTime() {
	b := stream.NewBuilder("app")
	b.Stream("in", text, text).
		EventTime(func(_, v string) time.Time { return must(time.Parse(time.DateOnly, v)) }).
		Records().
		MapValues(func(_ string, r stream.Record[string]) string { return r.Time.Month().String() }).
		To("out", text, text)
	show(b, "a=2020-03-14")
	// Output: [a=March]
}

func ExampleStream_Records() {
	b := stream.NewBuilder("app")
	b.Stream("in", text, text).
		Records().
		MapValues(func(_ string, r stream.Record[string]) string { return fmt.Sprint(r.Topic, "@", r.Offset) }).
		To("out", text, text)
	show(b, "a=1", "b=2")
	// Output: [a=in@0 b=in@1]
}

func ExampleStream_MapHeaders() {
	b := stream.NewBuilder("app")
	b.Stream("in", text, text).
		MapHeaders(func(_, _ string, headers []changelog.Header) []changelog.Header {
			return append(headers, changelog.Header{Name: "origin", Value: []byte("shop")})
		}).
		Repartition("across").
		Records().
		MapValues(func(_ string, r stream.Record[string]) string { return string(r.Headers[0].Value) }).
		To("out", text, text)
	show(b, "a=1")
	// Output: [a=shop]
}

func ExampleStream_ToTable() {
	b := stream.NewBuilder("app")
	b.Stream("in", text, text).ToTable("latest").To("out", text, text)
	show(b, "a=1", "a=2")
	// Output: [a=1 a=2]
}

func ExampleGrouped_Aggregate() {
	b := stream.NewBuilder("app")
	b.Stream("in", text, text).GroupByKey().
		Aggregate("carts", func(cart, item string) (string, bool) { return cart + "+" + item, item != "checkout" }).
		To("out", text, text)
	show(b, "ann=tea", "ann=jam", "ann=checkout")
	// Output: [ann=+tea ann=+tea+jam ann=∅]
}

func ExampleGrouped_Reduce() {
	b := stream.NewBuilder("app")
	b.Stream("in", text, text).GroupByKey().Reduce("first", func(a, b string) string { return min(a, b) }).To("out", text, text)
	show(b, "k=m", "k=z", "k=a")
	// Output: [k=m k=m k=a]
}

func ExampleGrouped_Count() {
	b := stream.NewBuilder("app")
	words := b.Stream("lines", serde.String(), serde.String()).
		FlatMapValues(func(_, line string) []string { return strings.Fields(line) }).
		GroupBy(func(_, word string) string { return word }).
		Count("words")

	t := example{} // a test has its *testing.T
	d := streamtest.New(t, b, streamtest.Partitions(3))
	d.Input("lines", serde.String(), serde.String()).Pipe("hamlet", "to be or not to be")
	d.RestartCold()
	fmt.Println(d.Map(words))
	d.Log().Close()
	// Output: map[be:2 not:1 or:1 to:2]
}

func ExampleTable_Filter() {
	b := stream.NewBuilder("app")
	b.Table("in", text, text).Filter(func(_, v string) bool { return v == "open" }).To("out", text, text)
	show(b, "a=closed", "b=open", "b=closed", "a=∅")
	// Output: [b=open b=∅]
}

func ExampleTable_MapValues() {
	b := stream.NewBuilder("app")
	b.Table("in", text, text).MapValues(func(_, v string) string { return v + "!" }).To("out", text, text)
	show(b, "a=1", "a=∅")
	// Output: [a=1! a=∅]
}

func ExampleTable_Materialize() {
	b := stream.NewBuilder("app")
	loud := b.Table("in", text, text).MapValues(func(_, v string) string { return v + "!" }).Materialize("loud")
	d := streamtest.New(example{}, b)
	defer d.Log().Close()
	d.Input("in", text, text).Pipe("a", "1")
	fmt.Println(d.Get(loud, "a"))
	// Output: 1! true
}

func ExampleTable_ToStream() {
	b := stream.NewBuilder("app")
	b.Table("in", text, text).ToStream().To("out", text, text)
	show(b, "a=1", "a=∅", "a=2")
	// Output: [a=1 a=2]
}

func ExampleTable_Changes() {
	b := stream.NewBuilder("app")
	b.Table("in", text, text).Changes().
		Filter(func(_ string, c stream.Change[string]) bool { return c.Deleted }).
		MapValues(func(string, stream.Change[string]) string { return "gone" }).
		To("out", text, text)
	show(b, "a=1", "a=∅")
	// Output: [a=gone]
}
