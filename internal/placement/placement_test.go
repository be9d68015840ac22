package placement

import (
	"fmt"
	"hash/fnv"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestKeysLandWhereOtherClientsPutThem(t *testing.T) {
	sarama := kgo.SaramaCompatHasher(func(key []byte) uint32 {
		h := fnv.New32a()
		h.Write(key)
		return h.Sum32()
	})
	java := kgo.StickyKeyPartitioner(nil).ForTopic("t")
	for i := range 2000 {
		key, n := fmt.Appendf(nil, "%0*d", i%11, i), i%13+1
		if got, want := Murmur2(key, n), java.Partition(&kgo.Record{Key: key}, n); got != want {
			t.Fatalf("Murmur2(%q, %d) = %d, want %d", key, n, got, want)
		}
		if got, want := Sarama(key, n), sarama(key, n); got != want {
			t.Fatalf("Sarama(%q, %d) = %d, want %d", key, n, got, want)
		}
	}
}
