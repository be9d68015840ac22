package stream_test

import (
	"context"
	"fmt"
	"time"

	"github.com/weir/weir/stream"
	"github.com/weir/weir/stream/streamtest"
)

// spans writes a windowed key as a[start,end], in milliseconds.
type spans struct{}

func (spans) Append(dst []byte, w stream.Windowed[string]) ([]byte, error) {
	return fmt.Appendf(dst, "%s[%d,%d]", w.Key, w.Start.UnixMilli(), w.End.UnixMilli()), nil
}

func (spans) Decode([]byte) (w stream.Windowed[string], err error) {
	return w, fmt.Errorf("a %T is only written", w)
}

// writeCounts writes a table's counts to the topic "out", as text.
func writeCounts(t stream.Table[stream.Windowed[string], int64]) {
	t.MapValues(func(_ stream.Windowed[string], n int64) string { return fmt.Sprint(n) }).To("out", spans{}, text)
}

func concatenate(a, b string) string { return a + b }

func ExampleTumbling() {
	b := stream.NewBuilder("app")
	writeCounts(b.Stream("in", text, text).GroupByKey().Window(stream.Tumbling(time.Second)).Count("counts"))
	showFrom(b, "in:a=x@100", "in:a=x@999", "in:a=x@1000")
	// Output: [a[0,1000]=1 a[0,1000]=2 a[1000,2000]=1]
}

func ExampleHopping() {
	b := stream.NewBuilder("app")
	b.Stream("in", text, text).GroupByKey().
		Window(stream.Hopping(2*time.Second, time.Second)).
		Reduce("letters", concatenate).
		To("out", spans{}, text)
	showFrom(b, "in:a=x@1500", "in:a=y@2500")
	// Output: [a[0,2000]=x a[1000,3000]=x a[1000,3000]=xy a[2000,4000]=y]
}

func ExampleSliding() {
	b := stream.NewBuilder("app")
	b.Stream("in", text, text).GroupByKey().
		Window(stream.Sliding(time.Second)).
		Aggregate("letters", func(all, v string) (string, bool) { return all + v, true }).
		To("out", spans{}, text)
	showFrom(b, "in:a=x@5000", "in:a=y@5400")
	// Output: [a[4000,5000]=x a[5001,6001]=y a[4400,5400]=xy]
}

func ExampleSession() {
	b := stream.NewBuilder("app")
	visits := b.Stream("in", text, text).GroupByKey().
		Sessions(stream.Session(time.Second).Grace(time.Minute)).
		Aggregate("visits",
			func(path, page string) (string, bool) { return path + "/" + page, true },
			func(earlier, later string) string { return earlier + later })
	visits.To("out", spans{}, text)
	showFrom(b, "in:a=x@1000", "in:a=z@3000", "in:a=y@2000")
	// Output: [a[1000,1000]=/x a[3000,3000]=/z a[1000,1000]=∅ a[3000,3000]=∅ a[1000,3000]=/x/z/y]
}

func ExampleSessionStream_Reduce() {
	b := stream.NewBuilder("app")
	b.Stream("in", text, text).GroupByKey().
		Sessions(stream.Session(time.Second).Grace(2*time.Second)).
		Reduce("pages", func(pages, more string) string { return pages + more }).
		Final().To("out", spans{}, text)
	showFrom(b, "in:a=x@1000", "in:a=z@3000", "in:a=y@2000", "in:a=w@9000")
	// Output: [a[1000,3000]=xzy]
}

func ExampleTable_Final() {
	b := stream.NewBuilder("app")
	counts := b.Stream("in", text, text).GroupByKey().
		Window(stream.Tumbling(time.Minute).Grace(10 * time.Second)).
		Count("counts").
		Final()
	writeCounts(counts)
	showFrom(b, "in:a=x@1000", "in:a=x@65000", "in:a=x@2000", "in:b=x@70000")
	// Output: [a[0,60000]=2]
}

