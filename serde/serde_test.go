package serde_test

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/schema"
	"github.com/weir/weir/serde"
)

// contract checks that each value is appended after what is there, and reads
// back with no reference to its bytes.
func contract[T any](t *testing.T, s serde.Serde[T], values ...T) {
	t.Helper()
	if err := schema.Check(s); err != nil {
		t.Fatal(err)
	}
	for _, v := range values {
		data, err := s.Append([]byte("before"), v)
		data, kept := bytes.CutPrefix(data, []byte("before"))
		if err != nil || !kept {
			t.Fatalf("Append(%#v) = %q, %v", v, data, err)
		}
		got, err := s.Decode(data)
		clear(data)
		if err != nil || !reflect.DeepEqual(got, v) {
			t.Errorf("%#v came back as %#v, %v", v, got, err)
		}
	}
}

type order struct {
	Customer string
	Cents    int64
	Receipt  []byte
	At       time.Time
}

var paid = order{"c-1 <&>", math.MinInt64, []byte{0, 1}, time.Unix(1700000000, 5).UTC()}

func TestContract(t *testing.T) {
	contract(t, serde.String(), "", "Zoë", "\xff\x00")
	contract(t, serde.Bytes(), []byte{}, []byte{0, 0xff})
	contract(t, serde.Int64(), 0, -1, math.MaxInt64)
	contract(t, serde.JSON[order](), paid, order{})
	contract(t, serde.JSON[*order](), &paid, nil)
	contract(t, serde.MsgPack[order](), paid, order{})
	contract(t, serde.MsgPack[int64](), 0, -33, math.MaxInt64, math.MinInt64)
	contract(t, serde.MsgPack[float64](), 0, -2.5, math.Inf(1))
	contract(t, serde.MsgPack[string](), "", strings.Repeat("x", 70000))
	contract[any](t, serde.MsgPack[any](), int64(1), nil, "text", map[string]any{"a": []any{1.5}})
	contract(t, serde.Ordered[order](), paid)
	contract(t, serde.Ordered[int64](), 0, -1)
	contract(t, serde.Ordered[string](), "", "a\x00")
	contract(t, serde.Nullable(serde.String()), new(""), new("a"))
	contract(t, serde.Versioned(serde.JSON[UserV1]()).Upgrade(serde.MsgPack[User](), split), User{"a", "b"})
	contract(t, serde.Versioned(serde.Bytes()), []byte{}, schema.AppendVersion(nil, 2), schema.AppendVersion(nil, 1))
}

func TestTypesThatWouldLoseDataAreRefused(t *testing.T) {
	type hidden struct{ n int }
	type mixed struct {
		Sum   int
		Inner []hidden
	}
	for _, c := range []struct {
		serde any
		want  string
	}{
		{serde.MsgPack[hidden](), "hidden.n is unexported"},
		{serde.MsgPack[mixed](), "mixed.Inner[].n is unexported"},
		{serde.MsgPack[struct{ Err error }](), "Err is a error"},
		{serde.JSON[struct{ Err error }](), "Err is an interface with methods"},
		{serde.JSON[mixed](), "mixed.Inner[] has no field"},
		{serde.JSON[struct{ F func() }](), "F is a func()"},
		{serde.Ordered[struct{ Tags map[string]int }](), "Tags is a map[string]int"},
		{serde.Ordered[*string](), "cannot be a key"},
		{serde.Ordered[any](), "cannot be a key"},
		{serde.Nullable(serde.MsgPack[hidden]()), "unexported"},
		{serde.Versioned(serde.MsgPack[hidden]()), "version 1"},
		{serde.Versioned(serde.Nullable(serde.String())), "cannot be a version"},
		{serde.Versions[int]{}, "comes from serde.Versioned"},
	} {
		if err := schema.Check(c.serde); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%T: got %v, want %q", c.serde, err, c.want)
		}
	}
	if _, err := serde.MsgPack[hidden]().Append(nil, hidden{n: 1}); err == nil {
		t.Error("an unusable serde encoded a value")
	}
}

func TestBadDataIsAnError(t *testing.T) {
	failure := func(_ any, err error) error { return err }
	for name, err := range map[string]error{
		"short int64":     failure(serde.Int64().Decode([]byte("12"))),
		"long key":        failure(serde.Ordered[int64]().Decode(make([]byte, 9))),
		"trailing JSON":   failure(serde.JSON[int]().Decode([]byte("1 2"))),
		"empty JSON":      failure(serde.JSON[int]().Decode([]byte{})),
		"text not UTF-8":  failure(serde.JSON[string]().Append(nil, "\xff")),
		"trailing scalar": failure(serde.MsgPack[int64]().Decode([]byte{1, 2})),
		"overflow":        failure(serde.MsgPack[int64]().Decode(append([]byte{0xcf}, bytes.Repeat([]byte{0xff}, 8)...))),
	} {
		if err == nil {
			t.Errorf("%s: no error", name)
		}
	}
}

func TestARollingDeployment(t *testing.T) {
	old := serde.MsgPack[UserV1]()
	staged := serde.Versioned(old).Stage(serde.MsgPack[User](), split, join)
	upgraded := serde.Versioned(old).Upgrade(serde.MsgPack[User](), split)

	data, _ := staged.Append(nil, User{"a", "b"})
	if got, err := old.Decode(data); err != nil || got.Name != "a b" {
		t.Errorf("the old program read %v, %v from the staged one", got, err)
	}
	data, _ = upgraded.Append(nil, User{"a b", "c"})
	if got, err := staged.Decode(data); err != nil || got != (User{"a b", "c"}) {
		t.Errorf("the staged program read %v, %v from the upgraded one", got, err)
	}
	for _, s := range []serde.Serde[UserV1]{old, serde.Versioned(old)} {
		if _, err := s.Decode(data); !errors.Is(err, serde.ErrNewerVersion) {
			t.Errorf("%T read a newer form: %v", s, err)
		}
	}

	third := upgraded.Upgrade(serde.String(), func(u User) (string, error) { return u.Last, nil })
	first, _ := old.Append(nil, UserV1{"x y"})
	if got, err := third.Decode(first); err != nil || got != "y" {
		t.Errorf("two upgrades gave %q, %v", got, err)
	}
}

func TestOrderedKeysDoNotAllocate(t *testing.T) {
	keys, buffer := serde.Ordered[order](), make([]byte, 0, 256)
	if n := testing.AllocsPerRun(1000, func() { _, _ = keys.Append(buffer, paid) }); n > 0 {
		t.Errorf("%v allocations for each key", n)
	}
}

func bench[T any](b *testing.B, name string, s serde.Serde[T], v T) {
	data, _ := s.Append(nil, v)
	b.Run(name+"/append", func(b *testing.B) {
		for b.Loop() {
			data, _ = s.Append(data[:0], v)
		}
	})
	b.Run(name+"/decode", func(b *testing.B) {
		for b.Loop() {
			_, _ = s.Decode(data)
		}
	})
}

func BenchmarkSerdes(b *testing.B) {
	bench(b, "json", serde.JSON[order](), paid)
	bench(b, "msgpack", serde.MsgPack[order](), paid)
	bench(b, "msgpack-int64", serde.MsgPack[int64](), 1<<20)
	bench(b, "ordered", serde.Ordered[order](), paid)
}
