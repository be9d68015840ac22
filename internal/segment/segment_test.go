package segment

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"testing"

	"github.com/weir/weir/internal/batch"
)

// file returns a segment with a batch of two records at each base.
func file(bases ...int64) (data []byte, info Info) {
	info = Empty(bases[0])
	for _, base := range bases {
		var builder batch.Builder
		builder.Add(base, []byte("a"), []byte("value"), nil)
		builder.Add(base, []byte("b"), nil, nil)
		b := batch.Batch(builder.Take(nil).Data)
		b.Place(base)
		info.Add(b, 1)
		data = append(data, b...)
	}
	return data, info
}

// scan returns the bases of the sound batches, and how often it met damage.
func scan(t *testing.T, data []byte, info Info, readAhead int) (bases []int64, damage int) {
	s := Scanner{ReadAhead: readAhead}
	s.Reset(bytes.NewReader(data), "file", info, 0)
	for {
		b, err := s.Next()
		switch _, damaged := errors.AsType[*DamageError](err); {
		case damaged:
			damage++
			err = s.SkipDamage()
		case errors.Is(err, io.EOF):
			return bases, damage
		case err == nil:
			bases = append(bases, b.Base())
		}
		if err != nil {
			t.Fatal(err)
		}
	}
}

func TestScannerReadsAcrossGapsAndBuffers(t *testing.T) {
	want := []int64{10, 12, 100, 1 << 30}
	data, info := file(want...)
	for readAhead := range len(data) + 2 {
		if got, damage := scan(t, append(data, "uncommitted"...), info, readAhead); damage > 0 || !slices.Equal(got, want) {
			t.Fatalf("reading %d ahead: got %v, with %d damaged", readAhead, got, damage)
		}
	}
}

func TestEveryFlippedBitCostsExactlyItsBatch(t *testing.T) {
	const far = 1<<40 - 100
	for _, bases := range [][]int64{
		{10, 12, 14, 16},
		{10, 100, 1000, 1 << 20}, // in gaps, a batch that has moved is still in order
		{far, far + 200, far + 1<<30, far + MaxSpan - 1},
	} {
		data, info := file(bases...)
		size := len(data) / len(bases)
		for bit := range 8 * len(data) {
			damaged := slices.Clone(data)
			damaged[bit/8] ^= 1 << (bit % 8)
			want := slices.Delete(slices.Clone(bases), bit/8/size, bit/8/size+1)
			if got, damage := scan(t, damaged, info, 100); damage != 1 || !slices.Equal(got, want) {
				t.Fatalf("byte %d, bit %d: got %v with %d damaged, want %v", bit/8, bit%8, got, damage, want)
			}
		}
	}
}

func TestAShortFileIsDamage(t *testing.T) {
	data, info := file(0, 2, 4)
	for length := range len(data) {
		if got, damage := scan(t, data[:length], info, 0); damage != 1 || len(got) != length/(len(data)/3) {
			t.Fatalf("%d bytes: got %v, with %d damaged", length, got, damage)
		}
	}
}

func TestBufferedBatchesLeaveEarlierOnesValid(t *testing.T) {
	data, info := file(0, 2, 4, 6, 8, 10)
	for readAhead := range len(data) {
		s := Scanner{ReadAhead: readAhead}
		s.Reset(bytes.NewReader(data), "file", info, 0)
		first, _ := s.Next()
		for s.Buffered() {
			_, _ = s.Next()
		}
		if !bytes.HasPrefix(data, first) {
			t.Fatalf("reading %d ahead overwrote the first batch", readAhead)
		}
	}
}

func TestNames(t *testing.T) {
	if name := Name(42, Log); name != "00000000000000000042.log" {
		t.Errorf("got %s", name)
	}
	if base, ending, ok := ParseName(Name(42, Cleaned)); base != 42 || ending != Cleaned || !ok {
		t.Errorf("got %d, %q, %v", base, ending, ok)
	}
	for _, name := range []string{"42.log", "99999999999999999999.log", "-0000000000000000042.log", "00000000000000000042"} {
		if _, _, ok := ParseName(name); ok {
			t.Errorf("%s was taken for a segment", name)
		}
	}
}
