package stresstest

import (
	"bytes"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/stream"
	"github.com/weir/weir/table"
)

func says(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) || len(err.Error()) > 2000 {
			t.Errorf("got %.3000v, want a short error that says %q", err, part)
		}
	}
}

func TestWhatIsPastALimitIsRefusedInLittleMemory(t *testing.T) {
	ctx, log := patient(t), openFolder(t, t.TempDir(), changelog.ManualCompaction())
	check(t, log.CreateTopic(ctx, "in", changelog.TopicConfig{}))
	huge := make([]byte, 200<<20)
	appending := func(r changelog.Record) func() error {
		r.Topic = "in"
		return func() error { return log.Append(ctx, r) }
	}
	decoding := func(s serde.Serde[any], data []byte) func() error {
		return func() error { return last(s.Decode(data)) }
	}
	for name, c := range map[string]struct {
		try  func() error
		says string
	}{
		"key":            {appending(changelog.Record{Key: huge}), "max.message.bytes"},
		"value":          {appending(changelog.Record{Value: huge}), "max.message.bytes"},
		"header":         {appending(changelog.Record{Headers: []changelog.Header{{Name: "h", Value: huge}}}), "max.message.bytes"},
		"msgpack depth":  {decoding(serde.MsgPack[any](), bytes.Repeat([]byte{0x91}, 1<<20)), "1000"},
		"msgpack length": {decoding(serde.MsgPack[any](), []byte{0xdd, 0xff, 0xff, 0xff, 0xff}), "MessagePack"},
		"JSON depth":     {decoding(serde.JSON[any](), bytes.Repeat([]byte{'['}, 1<<20)), "depth"},
		"partitions":     {func() error { return log.CreateTopic(ctx, "wide", changelog.TopicConfig{Partitions: 1 << 30}) }, "1024"},
		"name":           {func() error { return log.CreateTopic(ctx, strings.Repeat("x", 1<<20), changelog.TopicConfig{}) }, "249"},
	} {
		t.Run(name, func(t *testing.T) {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			says(t, c.try(), c.says)
			runtime.ReadMemStats(&after)
			if taken := after.TotalAlloc - before.TotalAlloc; taken > 16<<20 {
				t.Errorf("refusing it took %d bytes", taken)
			}
		})
	}
	if n, err := drain(log.Read(ctx, "in")); n != 0 || err != nil {
		t.Errorf("%d records went in: %v", n, err)
	}
}

func TestALogHasALimitOfPartitions(t *testing.T) {
	ctx, log := patient(t), openFolder(t, t.TempDir(), changelog.ManualCompaction())
	for i := range 64 {
		check(t, log.CreateTopic(ctx, fmt.Sprint("topic", i), changelog.TopicConfig{Partitions: 1024}))
	}
	says(t, log.CreateTopic(ctx, "more", changelog.TopicConfig{}), `"more"`, "65536")
	check(t, log.DeleteTopic(ctx, "topic0"))
	check(t, log.CreateTopic(ctx, "more", changelog.TopicConfig{}))
}

func TestARowThatOutgrowsARecordIsNamed(t *testing.T) {
	ctx, log := patient(t), openFolder(t, t.TempDir())
	piece := strings.Repeat("x", 600<<10)
	tooLarge := func(err error) {
		t.Helper()
		says(t, err, "the-key", "max.message.bytes")
		if !errors.Is(err, changelog.ErrTooLarge) {
			t.Errorf("%v is not ErrTooLarge", err)
		}
	}

	rows, err := table.Open(ctx, log, "rows", text, text)
	check(t, err)
	grow := func(row string, _ bool) (string, bool, error) { return row + piece, true, nil }
	check(t, rows.Update(ctx, "the-key", grow))
	tooLarge(rows.Update(ctx, "the-key", grow))
	if row, _, err := rows.Get(ctx, "the-key"); row != piece || err != nil {
		t.Errorf("the row now has %d bytes: %v", len(row), err)
	}

	in, err := changelog.OpenTopic(ctx, log, "in", text, text)
	check(t, err)
	check(t, errors.Join(in.Put(ctx, "the-key", piece), in.Put(ctx, "the-key", piece)))
	b := stream.NewBuilder("app")
	b.Stream("in", text, text).GroupByKey().Reduce("all", func(a, b string) string { return a + b })
	app, err := b.Start(ctx, log)
	check(t, err)
	tooLarge(app.Wait(ctx))
}
