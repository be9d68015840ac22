package schema_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/schema"
	"github.com/weir/weir/serde"
)

func packed[T any]() schema.Format { return schema.Of(serde.MsgPack[T]()) }
func asJSON[T any]() schema.Format { return schema.Of(serde.JSON[T]()) }
func asKey[T any]() schema.Format  { return schema.Of(serde.Ordered[T]()) }

type change struct {
	stored, now schema.Format
	want        string // in the error, or "<nil>"
}

func check(t *testing.T, compare func(stored, now schema.Format) error, changes []change) {
	t.Helper()
	for i, c := range changes {
		var stored schema.Format
		text, err := json.Marshal(c.stored)
		if err != nil || json.Unmarshal(text, &stored) != nil {
			t.Fatalf("change %d: %s does not read back: %v", i, text, err)
		}
		if got := fmt.Sprint(compare(stored, c.now)); !strings.Contains(got, c.want) {
			t.Errorf("change %d: got %s, want %q", i, got, c.want)
		}
	}
}

type (
	a    struct{ A int }
	ab   struct{ A, B int }
	ba   struct{ B, A int }
	tree struct {
		At   time.Time
		Kids []*tree
	}
	tallerTree struct {
		Height int
		Kids   []*tallerTree
		At     time.Time
	}
)

func TestCompatible(t *testing.T) {
	type tagged struct {
		Other int `json:"A" msgpack:"A"`
	}
	up, down := func(a) (string, error) { return "", nil }, func(string) (a, error) { return a{}, nil }
	first := serde.Versioned(serde.MsgPack[a]())
	staged, upgraded := schema.Of(first.Stage(serde.String(), up, down)), schema.Of(first.Upgrade(serde.String(), up))
	check(t, schema.Compatible, []change{
		{packed[a](), packed[ba](), "<nil>"},
		{packed[a](), packed[tagged](), "<nil>"},
		{asJSON[a](), asJSON[tagged](), "<nil>"},
		{asJSON[a](), asJSON[struct{ *ab }](), "<nil>"},
		{packed[a](), packed[struct{ A *int64 }](), "<nil>"},
		{packed[tree](), packed[tallerTree](), "<nil>"},
		{asJSON[tree](), asJSON[tallerTree](), "<nil>"},
		{packed[tallerTree](), packed[tree](), "field Height was removed or renamed: undo"},
		{packed[struct{ L []ab }](), packed[struct{ L []a }](), "field L[].B was removed"},
		{packed[a](), packed[struct{ A string }](), "field A was int64 and is now string"},
		{packed[a](), packed[struct{ A int8 }](), "is now int8"},
		{packed[*int](), packed[int](), "the type was *int64"},
		{packed[a](), asJSON[a](), "the serde was msgpack and is now json"},
		{asKey[a](), asKey[ab](), "field B was added"},
		{packed[a](), staged, "<nil>"},
		{staged, upgraded, "<nil>"},
		{upgraded, staged, "<nil>"},
		{staged, packed[a](), "<nil>"},
		{upgraded, packed[a](), "stored in version 2"},
		{packed[ab](), upgraded, "version 1: field B"},
	})
}

func TestSameKey(t *testing.T) {
	type id string
	text := schema.Of(serde.String())
	check(t, schema.SameKey, []change{
		{text, asKey[id](), "<nil>"},
		{text, schema.Of(serde.Nullable(serde.String())), "<nil>"},
		{schema.Windowed(text), schema.Windowed(asKey[string]()), "<nil>"},
		{schema.Of(serde.Int64()), asKey[int64](), "was int64 and is now ordered"},
		{asKey[ab](), asKey[ba](), "field A has moved"},
		{asJSON[a](), asJSON[ab](), "field B was added"},
		{schema.Windowed(text), text, "was windowed"},
		{schema.Windowed(asKey[a]()), schema.Windowed(asKey[ab]()), "field B was added"},
	})
}
