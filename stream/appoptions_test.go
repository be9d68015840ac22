package stream_test

import (
	"maps"
	"sync"
	"testing"
	"time"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/stream"
	"github.com/weir/weir/stream/streamtest"
	"github.com/weir/weir/table"
)

func TestABuildersOptionsHoldUnlessStartReplacesThem(t *testing.T) {
	log := newLog(t, 2, []string{"in"})
	check(log.Append(t.Context(), changelog.Record{Topic: "in", Key: []byte("a"), Value: []byte("no number")}))
	var mu sync.Mutex
	finished := map[table.Progress]int{}
	b := stream.NewBuilder("app", stream.SkipBadRecords(), stream.AppOption{},
		stream.OnRestore(func(table.Progress) { t.Error("the builder's function was called") }))
	counts := b.Stream("in", text, number).GroupByKey().Count("counts")
	app := caughtUp(t, b, log, stream.OnRestore(func(p table.Progress) {
		mu.Lock()
		defer mu.Unlock()
		if p.Finished {
			finished[p]++
		}
	}))
	for _, err := range app.View(counts).All(t.Context()) { // which waits for each restore
		check(err)
	}
	if check(app.Close()); app.Stats().Skipped != 1 {
		t.Errorf("got %+v", app.Stats())
	}
	want := map[table.Progress]int{{Table: "counts", Finished: true}: 1, {Table: "counts", Partition: 1, Finished: true}: 1}
	if !maps.Equal(finished, want) {
		t.Errorf("got %+v", finished)
	}
}

func TestADriverKeepsABuildersClockSkew(t *testing.T) {
	for closed, option := range []stream.AppOption{stream.MaxClockSkew(time.Minute), {}} {
		b := stream.NewBuilder("app", option)
		b.Stream("in", text, number).GroupByKey().Window(stream.Tumbling(time.Minute)).Count("counts").Final().
			To("out", stream.WindowedKeys(text), number)
		d := streamtest.New(t, b)
		d.Input("in", text, number).Pipe("a", 1)
		d.Input("in", text, number).PipeAt("a", 1, d.Now().Add(24*time.Hour))
		if got := d.Output("out", stream.WindowedKeys(text), number).Read(); len(got) != closed {
			t.Errorf("got %v, want %d windows closed", got, closed)
		}
	}
}
