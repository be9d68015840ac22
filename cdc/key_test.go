package cdc_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/cdc"
	"github.com/weir/weir/internal/schema"
)

func TestAKeyIsWrittenInTheTablesOrder(t *testing.T) {
	const want = `{"b":[1.50,"x"],"A \"1\"":7}`
	for _, key := range []cdc.Key{want, ` { "\u0041 \"1\"": 7, "b": [1.50, "x"] } `, cdc.KeyOf(`A "1"`, 7).And("b", []any{cdc.Decimal("1.50"), "x"})} {
		if got, err := cdc.Keys("b", `A "1"`).Append([]byte("before"), key); string(got) != "before"+want || err != nil {
			t.Errorf("%s: got %s, %v", key, got, err)
		}
	}
}

func TestAKeyThatWouldFindNothingIsAnError(t *testing.T) {
	keys := cdc.Keys("a", "b")
	for _, key := range []cdc.Key{``, `7`, `{}`, `{"a":1}`, `{"a":1,"a":2}`, `{"a":1,"B":2}`, `{"a":1,"b":2,"c":3}`, `{"a":1,"b":2}{}`} {
		if got, err := keys.Append(nil, key); err == nil {
			t.Errorf("%s was written as %s", key, got)
		}
	}
	if _, err := keys.Decode([]byte(`{"b":2,"a":1}`)); !strings.Contains(fmt.Sprint(err), "in that order") {
		t.Errorf("a table in another order gave %v", err)
	}
	if schema.Check(cdc.Keys()) == nil || schema.Check(cdc.Keys("a", "a")) == nil {
		t.Error("no columns, or one twice, were accepted")
	}

	times := cdc.KeyColumn[time.Time]("at")
	for text, fits := range map[string]bool{"2024-01-02": false, "2024-01-02T03:04:05": false, "2024-01-02T03:04:05.5Z": true} {
		if _, err := times.Decode([]byte(`{"at":"` + text + `"}`)); (err == nil) != fits {
			t.Errorf("%s: got %v", text, err)
		}
	}
	if _, err := cdc.KeyColumn[float64]("n").Decode([]byte(`{"n":1.50}`)); !strings.Contains(fmt.Sprint(err), "cdc.Decimal") {
		t.Errorf("a numeric key as a float gave %v", err)
	}
}
