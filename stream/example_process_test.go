package stream_test

import (
	"fmt"
	"time"

	"github.com/weir/weir/stream"
	"github.com/weir/weir/stream/streamtest"
)

func ExampleStream_Process() {
	b := stream.NewBuilder("app")
	last := stream.NewState[string, string]("last-words")
	b.Stream("in", text, text).Process("silence",
		func(c *stream.Context[string, string], device, word string) error {
			c.Put(last, device, word)
			c.SetClockTimer("silent", c.Now().Add(time.Minute))
			return nil
		},
		func(c *stream.Context[string, string], device, _ string) error {
			word, _ := c.Get(last, device)
			c.Delete(last, device)
			c.Emit(device, "silent since "+word)
			return nil
		},
		stream.Uses(last),
	).To("out", text, text)

	d := streamtest.New(example{}, b)
	in := d.Input("in", text, text)
	in.Pipe("a", "hello")
	in.Pipe("b", "hi")
	d.Advance(40 * time.Second)
	in.Pipe("a", "still here")
	d.RestartCold()
	d.Advance(40 * time.Second)
	fmt.Println(d.Output("out", text, text).Read())
	d.Log().Close()
	// Output: [b=silent since hi]
}

func ExampleStream_Deduplicate() {
	b := stream.NewBuilder("app")
	b.Stream("in", text, text).Deduplicate("once", time.Hour, func(_, payment string) string { return payment }).To("out", text, text)
	show(b, "ann=p1", "ann=p2", "ann=p1")
	// Output: [ann=p1 ann=p2]
}

func ExampleStream_Rolling() {
	b := stream.NewBuilder("app")
	b.Stream("in", text, text).
		Rolling("recent", time.Hour, func(n int64, _ string) int64 { return n + 1 }, func(n int64, _ string) int64 { return n - 1 }).
		MapValues(func(_ string, r stream.Rolled[string, int64]) string { return fmt.Sprint(r.Value, "#", r.Aggregate) }).
		To("out", text, text)
	show(b, "ann=tea", "bob=jam", "ann=ham")
	// Output: [ann=tea#1 bob=jam#1 ann=ham#2]
}
