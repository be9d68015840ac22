package records

import (
	"bytes"
	"encoding/json"
	"testing"

	"github.com/weir/weir/internal/schema"
)

func readAll(input []byte, o Options) (all []Record, err error) {
	if o.Format == CSV {
		if o, err = Survey(bytes.NewReader(input), o); err != nil {
			return nil, err
		}
	}
	err = Read(bytes.NewReader(input), o, func(r Record) error {
		all = append(all, r)
		return nil
	})
	return all, err
}

// Whatever is read, in any format, is printed as a line that reads back the same.
func FuzzRead(f *testing.F) {
	f.Add([]byte(`{"key":"a","value":{"n":1.50},"time":5,"headers":{"h":"v"}}`), uint8(Envelopes))
	f.Add([]byte("a:null\r\nb:\n"), uint8(Pairs))
	f.Add([]byte(`[{"id":1},{"id":"é"}]`), uint8(Objects))
	f.Add([]byte("id;n\n1;\"2,5\"\n"), uint8(CSV))
	f.Add([]byte("{\"id\":1}\t{\"op\":\"c\"}\n"), uint8(Messages))
	f.Fuzz(func(t *testing.T, input []byte, format uint8) {
		records, _ := readAll(input, Options{Format: Format(format) % (Messages + 1), Separator: ":"})
		for _, r := range records {
			line := AppendRow(nil, schema.Topic{}, r.Key, r.Value)
			again, err := readAll(line, Options{})
			if err != nil || !json.Valid(line) || len(again) != 1 || !same(again[0].Key, r.Key) || !same(again[0].Value, r.Value) {
				t.Fatalf("%q and %q were printed as %s, and read back as %q: %v", r.Key, r.Value, line, again, err)
			}
		}
	})
}

func same(a, b []byte) bool { return bytes.Equal(a, b) && (a == nil) == (b == nil) }