func ExampleWindowedStream_Late() {
	b := stream.NewBuilder("app")
	b.Stream("in", text, text).GroupByKey().
		Window(stream.Tumbling(time.Minute)).
		Late(func(late stream.Stream[string, string]) { late.To("out", text, text) }).
		Count("counts")
	showFrom(b, "in:a=x@60000", "in:a=y@59999")
	// Output: [a=y]
}

func ExampleWindows_IdleTimeout() {
	b := stream.NewBuilder("app")
	minutes := stream.Tumbling(time.Minute).IdleTimeout(5 * time.Second)
	writeCounts(b.Stream("in", text, text).GroupByKey().Window(minutes).Count("counts").Final())

	d := streamtest.New(example{}, b)
	defer d.Log().Close()
	pipeTo(d, "in:a=x@1000")
	d.Advance(5 * time.Second)
	fmt.Println(d.Output("out", text, text).Read())
	// Output: [a[0,60000]=1]
}

func ExampleApp_Windows() {
	b := stream.NewBuilder("app")
	counts := b.Stream("in", text, text).GroupByKey().Window(stream.Tumbling(time.Minute).Retention(time.Hour)).Count("counts")
	d := streamtest.New(example{}, b)
	defer d.Log().Close()
	pipeTo(d, "in:a=x@1000", "in:a=x@61000", "in:b=x@62000", "in:a=x@63000", "in:a=x@180000")

	ctx, app, from, to := context.Background(), d.App(), time.UnixMilli(60_000), time.UnixMilli(600_000)
	for row, err := range app.Windows(ctx, counts, "a", from, to) {
		check(err)
		fmt.Println(row.Key.Start.Format(time.TimeOnly), row.Value)
	}
	// Output:
	// 00:01:00 2
	// 00:03:00 1
}

func ExampleWindowedKeys() {
	b := stream.NewBuilder("app")
	keys := stream.WindowedKeys(text)
	b.Stream("in", text, text).GroupByKey().Window(stream.Tumbling(time.Hour)).Count("counts").To("out", keys, number)
	d := streamtest.New(example{}, b)
	defer d.Log().Close()
	d.Input("in", text, text).Pipe("a", "x")
	fmt.Println(d.Output("out", keys, number).Read())
	// Output: [{a 2025-01-01 00:00:00 +0000 UTC 2025-01-01 01:00:00 +0000 UTC}=1]
}

func ExampleStream_Join() {
	b := stream.NewBuilder("app")
	views, clicks := b.Stream("views", text, text), b.Stream("clicks", text, text)
	views.Join("seen", clicks, stream.Within(time.Second), concatenate).To("out", text, text)
	showFrom(b, "views:a=V@1000", "clicks:a=c@1500", "clicks:a=d@2000", "clicks:a=e@2001")
	// Output: [a=Vc a=Vd]
}

func ExampleStream_LeftJoin() {
	b := stream.NewBuilder("app")
	orders, payments := b.Stream("orders", text, text), b.Stream("payments", text, text)
	soonAfter := stream.Within(time.Minute).Before(0).Grace(5 * time.Second)
	orders.LeftJoin("paid", payments, soonAfter, func(order string, payment stream.Maybe[string]) string {
		return order + ":" + payment.Or("unpaid")
	}).To("out", text, text)
	showFrom(b, "orders:a=tea@1000", "orders:b=jam@2000", "payments:b=card@3000", "orders:c=oil@70000")
	// Output: [b=jam:card a=tea:unpaid]
}

func ExampleStream_OuterJoin() {
	b := stream.NewBuilder("app")
	sent, received := b.Stream("sent", text, text), b.Stream("received", text, text)
	sent.OuterJoin("audit", received, stream.Within(time.Second), func(s, r stream.Maybe[string]) string {
		return s.Or("?") + r.Or("?")
	}).To("out", text, text)
	showFrom(b, "sent:a=S@1000", "received:b=R@1100", "sent:c=S@5000")
	// Output: [a=S? b=?R]
}
