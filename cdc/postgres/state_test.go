package postgres

import (
	"errors"
	"testing"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/formats"
)

func TestAPlaceOfANewerFormatIsRefused(t *testing.T) {
	log, err := changelog.OpenMemory()
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	j := &job{Config: Config{Slot: "shop"}, log: (*core.Log)(log)}
	if _, err := j.log.Ensure(t.Context(), core.CatalogTopic, 1, driver.Changelog, nil); err != nil {
		t.Fatal(err)
	}
	readBack := func(data string) (state, error) {
		c := j.cursor(core.CatalogTopic, nil)
		c.Data = []byte(data)
		if _, err := j.log.Commit(t.Context(), driver.Commit{Cursors: []driver.Cursor{c}}); err != nil {
			t.Fatal(err)
		}
		return j.readState(t.Context())
	}
	const stored = `{"format":1,"system":"7","database":5,"timeline":1,"publication":"all","lsn":"0/2A"}`
	if s, err := readBack(stored); err != nil || *s.place != (place{1, origin{"7", 5, 1}, "all", 42}) {
		t.Errorf("got %+v, %v", s.place, err)
	}
	if _, err := readBack(`{"format":2,"lsn":["another","shape"]}`); !errors.Is(err, formats.ErrNewer) {
		t.Errorf("got %v", err)
	}
}
