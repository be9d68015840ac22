package display_test

import (
	"bytes"
	"encoding/json/jsontext"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/display"
	"github.com/weir/weir/internal/ordered"
	"github.com/weir/weir/internal/schema"
	"github.com/weir/weir/serde"
)

type stored struct {
	format schema.Format
	data   []byte
}

func raw(data string) stored { return stored{data: []byte(data)} }

func with[T any](s serde.Serde[T], v T) stored {
	data, err := s.Append([]byte{}, v)
	if err != nil {
		panic(err)
	}
	return stored{schema.Of(s), data}
}

// held returns a list of bytes, which are known to be in a format.
func held(s stored) stored {
	list := with(serde.MsgPack[[][]byte](), [][]byte{s.data})
	list.format.Shape.Elem.Holds = &s.format
	return list
}

type (
	node struct {
		At    time.Time
		Blob  []byte
		Ratio float32
		ByID  map[int]string
		Loose any
		Next  *node
	}
	key struct {
		Name string
		N    int8
		On   bool
		F    float64
		At   time.Time
		ID   [16]byte
	}
)

var (
	noon     = time.Date(2024, 1, 2, 12, 0, 0, 0, time.FixedZone("", 3600))
	versions = serde.Versioned(serde.MsgPack[int]()).Upgrade(serde.String(), func(int) (string, error) { return "", nil })
	values   = map[string]stored{
		`{"b":1.50,"a":"\u00e9"}`: raw(`{"b":1.50,"a":"\u00e9"}`),
		`"{\"a\": 1}" text`:       raw(`{"a": 1}`),
		`"null" text`:             raw("null"),
		`"" text`:                 raw(""),
		`"//4B" base64`:           raw("\xff\xfe\x01"),
		`"null"`:                  with(serde.String(), "null"),
		`-7`:                      with(serde.Int64(), -7),
		`"wA==" base64`:           with(serde.MsgPack[*int](), nil),
		`"xAEB" base64`:           with(serde.MsgPack[any](), any([]byte{1})),
		`"new"`:                   with(versions, "new"),
		`[{"a":1}]`:               held(with(serde.MsgPack[map[string]int](), map[string]int{"a": 1})),
		`[-7]`:                    held(with(serde.Int64(), -7)),
		`["eA=="]`:                held(with(serde.String(), "x")),
		`["BQ=="]`:                held(stored{schema.Of(versions), []byte{5}}),
		`["/w=="]`:                held(raw("\xff")),
		`5 v1`:                    {schema.Of(versions), []byte{5}},
		`{"At":"0001-01-01T00:00:00Z","Blob":"AQ==","Ratio":0.1,"ByID":{"-1":"a"},"Loose":[1,2.0,{"k":null}],` +
			`"Next":{"At":"2024-01-02T12:00:00+01:00","Blob":null,"Ratio":"+Inf","ByID":null,"Loose":null,"Next":null}}`: with(serde.MsgPack[node](), node{
			Blob: []byte{1}, Ratio: 0.1, ByID: map[int]string{-1: "a"}, Loose: []any{1, 2.0, map[string]any{"k": nil}},
			Next: &node{At: noon, Ratio: float32(math.Inf(1))},
		}),
	}
	keys = map[string]stored{
		`"123"`:         raw("123"),
		`""`:            raw(""),
		`{"id":7}`:      raw(`{"id":7}`),
		`"{\"id\": 7}"`: raw(`{"id": 7}`),
		`"/w==" base64`: with(serde.String(), "\xff"),
		`"quoted"`:      with(serde.JSON[string](), "quoted"),
		`{"Name":"a\u0000","N":-3,"On":true,"F":2.5,"At":"2024-01-02T11:00:00Z","ID":"01000000-0000-0000-0000-000000000000"}`: with(
			serde.Ordered[key](), key{"a\x00", -3, true, 2.5, noon, [16]byte{1}}),
		`{"key":"NZ","start":"1970-01-01T00:01:00Z","end":"1970-01-01T00:02:00Z"}`: {
			schema.Windowed(schema.Of(serde.String())),
			ordered.AppendInt64(ordered.AppendInt64(ordered.AppendString(nil, "NZ"), 60_000), 120_000),
		},
		`{"key":"AU","start":"1970-01-01T00:01:00Z","end":"1970-01-01T00:02:00Z"}`: {
			schema.WindowedByEnd(schema.Of(serde.String())),
			ordered.AppendInt64(ordered.AppendString(ordered.AppendInt64(nil, 120_000), "AU"), 60_000),
		},
		`{"key":"NZ","time":"1970-01-01T00:01:00Z","number":7}`: {
			schema.Numbered(schema.Of(serde.String())),
			ordered.AppendInt64(ordered.AppendInt64(ordered.AppendString(nil, "NZ"), 60_000), 7),
		},
	}
)

