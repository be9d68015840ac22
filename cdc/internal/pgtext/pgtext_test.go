package pgtext

import (
	"encoding/json/jsontext"
	"slices"
	"testing"
)

func arrayOf(k Kind) Type { return Type{Kind: Array, Element: &Type{Kind: k}, Delimiter: ','} }

var cases = []struct {
	typ        Type
	text, want string
}{
	{Type{}, "12345678\"\\\x1fé", `"12345678\"\\\u001fé"`},
	{Type{Kind: Number}, "-1e-05", "-1e-05"},
	{Type{Kind: Number}, "Infinity", `"Infinity"`},
	{Type{Kind: Bool}, "f", "false"},
	{Type{Kind: Bytes}, `\x00ff`, `"AP8="`},
	{Type{Kind: JSON}, `{"a": "\ud800", "a": 1.0}`, `{"a":"\ud800","a":1.0}`},
	{Type{Kind: Timestamp}, "0001-01-01 00:00:00+00 BC", `"0000-01-01T00:00:00Z"`},
	{Type{Kind: ZonedTime}, "23:30:00-01", `"00:30:00Z"`},
	{Type{Kind: Money, Scale: 2}, "-$1,234.50", "-1234.50"},
	{Type{Kind: Money}, "￥1,234", "1234"},
	{Type{Kind: Hstore}, `"a"=>"\"", "b"=>NULL`, `{"a":"\"","b":null}`},
	{arrayOf(Bytes), `{"\\x00",NULL}`, `["AA==",null]`},
	{arrayOf(JSON), `[0:0][0:1]={{"{\"a\": 1}",2}}`, `[[{"a":1},2]]`},
	{Type{Kind: Array, Element: &Type{}, Delimiter: ';'}, "{(1,1),(0,0);(2,2),(0,0)}", `["(1,1),(0,0)","(2,2),(0,0)"]`},
}

func TestValues(t *testing.T) {
	for _, c := range cases {
		if got := c.typ.Append(nil, []byte(c.text)); string(got) != c.want {
			t.Errorf("%s: got %s, want %s", c.text, got, c.want)
		}
	}
}

func FuzzAnyTextGivesJSON(f *testing.F) {
	for _, c := range cases {
		f.Add([]byte(c.text))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		for _, c := range cases {
			if got := jsontext.Value(c.typ.Append(nil, text)); !got.IsValid(Lenient) {
				t.Errorf("kind %d: %q gives %q", c.typ.Kind, text, got)
			}
		}
		e, cells := NewEncoder([]string{"a", "b"}, []Type{{}, arrayOf(Number)}, []int{0}), make([]Cell, 2)
		if SplitCopy(cells, slices.Clone(text)) == nil {
			row := e.AppendRow(nil, cells)
			cells[0].Form, cells[1].Form = Unchanged, Unchanged
			if !e.Fill(cells, row) || string(e.AppendRow(nil, cells)) != string(row) {
				t.Errorf("%q gives %q, which does not read back", text, row)
			}
		}
	})
}
