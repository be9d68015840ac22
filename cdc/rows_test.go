package cdc_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/cdc"
)

func TestARowSurvivesARoundTrip(t *testing.T) {
	type row struct {
		F float32
		D cdc.Decimal
		T time.Time
		A any
		B []byte
	}
	rows := cdc.Rows[row]()
	r, err := rows.Decode([]byte(`{"f":"-Infinity","d":"NaN","t":"2024-01-02","a":[1.10,12345678901234567890],"b":"AP8=","other":{"x":1,"x":2}}`))
	if err != nil {
		t.Fatal(err)
	}
	data, err := rows.Append(nil, r)
	if want := `{"F":"-Infinity","D":"NaN","T":"2024-01-02T00:00:00Z","A":[1.10,12345678901234567890],"B":"AP8="}`; string(data) != want || err != nil {
		t.Errorf("got %s, %v, want %s", data, err, want)
	}
}

func TestWhatDoesNotFitIsAnError(t *testing.T) {
	type row struct {
		UserID int8
		At     *time.Time
	}
	for data, want := range map[string]string{
		`{"user_id":300}`:               `column "user_id"`,
		`{"user_id":1.5}`:               `column "user_id"`,
		`{"user":1}`:                    "no column for UserID",
		`{"user_id":1,"userid":2}`:      "second",
		`{"user_id":1,"at":"infinity"}`: "as a string",
		`{"user_id":1}{}`:               "more follows",
		`null`:                          "not a JSON object",
	} {
		if _, err := cdc.Rows[row]().Decode([]byte(data)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %q", data, err, want)
		}
	}
	if id, err := cdc.KeyColumn[int]("id").Decode([]byte(`{"id":1,"line":2}`)); err == nil {
		t.Errorf("a composite key was read as %d", id)
	}
	if _, err := cdc.Keys("id").Append(nil, cdc.KeyOf("id", func() {})); err == nil {
		t.Error("a function was taken as a key")
	}
	if cents, ok := cdc.Decimal("1.005").Units(2); ok {
		t.Errorf("1.005 is %d cents", cents)
	}
}
