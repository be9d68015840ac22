package events

import (
	"strings"
	"testing"
)

func TestLogicalTypes(t *testing.T) {
	const connect, dbz = `"name":"org.apache.kafka.connect.data.`, `"name":"io.debezium.`
	for _, c := range [][3]string{
		{connect + `Decimal","parameters":{"scale":"2"}`, `"C+o="`, `30.50`},
		{connect + `Decimal","parameters":{"scale":"2"}`, `"AIA="`, `1.28`},
		{connect + `Decimal","parameters":{"scale":"2"}`, `"+Q=="`, `-0.07`},
		{connect + `Decimal","parameters":{"scale":"-2"}`, `"DA=="`, `1200`},
		{connect + `Decimal","parameters":{"scale":"2"}`, `1.50`, `1.50`},
		{connect + `Decimal"`, `"C+o="`, `ERROR scale`},
		{connect + `Decimal","parameters":{"scale":"2000000000"}`, `"C+o="`, `ERROR scale`},
		{connect + `Decimal","parameters":{"scale":"2"}`, `"1.5"`, `ERROR not base64`},
		{dbz + `data.VariableScaleDecimal"`, `{"scale":6,"value":"AQ=="}`, `0.000001`},
		{`"type":"string","parameters":{"__debezium.source.column.type":"NUMERIC"}`, `"NAN"`, `"NaN"`},
		{dbz + `time.Date"`, `-735160`, `"-0043-03-15"`},
		{dbz + `time.Date"`, `2146033979`, `"infinity"`},
		{dbz + `time.Date"`, `"soon"`, `ERROR column "c": "soon" is not the whole number`},
		{dbz + `time.Time"`, `86400000`, `"24:00:00"`},
		{dbz + `time.MicroTime"`, `-11045500000`, `"-03:04:05.5"`},
		{dbz + `time.Timestamp"`, `-1`, `"1969-12-31T23:59:59.999"`},
		{dbz + `time.Timestamp"`, `-9223372036832400000`, `"-infinity"`},
		{dbz + `time.MicroTimestamp"`, `9223372036825200000`, `"infinity"`},
		{dbz + `time.NanoTimestamp"`, `1704164645123456789`, `"2024-01-02T03:04:05.123456789"`},
		{dbz + `time.ZonedTimestamp"`, `"2024-01-02T03:04:50.000000Z"`, `"2024-01-02T03:04:50Z"`},
		{dbz + `time.ZonedTimestamp"`, `"2024-01-02T08:34:05.5+05:30"`, `"2024-01-02T03:04:05.5Z"`},
		{dbz + `time.MicroDuration"`, `-93600500000`, `"PT-26H-0.5S"`},
		{dbz + `time.Interval"`, `"P0Y0M10DT0H0M0S"`, `"P10D"`},
		{dbz + `time.Interval"`, `"P0Y0M0DT0H0M0S"`, `"PT0S"`},
		{dbz + `data.Json"`, `"{\"b\": \"]\\\\\", \"b\": 1.0}"`, `{"b":"]\\","b":1.0}`},
		{dbz + `data.Bits","parameters":{"length":"11"}`, `"AgI="`, `"01000000010"`},
		{`"type":"double"`, `1.0E10`, `10000000000`},
		{`"type":"double"`, `1.5E-7`, `1.5e-07`},
		{`"type":"array","items":{` + connect + `Date"}`, `[0,null]`, `["1970-01-01",null]`},
		{`"type":"array","items":{` + connect + `Date"}`, `[]`, `[]`},
		{`"type":"int64"`, `9007199254740993`, `9007199254740993`},
	} {
		d, _ := NewDecoder(Options{Key: []string{"id"}, Flattened: true})
		e, err := d.Decode(nil, []byte(`{"schema":{"type":"struct","fields":[{"field":"c",`+c[0]+`}]},"payload":{"id":1,"c":`+c[1]+`}}`))
		if cause, bad := strings.CutPrefix(c[2], "ERROR "); bad || err != nil {
			if !bad || err == nil || !strings.Contains(err.Error(), cause) {
				t.Errorf("%s: error %v", c, err)
			}
		} else if got := string(e.row.get("c")); got != c[2] {
			t.Errorf("%s: got %s", c, got)
		}
	}
}

func TestPlaceholdersAsDebeziumSendsThem(t *testing.T) {
	forms, _ := placeholders(DefaultPlaceholder)
	for _, form := range []string{
		`["X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=="]`, `["b68a35a7-17ad-35b3-af2a-ae46edb4545a"]`,
		`"{\"__debezium_unavailable_value\":\"__debezium_unavailable_value\"}"`,
		`[95,95,100,101,98,101,122,105,117,109,95,117,110,97,118,97,105,108,97,98,108,101,95,118,97,108,117,101]`,
	} {
		if !forms[form] {
			t.Errorf("%s is not known", form)
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(`{"id":1}`, `{"schema":{"type":"struct","fields":[null,{"field":"after","fields":[{"field":"a","items":{}}]}]},"payload":{"op":"c","after":{"a":[{},"\""]},"source":{"sequence":"[1]"}}}`)
	f.Add(`7`, `{"op":"d","before":{},"source":{"file":"."}}`)
	f.Fuzz(func(t *testing.T, key, val string) {
		for _, o := range []Options{{}, {Raw: true}, {Key: []string{"id"}, Flattened: true}} {
			d, _ := NewDecoder(o)
			if e, err := d.Decode([]byte(key), []byte(val)); err == nil && e.Key != nil {
				if _, err := parse(e.Key); err != nil && d.Raw {
					t.Fatalf("the key %s: %v", e.Key, err)
				}
			}
		}
	})
}
