package registry_test

import (
	"errors"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/twmb/avro"
	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/weir/weir/cdc"
	"github.com/weir/weir/cdc/debezium"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/serde/registry"
	"github.com/weir/weir/stream"
	"github.com/weir/weir/stream/streamtest"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// newClient returns a client whose next requests fail, as many as outage holds.
func newClient(t *testing.T) (client *sr.Client, outage *atomic.Int64) {
	fake := srfake.New()
	t.Cleanup(fake.Close)
	outage = new(atomic.Int64)
	return must(sr.NewClient(sr.URLs(fake.URL()), sr.PreReq(func(*http.Request) error {
		if outage.Add(-1) >= 0 {
			return errors.New("connection refused")
		}
		return nil
	}))), outage
}

func TestAvroEvolvesBothWays(t *testing.T) {
	client, outage := newClient(t)
	v1, v2 := registry.Avro[User](client, "users", userV1), registry.Avro[User](client, "users", userV2)
	older, newer := must(v1.Append(nil, User{Name: "Ada"})), must(v2.Append(nil, User{"Bo", "pro"}))
	if string(older) != "\x00\x00\x00\x00\x01\x06Ada" || must(v2.Decode(older)) != (User{"Ada", "free"}) || must(v1.Decode(newer)) != (User{Name: "Bo"}) {
		t.Errorf("%q and %q were misread", older, newer)
	}
	for _, bad := range []string{"", "{}", "\x00\x00\x00\x00\x63", string(older[:6])} {
		if _, err := v2.Decode([]byte(bad)); err == nil || errors.Is(err, serde.ErrUnavailable) {
			t.Errorf("%q: %v", bad, err)
		}
	}
	outage.Store(100)
	must(v2.Decode(older))
	if _, err := registry.Avro[User](client, "users", userV1).Append(nil, User{}); !errors.Is(err, serde.ErrUnavailable) {
		t.Error(err)
	}
}

func TestAvroReferences(t *testing.T) {
	client, _ := newClient(t)
	must(client.CreateSchema(t.Context(), "user", sr.Schema{Schema: userV1}))
	list := must(client.CreateSchema(t.Context(), "list", sr.Schema{
		Schema: `{"type":"array","items":"User"}`, References: []sr.SchemaReference{{Name: "User", Subject: "user", Version: 1}},
	}))
	users := must(registry.Avro[[]User](client, "list", `{"type":"array","items":`+userV2+`}`).Decode([]byte{0, 0, 0, 0, byte(list.ID), 2, 2, 'A', 0}))
	if len(users) != 1 || users[0] != (User{"A", "free"}) {
		t.Error(users)
	}
}

func TestProtobufFraming(t *testing.T) {
	client, _ := newClient(t)
	s := registry.Protobuf[*wrapperspb.Int64Value](client, "numbers", `syntax = "proto3"; message A {} message B {} message Int64Value { int64 value = 1; }`)
	// It is the third message of its file.
	if data := must(s.Append(nil, wrapperspb.Int64(7))); string(data) != "\x00\x00\x00\x00\x01\x02\x04\x08\x07" || must(s.Decode(data)).Value != 7 {
		t.Errorf("%q", data)
	}
}

func TestDebeziumInAvroOutlastsAnOutage(t *testing.T) {
	const keySchema = `{"type":"record","name":"Key","fields":[{"name":"id","type":"int"}]}`
	const valueSchema = `{"type":"record","name":"Envelope","fields":[
		{"name":"before","type":["null",{"type":"record","name":"Value","fields":[{"name":"id","type":"int"},
			{"name":"price","type":["null",{"type":"bytes","logicalType":"decimal","precision":9,"scale":2,
				"connect.name":"org.apache.kafka.connect.data.Decimal","connect.parameters":{"scale":"2"}}]},
			{"name":"day","type":{"type":"int","connect.name":"io.debezium.time.Date"}},
			{"name":"ratios","type":{"type":"array","items":"float"}}]}]},
		{"name":"after","type":["null","Value"]},{"name":"op","type":"string"}]}`
	client, outage := newClient(t)
	frame := func(subject, schema string, v map[string]any) []byte {
		id := must(client.CreateSchema(t.Context(), subject, sr.Schema{Schema: schema})).ID
		return must(avro.MustParse(schema).AppendEncode([]byte{0, 0, 0, 0, byte(id)}, v))
	}
	key := frame("key", keySchema, map[string]any{"id": 1})
	value := frame("value", valueSchema, map[string]any{"op": "c", "before": nil,
		"after": map[string]any{"id": 1, "price": []byte{0xff, 0x6a}, "day": 19724, "ratios": []float32{0.1}}})

	b := stream.NewBuilder("app")
	rows := debezium.Table(b, "events", cdc.Keys("id"), serde.String(), debezium.Config{ToJSON: registry.ConnectAvro(client)})
	d := streamtest.New(t, b, streamtest.AppOptions(stream.SkipBadRecords()))
	in := d.Input("events", serde.Bytes(), serde.Bytes())
	outage.Store(3)
	in.Pipe(key, value)
	if row, _ := d.Get(rows, `{"id":1}`); row != `{"id":1,"price":-1.50,"day":"2024-01-02","ratios":[0.1]}` || outage.Load() >= 0 {
		t.Errorf("the row is %s, with %d failures to come", row, outage.Load())
	}
	if in.Delete(key); len(d.Rows(rows)) != 0 {
		t.Error("the tombstone deleted nothing")
	}
}
