// Package placement says which partition a key belongs to.
package placement

import "encoding/binary"

// A Func places a key in one of n partitions.
type Func func(key []byte, n int) int

// Murmur2 places keys as Kafka's Java client does.
func Murmur2(key []byte, n int) int {
	const seed, m = 0x9747b28c, 0x5bd1e995
	h := seed ^ uint32(len(key))
	for ; len(key) >= 4; key = key[4:] {
		k := binary.LittleEndian.Uint32(key) * m
		h = h*m ^ (k^k>>24)*m
	}
	if len(key) > 0 {
		for i, b := range key {
			h ^= uint32(b) << (8 * i)
		}
		h *= m
	}
	h = (h ^ h>>13) * m
	h ^= h >> 15
	return int((h & 0x7fffffff) % uint32(n))
}

// Sarama places keys as Sarama's default partitioner does, and so Goka: FNV-1a
// as a signed number, with the sign dropped after the division.
func Sarama(key []byte, n int) int {
	h := uint32(2166136261)
	for _, b := range key {
		h = (h ^ uint32(b)) * 16777619
	}
	p := int(int32(h)) % n
	return max(p, -p)
}
