package streamtest_test

import (
	"fmt"
	"time"

	"github.com/weir/weir/serde"
	"github.com/weir/weir/stream"
	"github.com/weir/weir/stream/streamtest"
)

// example stands in for a test's *testing.T.
type example struct{}

func (example) Helper()           {}
func (example) Cleanup(func())    {}
func (example) Fatal(args ...any) { panic(fmt.Sprint(args...)) }

func Example() {
	b := stream.NewBuilder("site")
	b.Stream("visits", serde.String(), serde.String()).GroupByKey().
		Window(stream.Tumbling(time.Minute)).Count("counts").Final().ToStream().
		Map(func(w stream.Windowed[string], n int64) (string, int64) { return w.Key, n }).
		To("visits-per-minute", serde.String(), serde.Int64())

	d := streamtest.New(example{}, b)
	defer d.Log().Close() // a test leaves this to its cleanup
	in := d.Input("visits", serde.String(), serde.String())
	out := d.Output("visits-per-minute", serde.String(), serde.Int64())

	in.Pipe("/home", "ann")
	in.Pipe("/home", "bob")
	fmt.Println(out.Read()) // the window is still open

	in.PipeAt("/help", "ann", d.Now().Add(time.Minute))
	fmt.Println(out.Read())
	// Output:
	// []
	// [/home=2]
}

func ExampleDriver_Advance() {
	b := stream.NewBuilder("site")
	sessions := b.Table("sessions", serde.String(), serde.String(), stream.TTL(time.Hour))

	d := streamtest.New(example{}, b)
	defer d.Log().Close()
	d.Input("sessions", serde.String(), serde.String()).Pipe("s1", "ann")
	fmt.Println(d.Map(sessions))

	d.Advance(2 * time.Hour)
	fmt.Println(d.Map(sessions))
	// Output:
	// map[s1:ann]
	// map[]
}
