package records

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/charmap"
)

// outcome reads input, and returns its records as "key value time; ", its notes and its error.
func outcome(input string, o Options) string {
	var got strings.Builder
	o.Note = func(note string) { got.WriteString(note + "; ") }
	var err error
	if o.Format == CSV {
		o, err = Survey(strings.NewReader(input), o)
	}
	if err == nil {
		err = Read(strings.NewReader(input), o, func(r Record) error {
			fmt.Fprintf(&got, "%s %s", r.Key, r.Value)
			if !r.Time.IsZero() {
				fmt.Fprintf(&got, " %d", r.Time.UnixMilli())
			}
			got.WriteString("; ")
			return nil
		})
	}
	if err != nil {
		return "ERROR " + err.Error()
	}
	return got.String()
}

func TestCSVAsSpreadsheetsSaveIt(t *testing.T) {
	const want = `Zoë {"id":"Zoë","zip":"02134","price":1234.5,"ok":true}; b {"id":"b","zip":"10001","price":null,"ok":false}; `
	const clean = "id,zip,price,ok\nZoë,02134,1234.5,true\nb,10001,,false\n"
	legacy, _ := charmap.Windows1252.NewEncoder().String(clean)
	for input, o := range map[string]Options{
		clean:                                                                 {},
		"\ufeff" + clean + ",,,\n\x1a":                                        {},
		strings.ReplaceAll(clean, "\n", "\r\n"):                               {},
		strings.ReplaceAll(clean, "\n", "\r"):                                 {},
		strings.ReplaceAll(clean, "\n", ",\n"):                                {},
		strings.ReplaceAll(clean, ",", "\t"):                                  {},
		strings.ReplaceAll(clean, ",", ", "):                                  {},
		"sep=:\n" + strings.ReplaceAll(clean, ",", ":"):                       {},
		"id;zip;price;ok\nZoë;02134;1.234,5;TRUE\nb;10001;;FALSE":             {},
		"id,zip,price,ok\n\"Zoë\",02134,\"1,234.5\",True\n\nb,10001,,False\n": {},
		"Report\n\n" + clean:                                                  {Sheet: Sheet{HeaderLine: 3}},
		legacy:                                                                {Encoding: charmap.Windows1252},
	} {
		o.Format, o.KeyField = CSV, "id"
		if got := outcome(input, o); !strings.HasSuffix(got, `has "02134"; `+want) {
			t.Errorf("%q:\n got %s\nwant %s", input, got, want)
		}
	}
}

