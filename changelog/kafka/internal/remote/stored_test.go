package remote

import (
	"errors"
	"reflect"
	"strings"
	"testing"

	"github.com/weir/weir/changelog/kafka/internal/cluster"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/formats"
)

// A cursor's record in format 1. Clusters hold records like it, so it is never changed.
const (
	storedKey   = "orders/12/shop/a"
	storedValue = "\x01" + "\x00\x00\x00\x01\x00\x00\x00\x02" + "\x00\x00\x01\x9b\x76\xda\xa8\x00" + "0123456789abcdef" + "data"
)

func TestTheStoredFormOfACursor(t *testing.T) {
	want := storedCursor{driver.Cursor{
		Name: "shop/a", Partition: driver.Partition{Topic: "orders", Index: 12},
		Position: driver.Position{Offset: 1<<32 + 2, Floor: 1767225600000}, Data: []byte("data"),
	}, cluster.TopicID([]byte("0123456789abcdef"))}
	if got, err := decodeCursor(storedKey, []byte(storedValue)); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("read %+v, %v", got, err)
	}
	if key, value := cursorKey(want.Cursor), want.value(); string(key) != storedKey || string(value) != storedValue {
		t.Errorf("wrote %q, %q", key, value)
	}
	if cursorPartition != (driver.Partition{Topic: "_weir_cursors"}) {
		t.Errorf("cursors are in %v", cursorPartition)
	}
}

func TestANewerCursorIsToldFromADamagedOne(t *testing.T) {
	c, err := decodeCursor(storedKey, []byte{99})
	if !errors.Is(err, formats.ErrNewer) || !strings.Contains(err.Error(), "has format 99") || c.Name != "shop/a" {
		t.Errorf("got %+v, %v", c, err)
	}
	for key, value := range map[string]string{"a/0/short": storedValue[:32], "a/0/empty": "", "a/x/b": storedValue, "a": storedValue} {
		if _, err := decodeCursor(key, []byte(value)); err == nil || errors.Is(err, formats.ErrNewer) {
			t.Errorf("%s gave %v", key, err)
		}
	}
}
