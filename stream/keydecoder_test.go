package stream

import (
	"strings"
	"testing"

	"github.com/weir/weir/serde"
)

func TestKeptKeysNeverChange(t *testing.T) {
	decode := keyDecoder(serde.String())
	var kept, want []string
	var buffer []byte
	for i := range 500 {
		want = append(want, strings.Repeat(string(rune('a'+i%26)), i%(2*shortBytes)))
		buffer = append(buffer[:0], want[i]...)
		key, err := decode(buffer)
		if err != nil {
			t.Fatal(err)
		}
		kept = append(kept, key)
	}
	for i := range kept {
		if kept[i] != want[i] {
			t.Fatalf("key %d is now %q, not %q", i, kept[i], want[i])
		}
	}
}
