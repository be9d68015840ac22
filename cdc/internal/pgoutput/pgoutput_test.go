package pgoutput

import (
	"bytes"
	"slices"
	"testing"

	"github.com/jackc/pglogrepl"

	"github.com/weir/weir/cdc/internal/pgtext"
)

func FuzzUpdatesAgreeWithPglogrepl(f *testing.F) {
	f.Add([]byte("\x00\x00\x00\x07K\x00\x02t\x00\x00\x00\x011nN\x00\x02t\x00\x00\x00\x012u"))
	f.Add([]byte("\x00\x00\x00\x07N\x00\x01t\xff\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, body []byte) {
		message := append([]byte("U"), body...)
		var c Change
		if c.Parse(message) != nil {
			return
		}
		parsed, err := ParseOther(message)
		if err != nil {
			t.Fatal(err)
		}
		if !slices.EqualFunc(c.New, parsed.(*pglogrepl.UpdateMessage).NewTuple.Columns, func(got pgtext.Cell, want *pglogrepl.TupleDataColumn) bool {
			return byte(got.Form) == want.DataType && bytes.Equal(got.Data, want.Data)
		}) {
			t.Errorf("%q gives %v", message, c.New)
		}
	})
}
