// Package wire is the console's HTTP protocol: its JSON, its errors, and a client.
//
// The console serves it. The typed client, the command's --url, and instances
// that forward reads to one another all speak it through a [Client].
package wire

import (
	"encoding/base64"
	"encoding/hex"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"strconv"

	jsonv1 "encoding/json"

	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/display"
	"github.com/weir/weir/internal/schema"
	"github.com/weir/weir/internal/store"
)

// JSON is how bodies are written and read. Users' values pass as they are.
var JSON = json.JoinOptions(json.Deterministic(true), jsonv1.FormatDurationAsNano(true),
	jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true), jsontext.PreserveRawStrings(true))

// The events of a scan or a watch.
const (
	EventRow     = "row"    // a present row
	EventEnd     = "end"    // a scan has sent all its rows
	EventSynced  = "synced" // a watch has, and changes follow
	EventPut     = "put"
	EventDelete  = "delete"
	EventFailure = "failure" // an Error, which is the last event
)

// A Table describes a table.
type Table struct {
	Name       string        `json:"name"`
	App        string        `json:"app,omitempty"`
	Topic      string        `json:"topic"`
	Partitions int           `json:"partitions"`
	Open       bool          `json:"open"` // or else it is loaded by its first read
	Key        schema.Format `json:"key"`
	Value      schema.Format `json:"value"`
	Indexes    []string      `json:"indexes"`
}

// A Topic describes a topic. A size is -1 where the log cannot tell.
type Topic struct {
	Name       string            `json:"name"`
	ID         string            `json:"id"`
	Compacted  bool              `json:"compacted"`
	Config     map[string]string `json:"config"`
	Bytes      int64             `json:"bytes"`
	Partitions []Extent          `json:"partitions"`
}

// An Extent is what one partition holds.
type Extent struct {
	Partition int   `json:"partition"`
	Start     int64 `json:"start"`
	End       int64 `json:"end"`
	Bytes     int64 `json:"bytes"`
}

// Topics lists topics.
type Topics struct {
	Topics []Topic `json:"topics"`
}

// A NewTopic asks for a topic.
type NewTopic struct {
	Name       string            `json:"name"`
	Partitions int               `json:"partitions,omitzero"`
	Config     map[string]string `json:"config,omitempty"`
}

// A Pair is a key and a value, as package display shows them.
type Pair struct {
	Key         jsontext.Value `json:"key,omitzero"`
	KeyFormat   display.Mark   `json:"key_format,omitempty"`
	Value       jsontext.Value `json:"value"`
	ValueFormat display.Mark   `json:"value_format,omitempty"`
}

// A Row is a table's row, as [Style.AppendRow] writes it.
type Row struct {
	ID string `json:"id,omitempty"` // the key's bytes in hex, unless the row is raw
	Pair
	Time int64 `json:"time"`
}

// A Record is one entry of a topic.
type Record struct {
	Pair
	Time      *int64 `json:"time,omitzero"`
	Headers   []Pair `json:"headers,omitempty"`
	Partition *int   `json:"partition,omitzero"`
	Offset    *int64 `json:"offset,omitzero"`
}

// Records are some of a topic's records.
type Records struct {
	Records []Record `json:"records"`
}

// A Stretch is records of one partition, with all that a reader needs to go on.
type Stretch struct {
	Records    []Record `json:"records"`
	Next       int64    `json:"next"`
	Floor      int64    `json:"floor"`
	End        int64    `json:"end"`
	Superseded int64    `json:"superseded"` // see driver.Superseder
}

// An Erasure names the keys to erase.
type Erasure struct {
	Keys      []string     `json:"keys"`
	KeyFormat display.Mark `json:"key_format,omitempty"`
}

// A Style is how keys and values are shown: decoded, or as base64 if it is raw.
type Style struct {
	schema.Topic
	Raw bool
}

type shower func([]byte, schema.Format, []byte) ([]byte, display.Mark)

func (s Style) show(dst []byte, plain shower, f schema.Format, data []byte) ([]byte, display.Mark) {
	switch {
	case data == nil:
		return append(dst, "null"...), display.Plain
	case s.Raw:
		return append(base64.StdEncoding.AppendEncode(append(dst, '"'), data), '"'), display.Base64
	}
	return plain(dst, f, data)
}

// AppendRow appends a [Row]. A nil value is a tombstone.
func (s Style) AppendRow(dst []byte, row store.Row) []byte {
	if dst = append(dst, '{'); !s.Raw {
		dst = append(hex.AppendEncode(append(dst, `"id":"`...), row.Key), `",`...)
	}
	dst, mark := s.show(append(dst, `"key":`...), display.Key, s.Key, NotNil(row.Key))
	if mark != display.Plain {
		dst = append(append(append(dst, `,"key_format":"`...), mark...), '"')
	}
	if dst, mark = s.show(append(dst, `,"value":`...), display.Value, s.Value, row.Value); mark != display.Plain {
		dst = append(append(append(dst, `,"value_format":"`...), mark...), '"')
	}
	return append(strconv.AppendInt(append(dst, `,"time":`...), row.Time, 10), '}')
}

// NotNil keeps what is empty from passing for null.
func NotNil(b []byte) []byte {
	if b == nil {
		return []byte{}
	}
	return b
}

func (s Style) pair(key, value []byte) (p Pair) {
	p.Key, p.KeyFormat = s.show(nil, display.Key, s.Key, key)
	p.Value, p.ValueFormat = s.show(nil, display.Value, s.Value, value)
	return p
}

// headerFormats show a header's name and value as text.
var headerFormats = schema.Topic{Value: schema.Opaque(schema.SerdeString)}

// Show returns a record as it is sent. It shares no memory with r.
func (s Style) Show(r batch.Record, partition int) Record {
	shown := Record{Pair: s.pair(r.Key, r.Value), Time: new(r.Time), Partition: &partition, Offset: new(r.Offset)}
	for name, value := range r.Headers.All() {
		shown.Headers = append(shown.Headers, Style{headerFormats, s.Raw}.pair([]byte(name), value))
	}
	return shown
}

// Parse returns the bytes of a pair, with nil for null.
func (p Pair) Parse(formats schema.Topic) (key, value []byte, err error) {
	if p.Value == nil {
		return nil, nil, fmt.Errorf(`there is no "value": to delete the key, write "value":null`)
	}
	if p.Key != nil && p.Key.Kind() != 'n' {
		if key, err = display.ParseKey(formats.Key, p.Key, p.KeyFormat); err != nil {
			return nil, nil, fmt.Errorf("the key: %w", err)
		}
	}
	if p.Value.Kind() != 'n' {
		if value, err = display.ParseValue(formats.Value, p.Value, p.ValueFormat); err != nil {
			return nil, nil, fmt.Errorf("the value: %w", err)
		}
	}
	return key, value, nil
}

// Parse undoes [Style.Show]. A record with no time gets now.
func (r Record) Parse(formats schema.Topic, now int64) (parsed batch.Record, err error) {
	if parsed.Key, parsed.Value, err = r.Pair.Parse(formats); err != nil {
		return parsed, err
	}
	if parsed.Time = now; r.Time != nil {
		parsed.Time = *r.Time
	}
	if r.Offset != nil {
		parsed.Offset = *r.Offset
	}
	for i, h := range r.Headers {
		name, value, err := h.Parse(headerFormats)
		if err != nil || name == nil {
			return parsed, fmt.Errorf(`header %d is not an object with a "key" and a "value" that are strings`, i)
		}
		parsed.Headers = parsed.Headers.With(string(name), value)
	}
	return parsed, nil
}
