package debezium_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/cdc"
	"github.com/weir/weir/cdc/debezium"
	"github.com/weir/weir/changelog"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/stream"
	"github.com/weir/weir/stream/streamtest"
	"github.com/weir/weir/table"
)

type message = streamtest.Record[*string, string]

const unchanged = "__debezium_unavailable_value"

func keyOf(id int) *string { return new(fmt.Sprintf(`{"id":%d}`, id)) }

// event returns an event of the row id, whose LSN follows a commit's.
func event(op string, id int, v string, commit any, lsn int) message {
	m := message{Key: keyOf(id), Value: fmt.Sprintf(`{"before":null,"after":{"id":%d,"v":%q},"op":%q,"source":{"sequence":"[%v,\"%d\"]"}}`, id, v, op, commit, lsn)}
	if op == "t" {
		m.Key = nil
	}
	return m
}

func tombstone(id int) message { return message{Key: keyOf(id), Tombstone: true} }

func withHeader(m message, name string) message {
	m.Headers = []changelog.Header{{Name: name, Value: []byte("{}")}}
	return m
}

// history has each kind of event that a replay could get wrong.
var history = []message{
	event("r", 1, "read", "null", 100),
	event("r", 2, "large", "null", 100),
	event("u", 1, "open during the snapshot", "null", 90),
	event("c", 3, "truncated", 110, 130),
	event("u", 3, "an earlier LSN in a later commit", 140, 120),
	event("t", 0, "", 150, 151),
	event("c", 2, "large", 160, 161),
	event("u", 2, unchanged, 170, 171),
	withHeader(event("d", 2, "", 180, 181), "__debezium.newkey"), tombstone(2),
	withHeader(event("c", 4, unchanged, 180, 181), "__debezium.oldkey"),
	event("c", 2, "again", 190, 191),
	event("u", 2, unchanged, 200, 201),
	event("c", 5, "gone", 210, 211),
	event("d", 5, "", 220, 221), tombstone(5),
}

const afterHistory = `{"id":2,"v":"again"} {"id":4,"v":"large"}`

type topology struct {
	*streamtest.Driver
	in   streamtest.Input[*string, string]
	rows stream.Table[cdc.Key, json.RawMessage]
}

func start(t *testing.T, config debezium.Config, opts ...streamtest.Option) topology {
	b := stream.NewBuilder("app")
	rows := debezium.Table(b, "events", cdc.Keys("id"), cdc.Rows[json.RawMessage](), config)
	rows.To("changes", cdc.Keys("id"), cdc.Rows[json.RawMessage]())
	d := streamtest.New(t, b, opts...)
	return topology{d, d.Input("events", serde.Nullable(serde.String()), serde.String()), rows}
}

