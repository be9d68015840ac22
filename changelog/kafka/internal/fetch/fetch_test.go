package fetch

import (
	"errors"
	"testing"
	"time"

	"github.com/weir/weir/internal/batch"
)

func TestFloorFollowsAReaderThatStaysBehind(t *testing.T) {
	f := floor{millis: 1}
	for _, step := range []struct{ offset, stable, millis, want int64 }{
		{0, 100, 10, 1},
		{50, 150, 20, 1},
		{100, 200, 30, 10},
		{199, 300, 40, 10},
		{250, 300, 50, 30},
		{300, 300, 60, 60},
	} {
		if f.observe(step.offset, step.stable, step.millis); f.millis != step.want {
			t.Fatalf("after %+v the floor is %d", step, f.millis)
		}
	}
}

func TestTrustEndsBeforeTheRetentionDoes(t *testing.T) {
	if !trusted(1000, 1899, time.Second) || trusted(1000, 1900, time.Second) || trusted(1000, 1000, 0) {
		t.Fatal("a floor is to be trusted for nine tenths of the retention")
	}
}

func TestSift(t *testing.T) {
	at := func(base int64) []byte {
		var b batch.Builder
		b.Add(0, []byte("a"), nil, nil)
		b.Add(0, []byte("b"), nil, nil)
		data := b.Take(nil).Data
		batch.Batch(data).SetBase(base)
		return data
	}
	for name, test := range map[string]struct {
		data       []byte
		from, next int64
		gap        bool
	}{
		"from within a batch": {append(at(4), at(6)...), 5, 8, false},
		"a gap at the start":  {at(4), 3, 6, true},
		"a gap in between":    {append(at(4), at(7)...), 4, 9, true},
		"a batch cut short":   {append(at(4), at(6)[:70]...), 4, 6, false},
		"nothing":             {nil, 4, 4, false},
	} {
		if c, err := sift(test.data, test.from, nil, false); err != nil || c.next != test.next || c.gap != test.gap {
			t.Errorf("%s: got next %d, gap %t, %v", name, c.next, c.gap, err)
		}
	}
	data := append(at(4), at(6)...)
	data[len(data)-2] ^= 1
	if c, err := sift(data, 4, nil, false); !errors.Is(err, batch.ErrDamaged) || c.next != 6 || len(c.batches) != 1 {
		t.Errorf("a flipped bit gave %+v, %v", c, err)
	}
}
