package msgpack

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/big"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	oracle "github.com/vmihailenco/msgpack/v5"
)

func encode[T any](v T) ([]byte, error) {
	c, err := For(reflect.TypeFor[T]())
	if err != nil {
		return nil, err
	}
	return c.Append(nil, reflect.ValueOf(&v).Elem())
}

func decode[T any](data []byte) (v T, err error) {
	c, err := For(reflect.TypeFor[T]())
	if err == nil {
		err = c.Decode(data, reflect.ValueOf(&v).Elem())
	}
	return v, err
}

func roundTrip[T any](t *testing.T, v T) T {
	t.Helper()
	data, err := encode(v)
	if err == nil {
		v, err = decode[T](data)
	}
	if err != nil {
		t.Fatal(err)
	}
	return v
}

type Base struct{ ID [4]byte }

type sample struct {
	Base
	Renamed string `msgpack:"r,omitempty"`
	Ints    []int64
	Uint    uint64
	Small   float32
	Floats  [2]float64
	On      bool
	Blob    []byte
	ByID    map[int32]string
	Next    *sample
	Loose   any
}

func samples() []sample {
	all := []sample{{}, {Ints: []int64{}, Blob: []byte{}, ByID: map[int32]string{}, Next: &sample{On: true}}}
	for _, n := range []int{1, 15, 16, 31, 32, 255, 256, 65535, 65536} {
		s := sample{Renamed: strings.Repeat("x", n), Ints: make([]int64, n), Blob: make([]byte, n), ByID: map[int32]string{}}
		for i := range min(n, 300) {
			s.ByID[int32(-i)] = "v"
		}
		all = append(all, s)
	}
	for shift := range 64 {
		n := int64(1) << shift
		all = append(all, sample{
			Base: Base{[4]byte{1}}, Ints: []int64{n - 1, n, -n, -n - 1}, Uint: uint64(n), Small: 0.1,
			Floats: [2]float64{math.Inf(-1), 1e-300}, Loose: map[string]any{"a": []any{"b", 1.5, nil, true}},
		})
	}
	return all
}

func TestAnotherLibraryAgrees(t *testing.T) {
	for i, want := range samples() {
		ours, err := encode(want)
		if err != nil {
			t.Fatal(err)
		}
		var got sample
		if err := oracle.Unmarshal(ours, &got); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("sample %d: it misread ours: %v", i, err)
		}
		theirs, _ := oracle.Marshal(want)
		for _, data := range [][]byte{ours, theirs} {
			if got, err := decode[sample](data); err != nil || !reflect.DeepEqual(got, want) {
				t.Errorf("sample %d was misread: %v", i, err)
			}
		}
	}
}

func TestTimes(t *testing.T) {
	for _, want := range []time.Time{{}, time.Unix(1, 0), time.Unix(1<<33, 7), time.Unix(-5, 999_999_999), time.Unix(1<<35, 0)} {
		ours, _ := encode(want.UTC())
		if theirs, _ := oracle.Marshal(want); !bytes.Equal(ours, theirs) {
			t.Errorf("%v is %x, and the standard timestamp is %x", want, ours, theirs)
		}
		for _, offset := range []int{0, -5 * 3600, 19800} {
			want = want.In(time.FixedZone("", offset))
			if got := roundTrip(t, want); got.Format(time.RFC3339Nano) != want.Format(time.RFC3339Nano) {
				t.Errorf("%v came back as %v", want, got)
			}
		}
	}
}

func TestTypesThatMarshalThemselves(t *testing.T) {
	type stamped struct {
		time.Time // whose marshaling methods must not stand for the whole struct
		Addr      netip.Addr
		Total     *big.Int
		cache     int `msgpack:"-"`
	}
	want := stamped{Time: time.Unix(9, 0).UTC(), Addr: netip.MustParseAddr("::1"), Total: big.NewInt(-7)}
	in := want
	in.cache = 1
	if got := roundTrip(t, in); !reflect.DeepEqual(got, want) {
		t.Errorf("got %#v", got)
	}
}

func TestEqualValuesHaveEqualBytes(t *testing.T) {
	m := map[int]bool{}
	for i := range 100 {
		m[i] = true
	}
	a, _ := encode(m)
	b, _ := encode(m)
	narrow, _ := encode(int16(300))
	wide, _ := encode(uint64(300))
	if !bytes.Equal(a, b) || !bytes.Equal(narrow, wide) {
		t.Errorf("%x and %x, or %x and %x, differ", a, b, narrow, wide)
	}
}

func TestUnknownFieldsAreSkipped(t *testing.T) {
	data, _ := encode(sample{Uint: 7, Next: &samples()[20], ByID: map[int32]string{1: "a"}})
	if got, err := decode[struct{ Added, Uint int }](data); err != nil || got.Uint != 7 {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestBadInputIsRefused(t *testing.T) {
	failure := func(_ any, err error) error { return err }
	for _, c := range []struct {
		err  error
		want string
	}{
		{failure(decode[int8](AppendInt(nil, 300))), "300 does not fit in int8"},
		{failure(decode[uint](AppendInt(nil, -1))), "-1 does not fit"},
		{failure(decode[int](AppendFloat64(nil, 1.5))), "1.5 does not fit"},
		{failure(decode[float32](AppendFloat64(nil, 1e300))), "does not fit"},
		{failure(decode[int]([]byte{1, 2})), "1 bytes follow"},
		{failure(decode[[]int]([]byte("\xdd\xff\xff\xff\xff"))), "ends too soon"},
		{failure(decode[any]([]byte("\xdf\xff\xff\xff\xff"))), "ends too soon"},
		{failure(decode[[]byte]([]byte("\xc6\xff\xff\xff\xff"))), "ends too soon"},
		{failure(decode[any](bytes.Repeat([]byte{0x91}, 1<<20))), "nested"},
		{failure(decode[any]([]byte("\x81\x90\x01"))), "as a key"},
		{failure(decode[[2]int]([]byte("\x91\x01"))), "not a [2]int"},
		{failure(decode[sample]([]byte("\x81\xa2On\x01"))), "field On: found an integer"},
	} {
		if !strings.Contains(fmt.Sprint(c.err), c.want) {
			t.Errorf("got %v, want %q", c.err, c.want)
		}
	}
	cycle := &sample{}
	cycle.Next = cycle
	if _, err := encode(cycle); !errors.Is(err, ErrTooDeep) {
		t.Errorf("a cycle gave %v", err)
	}
}

func FuzzDecode(f *testing.F) {
	for _, s := range []sample{samples()[1], samples()[2], samples()[40], {Loose: time.Unix(1, 1).In(time.FixedZone("", 60))}} {
		data, _ := encode(s)
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		v, err := decode[sample](data)
		if err != nil {
			return
		}
		first, err := encode(v)
		if err != nil {
			t.Fatal(err)
		}
		if _, err := decode[sample](first); err != nil {
			t.Fatalf("%x was written, and cannot be read: %v", first, err)
		}
	})
}