func (p topology) String() string {
	var rows []string
	for _, row := range p.Rows(p.rows) {
		rows = append(rows, string(row.Value))
	}
	return strings.Join(rows, " ")
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// write applies messages with a writer of their own, and returns the copy's rows.
func write(t *testing.T, log *changelog.Log, config debezium.Config, messages []message) (string, error) {
	w, err := debezium.OpenWriter(t.Context(), log, "copy", config)
	check(t, err)
	for _, m := range messages {
		var key []byte
		if m.Key != nil {
			key = []byte(*m.Key)
		}
		err = cmp.Or(err, w.Apply(t.Context(), key, []byte(m.Value)))
	}
	check(t, w.Commit(t.Context()))
	check(t, w.Close())
	copied, failure := table.Follow(t.Context(), log, "copy", cdc.Keys("id"), serde.String(), table.NoCursor())
	check(t, failure)
	defer copied.Close()
	var rows []string
	for row, err := range copied.All(t.Context()) {
		check(t, err)
		rows = append(rows, row.Value)
	}
	return strings.Join(rows, " "), err
}

func openLog(t *testing.T) *changelog.Log {
	log, err := changelog.OpenMemory()
	check(t, err)
	t.Cleanup(func() { check(t, log.Close()) })
	return log
}

func TestAReplayedTailChangesNothing(t *testing.T) {
	p, log := start(t, debezium.Config{}), openLog(t)
	p.in.Send(history...)
	p.RestartCold()
	changes := p.Output("changes", cdc.Keys("id"), cdc.Rows[json.RawMessage]())
	changes.Read()
	for from := range history {
		if history[from].Tombstone {
			continue // A tombstone is sent again only with its delete.
		}
		// Nor does a row step back meanwhile.
		for _, part := range [][]message{history[from : from+1], history[from:]} {
			if p.in.Send(part...); p.String() != afterHistory || len(changes.Read()) != 0 {
				t.Fatalf("from event %d, the table changed, to %s", from, p)
			}
			if from == 0 && len(part) == 1 {
				continue // The copy is still empty.
			}
			if got, err := write(t, log, debezium.Config{}, part); got != afterHistory || err != nil {
				t.Fatalf("from event %d, the copy is %s, %v", from, got, err)
			}
		}
	}
}

func TestForms(t *testing.T) {
	values := func(values ...string) (messages []message) {
		for _, v := range values {
			messages = append(messages, message{Value: v})
		}
		return messages
	}
	byID := debezium.Config{Key: []string{"id"}}
	flat := debezium.Config{Key: []string{"id"}, Flattened: true}
	mysql := func(v, file string, pos, millis int) string {
		return fmt.Sprintf(`{"op":"u","after":{"id":1,"v":%q},"source":{"file":%q,"pos":%d,"row":0,"ts_ms":%d}}`, v, file, pos, millis)
	}
	for name, c := range map[string]struct {
		config   debezium.Config
		messages []message
		want     string
	}{
		"snapshot and open transaction": {debezium.Config{}, history[:3], `{"id":1,"v":"open during the snapshot"} {"id":2,"v":"large"}`},
		"LSNs go back":                  {debezium.Config{}, history[3:5], `{"id":3,"v":"an earlier LSN in a later commit"}`},
		"a tombstone alone":             {debezium.Config{}, []message{history[0], tombstone(1)}, ``},
		"binlog":                        {byID, values(mysql("new", "b.1000000", 4, 2), mysql("old", "b.999999", 9, 1)), `{"id":1,"v":"new"}`},
		"the source's log begins again": {byID, values(mysql("old", "b.7", 4, 1), mysql("new", "b.1", 4, 2)), `{"id":1,"v":"new"}`},
		"notices": {byID, values(`{"ts_ms":1}`, `null`, `{"op":"m","source":{},"message":{}}`, `{"payload":{"op":"c","after":{"id":1}}}`,
			`{"status":"END","id":"1:2","event_count":1,"data_collections":[]}`), `{"id":1}`},
		"an update of the key": {byID, values(`{"op":"c","after":{"id":1,"v":"a"}}`, `{"op":"u","before":{"id":1},"after":{"id":2,"v":"`+unchanged+`"}}`), `{"id":2,"v":"a"}`},
		"filled from before":   {byID, values(`{"op":"u","before":{"id":1,"v":"a"},"after":{"id":1,"v":"` + unchanged + `"}}`), `{"id":1,"v":"a"}`},
		"flattened": {flat, values(`{"id":1,"op":"d","payload":{},"__v":1,"__op":"c","__deleted":"false"}`, `{"id":2}`, `{"id":2,"__deleted":"true"}`),
			`{"id":1,"op":"d","payload":{},"__v":1}`},
		"not flattened":   {flat, history[:1], "ERROR a whole change event"},
		"flat by mistake": {byID, values(`{"id":1,"v":2}`), `ERROR no "op"`},
		"no earlier row":  {debezium.Config{}, history[7:8], `ERROR column "v" of the row {"id":2} holds a placeholder`},
		"no key":          {debezium.Config{}, values(history[0].Value), "ERROR no key columns"},
		"another key":     {debezium.Config{Key: []string{"v"}}, history[:1], `ERROR no key column "v"`},
		"keyless delete":  {byID, values(`{"op":"d","before":null}`), "ERROR names no row"},
	} {
		t.Run(name, func(t *testing.T) {
			p := start(t, c.config)
			failure := p.in.Try(c.messages...)
			copied, err := write(t, openLog(t), c.config, c.messages)
			if cause, bad := strings.CutPrefix(c.want, "ERROR "); bad {
				if !strings.Contains(fmt.Sprint(err), cause) || !strings.Contains(fmt.Sprint(failure), cause) || !strings.Contains(fmt.Sprint(failure), "offset 0") {
					t.Errorf("the errors are %v, and %v", err, failure)
				}
			} else if check(t, cmp.Or(failure, err)); copied != c.want || p.String() != c.want {
				t.Errorf("the copy is %s, and the table %s", copied, p)
			}
		})
	}
}

func TestATruncateNeedsOnePartition(t *testing.T) {
	p := start(t, debezium.Config{}, streamtest.Partitions(3))
	if err := p.in.Try(history[5]); !strings.Contains(fmt.Sprint(err), "3 partitions") {
		t.Error(err)
	}
}

func TestDeletedRowsAreForgotten(t *testing.T) {
	p := start(t, debezium.Config{})
	p.in.Send(history...)
	p.Advance(8 * 24 * time.Hour)
	if p.in.Send(history[13]); !strings.Contains(p.String(), "gone") {
		t.Errorf("the table is %s", p)
	}
}

func TestADeletedTopicLeavesNoPositions(t *testing.T) {
	log := openLog(t)
	_, err := write(t, log, debezium.Config{}, history)
	check(t, err)
	check(t, log.DeleteTopic(t.Context(), "copy"))
	if got, err := write(t, log, debezium.Config{}, history[1:2]); got != `{"id":2,"v":"large"}` {
		t.Error(got, err)
	}
}

// One table comes from events, and the other is a copy that is fed with structs.
func TestDeletesRetractFromJoinsAndAggregates(t *testing.T) {
	type Named struct{ V string }
	type Balance struct{ Cents int64 }
	b, id := stream.NewBuilder("app"), cdc.KeyColumn[int64]("id")
	sums := debezium.Table(b, "events", id, cdc.Rows[Named](), debezium.Config{}).
		Join("joined", b.Table("balances", id, cdc.Rows[Balance]()), func(n Named, b Balance) stream.Pair[string, int64] {
			return stream.Pair[string, int64]{Key: n.V, Value: b.Cents}
		}).
		GroupBy(func(_ int64, p stream.Pair[string, int64]) string { return p.Key }).
		Sum("sums", func(p stream.Pair[string, int64]) int64 { return p.Value })
	d := streamtest.New(t, b, streamtest.Partitions(3))
	events, balances := d.Input("events", serde.Nullable(serde.String()), serde.String()), d.Input("balances", id, cdc.Rows[Balance]())
	var created []message
	for i := range 10 {
		m := event("c", i, "a", 1, 2+i)
		m.Key = new(`{"schema":null,"payload":` + *m.Key + `}`) // which is placed elsewhere
		created = append(created, m)
		balances.Pipe(int64(i), Balance{1 << i})
	}
	events.Send(slices.Concat(created, []message{{Key: created[0].Key, Value: event("d", 0, "", 20, 21).Value}}, created)...)
	balances.Delete(1)
	if got := d.Map(sums); len(got) != 1 || got["a"] != 1020 {
		t.Error(got)
	}
}
