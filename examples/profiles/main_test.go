package main

import (
	"strings"
	"testing"
)

func TestRun(t *testing.T) {
	var out strings.Builder
	if err := run(t.Context(), t.TempDir(), &out); err != nil {
		t.Fatal(err)
	}
	const want = `wrote 100000 updates to 1000 profiles, and deleted every tenth
erased user_001
restored 899 profiles from the compacted changelog
user_002 is Online, after 100 visits
user_003 is Away, after 100 visits
`
	if out.String() != want {
		t.Errorf("got:\n%swant:\n%s", &out, want)
	}
}