func TestRead(t *testing.T) {
	csv, objects := Options{Format: CSV}, Options{Format: Objects, KeyField: "id"}
	for _, c := range []struct {
		o           Options
		input, want string
	}{
		{Options{}, `{"key":7, "value":{"b": 1.0, "a":"\u00e9"}, "time":"1970-01-01T01:00:01+01:00"}`, `7 {"b":1.0,"a":"\u00e9"} 1000; `},
		{Options{}, "\n" + `{"key":"a"}`, `ERROR line 2: there is no "value"`},
		{Options{}, `{"value":1,"value":2}`, "ERROR line 1: this is not valid JSON"},
		{Options{}, `{"value":1}{"value":2}`, "ERROR line 1: more text follows"},
		{Options{}, `{"value":`, "ERROR line 1: the JSON is cut short"},
		{Options{}, "{\"value\":\"\xe9\"}", "ERROR line 1: the text is not UTF-8"},
		{Options{}, "{\x00}\x00", "ERROR line 1: this looks like UTF-16"},
		{Options{}, `{"value":1,"value_format":"hex"}`, `ERROR line 1: the value: "hex" is not a format`},
		{Options{Format: Pairs, Separator: "::"}, "a::b::c\r\n::\n", "a b::c;  ; "},
		{Options{Format: Pairs, Separator: ":"}, "a:b\nc\n", `ERROR line 2: there is no ":"`},

		{objects, "[\n {\"id\": 1},\n {\n\"id\": \"b\"}\n]\n{\"id\":{\"n\": 3}}", `1 {"id":1}; b {"id":"b"}; {"n":3} {"id":{"n":3}}; `},
		{objects, "[{\"id\":1},\n\n{\"ID\":2}]", `ERROR line 3: the object has no field "id"`},
		{objects, "[{\"id\":1},\n2]", "ERROR line 2: 2 is not a JSON object"},
		{objects, "[{\"id\":1},\n{\"id\":2}", "ERROR line 2: the JSON is cut short"},
		{objects, "{\"id\":1}\n{\"id\":2\n{\"id\":3}\n", "ERROR line 2: this is not valid JSON"},
		{objects, "{\"id\":1}\n{\"id\":\"\xe9\"}\n", "ERROR line 2: the text is not UTF-8"},
		{Options{Format: Objects, KeyField: "user.id"}, `{"user":{"id":"u"}}`, `u {"user":{"id":"u"}}; `},

		{csv, "a,b\n\"x\r\ny \"\"z\"\"\",12345678901234567890\n", ` {"a":"x\ny \"z\"","b":12345678901234567890}; `},
		{csv, "a,b\n1,\"open\n2,3\n", "ERROR line 2: extraneous or missing"},
		{csv, "a,b\n\"1\n\",2\n3\n", "ERROR line 4: the row has 1 of the header's 2 cells"},
		{csv, "Report\na;b\n1;2\n", `ERROR line 2: cell 2, "b", has no name in the header`},
		{Options{Format: CSV, KeyField: "id"}, "ID,n\n(1),(5.25)\n2-,1.5-\n", `(1) {"ID":"(1)","n":-5.25}; 2- {"ID":"2-","n":-1.5}; `},
		{Options{}, `{"value":1,"time":"1970-01-01 01:00:01+0100"}`, " 1 1000; "},
		{csv, "a,a\n1,2\n", `ERROR line 1: the header has two columns named "a"`},
		{csv, "a\nZo\xeb\n", "ERROR line 2: the text is not UTF-8"},
		{csv, "PK\x03\x04", "ERROR line 1: this is a workbook"},
		{csv, "a;b\n1;1.234\n", `ERROR line 2: in column "b", 1.234 could be 1.234 or 1234`},
		{Options{Format: CSV, Sheet: Sheet{Decimal: ','}}, "a;b\n1;1.234\n", ` {"a":1,"b":1234}; `},
		{Options{Format: CSV, Sheet: Sheet{Text: []string{"b"}}}, "a;b\n1;1.234\n", ` {"a":1,"b":"1.234"}; `},
		{csv, "n\n1\nN/A\n", `column "n" is read as text, not numbers, because line 3 has "N/A";  {"n":"1"}; `},
	} {
		if got := outcome(c.input, c.o); !strings.HasPrefix(got, c.want) {
			t.Errorf("%q:\n got %s\nwant %s", c.input, got, c.want)
		}
	}
}

func TestTimes(t *testing.T) {
	for text, times := range map[string]Times{
		"1700000040000":                 {},
		"2023-11-14T22:14:00Z":          {},
		"14 Nov 2023 22:14:00":          {},
		"2023-11-14 22:14":              {},
		"2023/11/14 22:14:00.000":       {},
		"2023-11-14 23:14:00+01":        {},
		"2023-11-14 22:14:00 UTC":       {},
		"2023-11-14 22:14:00 +0000 UTC": {},
		"2023-11-14 17:14:00":           {Zone: time.FixedZone("", -5*3600)},
		"1700000040.0004":               {Layout: "unix"},
		"1700000040000000000":           {Layout: "unix-ns"},
		"14.11.2023 22:14":              {Layout: "2.1.2006 15:04"},
	} {
		if got, err := times.parse(text); err != nil || got.UnixMilli() != 1700000040000 {
			t.Errorf("%s gave %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"01/02/2024", "1700000040", "1700000040000000", "45292.5", "1969-12-31", ""} {
		if got, err := (Times{}).parse(text); err == nil {
			t.Errorf("%q was taken for %v", text, got)
		}
	}
}