func TestShownAndReadBack(t *testing.T) {
	for _, side := range []struct {
		cases map[string]stored
		show  func([]byte, schema.Format, []byte) ([]byte, display.Mark)
		parse func(schema.Format, []byte, display.Mark) ([]byte, error)
	}{{values, display.Value, display.ParseValue}, {keys, display.Key, display.ParseKey}} {
		for want, s := range side.cases {
			json, mark := side.show([]byte("> "), s.format, s.data)
			if got := strings.TrimSpace(fmt.Sprintf("%s %s", json, mark)); got != "> "+want {
				t.Errorf("got %s, want > %s", got, want)
			}
			if back, err := side.parse(s.format, json[2:], mark); err != nil || back == nil || !bytes.Equal(back, s.data) {
				t.Errorf("%s came back as %q, %v, want %q", want, back, err, s.data)
			}
		}
	}
}

func TestTypedKey(t *testing.T) {
	for text, want := range map[string]stored{
		"user_123":                  with(serde.String(), "user_123"),
		"123":                       with(serde.JSON[string](), "123"),
		"-42":                       with(serde.Ordered[int](), -42),
		"2024-01-02T12:00:00+01:00": with(serde.Ordered[time.Time](), noon),
		`{"B": 2, "A": 1}`:          with(serde.Ordered[struct{ A, B int }](), struct{ A, B int }{1, 2}),
	} {
		if got, err := display.TypedKey(want.format, text, display.Plain); err != nil || !bytes.Equal(got, want.data) {
			t.Errorf("%s gave %q, %v, want %q", text, got, err, want.data)
		}
	}
}

func TestJSONOfAnotherTypeIsRefused(t *testing.T) {
	for json, want := range map[string]string{
		`{"Ratoi":1}`:         `the member "Ratoi"`,
		`{"Next":{"At":"x"}}`: "field Next: field At",
		`{"ByID":{"x":"y"}}`:  "the type int64",
		`[1]`:                 "as a JSON object",
	} {
		if _, err := display.ParseValue(schema.Of(serde.MsgPack[node]()), []byte(json), display.Plain); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s gave %v, want %q", json, err, want)
		}
	}
}

func FuzzValue(f *testing.F) {
	var formats []schema.Format
	for _, cases := range []map[string]stored{values, keys} {
		for _, s := range cases {
			f.Add(s.data)
			formats = append(formats, s.format)
		}
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, format := range formats {
			if json, _ := display.Value(nil, format, data); !jsontext.Value(json).IsValid(jsontext.AllowDuplicateNames(true)) {
				t.Fatalf("%s showed %x as %s", format.Serde, data, json)
			}
			_, _ = display.ParseValue(format, data, display.Plain)
		}
		json, mark := display.Value(nil, schema.Format{}, data)
		if back, err := display.ParseValue(schema.Format{}, json, mark); err != nil || !bytes.Equal(back, data) {
			t.Fatalf("%x came back as %x, %v", data, back, err)
		}
	})
}
