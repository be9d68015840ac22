package stream_test

import (
	"testing"
	"time"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/stream"
	"github.com/weir/weir/stream/streamtest"
)

func TestAZeroOptionAsksForNothing(t *testing.T) {
	b := stream.NewBuilder("app")
	rows := b.Table("in", text, text, stream.Option{})
	d := streamtest.New(t, b, nil, streamtest.AppOptions(stream.AppOption{}), streamtest.LogOptions(nil))
	d.Input("in", text, text).Pipe("k", "v")
	for _, err := range must(changelog.OpenTopic(patient(t), d.Log(), "in", text, text, nil)).Read(patient(t), nil) {
		check(err)
	}
	if value, _ := d.Get(rows, "k"); value != "v" {
		t.Errorf("the row is %q", value)
	}
}

func TestTimesReadBackInUTC(t *testing.T) {
	b := stream.NewBuilder("app")
	rows := b.Table("in", text, text)
	d := streamtest.New(t, b)
	at := d.Now().In(time.FixedZone("east", 3600))
	d.Input("in", text, text).PipeAt("k", "v", at)

	got := map[string]time.Time{"row": d.Rows(rows)[0].Time}
	for r, err := range d.Log().Read(patient(t), "in") {
		check(err)
		got["record"] = r.Time
	}
	for c, err := range d.App().View(rows).Watch(patient(t)) {
		check(err)
		got["change"] = c.Time
		break
	}
	for _, what := range []string{"row", "record", "change"} {
		if !got[what].Equal(at) || got[what].Location() != time.UTC {
			t.Errorf("the %s has the time %v, in %v", what, got[what], got[what].Location())
		}
	}
}
