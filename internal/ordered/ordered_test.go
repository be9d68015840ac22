package ordered

import (
	"bytes"
	"cmp"
	"math"
	"math/rand/v2"
	"testing"
	"time"
)

type (
	name string
	key  struct {
		Name  name
		Small int8
		Inner struct {
			Count uint16
			On    bool
		}
		Ratio float32
		At    time.Time
		id    [2]byte
		Blob  []byte
		Big   int64
	}
)

func codec[T any](t testing.TB) Codec[T] {
	c, err := For[T]()
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

// mutate redraws one field, so that two keys often differ in a late one alone.
func mutate(r *rand.Rand, k key) key {
	text := pick(r, "", "\x00", "\x00\x00", "\x00\x01", "\x00\xff", "\x01", "a", "a\x00", "\xff")
	pick(r,
		func() { k.Name = name(text) },
		func() { k.Small = pick[int8](r, -128, -1, 0, 127) },
		func() { k.Inner.Count = pick[uint16](r, 0, 255, 256, 65535) },
		func() { k.Inner.On = !k.Inner.On },
		func() { k.Ratio = pick(r, float32(math.Inf(-1)), -2.5, -1e-40, 0, 0.1, math.MaxFloat32) },
		func() {
			k.At = pick(r, time.Time{}, time.Unix(-1, 5), time.Unix(0, 0), time.Unix(0, 1), time.Unix(1<<40, 0))
		},
		func() { k.id[r.IntN(2)] = pick[byte](r, 0, 1, 255) },
		func() { k.Blob = []byte(text) },
		func() { k.Big = pick[int64](r, math.MinInt64, -1, 0, math.MaxInt64) },
	)()
	return k
}

func compare(a, b key) int {
	rank := map[bool]int{true: 1}
	return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Small, b.Small), cmp.Compare(a.Inner.Count, b.Inner.Count),
		cmp.Compare(rank[a.Inner.On], rank[b.Inner.On]), cmp.Compare(a.Ratio, b.Ratio), a.At.Compare(b.At),
		bytes.Compare(a.id[:], b.id[:]), bytes.Compare(a.Blob, b.Blob), cmp.Compare(a.Big, b.Big))
}

func TestBytesSortAsKeysDo(t *testing.T) {
	c, leading := codec[key](t), codec[struct{ Name string }](t)
	r := rand.New(rand.NewPCG(1, 1))
	var a key
	for range 20000 {
		b := mutate(r, mutate(r, a))
		x, y := c.Append(nil, a), c.Append(nil, b)
		if got, want := bytes.Compare(x, y), compare(a, b); got != want {
			t.Fatalf("%+v and %+v compare as %d, and their bytes as %d", a, b, want, got)
		}
		if back, err := c.Decode(y); err != nil || compare(back, b) != 0 {
			t.Fatalf("%+v came back as %+v, %v", b, back, err)
		}
		if prefix := leading.Append(nil, struct{ Name string }{string(a.Name)}); bytes.HasPrefix(y, prefix) != (a.Name == b.Name) {
			t.Fatalf("the prefix for %q is wrong about %q", a.Name, b.Name)
		}
		a = b
	}
}

func TestEqualKeysHaveEqualBytes(t *testing.T) {
	now := time.Now()
	for _, pair := range [][2][]byte{
		{AppendFloat64(nil, 0), AppendFloat64(nil, math.Copysign(0, -1))},
		{AppendFloat64(nil, math.NaN()), AppendFloat64(nil, -math.NaN())},
		{AppendTime(nil, now), AppendTime(nil, now.In(time.FixedZone("", 3600)))},
		{codec[name](t).Append(nil, "a\x00"), []byte("a\x00")},
		{AppendInt64(AppendBytes(nil, []byte("a\x00")), 1), []byte("a\x00\xff\x00\x01\x80\x00\x00\x00\x00\x00\x00\x01")},
	} {
		if !bytes.Equal(pair[0], pair[1]) {
			t.Errorf("%x differs from %x", pair[0], pair[1])
		}
	}
}

func TestANumberThatDoesNotFitIsRefused(t *testing.T) {
	if v, err := codec[int8](t).Decode(AppendInt64(nil, 300)); err == nil {
		t.Errorf("300 was read as %d", v)
	}
}

func TestPrefixEnd(t *testing.T) {
	for prefix, want := range map[string]string{"": "", "a": "b", "a\xff\xff": "b", "\xff": ""} {
		if got := PrefixEnd([]byte(prefix)); string(got) != want || (got == nil) != (want == "") {
			t.Errorf("PrefixEnd(%q) = %q, want %q", prefix, got, want)
		}
	}
}

func FuzzDecode(f *testing.F) {
	c := codec[key](f)
	f.Add(c.Append(nil, key{Name: "a\x00", Ratio: 1}))
	f.Add([]byte{0})
	f.Fuzz(func(t *testing.T, data []byte) {
		if k, err := c.Decode(data); err == nil && !bytes.Equal(c.Append(nil, k), data) {
			t.Fatalf("%x is a second encoding of %+v", data, k)
		}
	})
}
