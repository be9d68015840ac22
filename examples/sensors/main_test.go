package main

import (
	"strings"
	"testing"
	"testing/synctest"

	"github.com/weir/weir/changelog"
)

func TestRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log, err := changelog.OpenMemory()
		if err != nil {
			t.Fatal(err)
		}
		defer log.Close()
		var out strings.Builder
		if err := run(t.Context(), log, &out); err != nil {
			t.Fatal(err)
		}
		if want := "cellar/door has been silent for 2s\ncellar/rack reads 12 °C\n"; out.String() != want {
			t.Errorf("got:\n%swant:\n%s", &out, want)
		}
	})
}
