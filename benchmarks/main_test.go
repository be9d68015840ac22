package main

import (
	"errors"
	"os"
	"strings"
	"testing"
)

func TestMain(m *testing.M) {
	runStepIfChild()
	os.Exit(m.Run())
}

// At this scale the figures mean nothing, but each workload checks its answer.
func TestWorkloadsGiveRightAnswers(t *testing.T) {
	for _, w := range workloads {
		t.Run(w.name, func(t *testing.T) {
			results, err := w.measure(t.Context(), env{Scale: 0.001})
			if errors.Is(err, errLeftOut) && os.Getenv("WEIR_REQUIRE_SERVERS") != "1" {
				t.Skip(err)
			}
			if err != nil || len(results) == 0 {
				t.Fatalf("%d results, error %v", len(results), err)
			}
		})
	}
}

func TestWrongCallsAreRefused(t *testing.T) {
	for _, args := range []string{"nonsense", "--scale 0", "--scale NaN", "--jsno"} {
		var stdout, stderr strings.Builder
		if status := command(t.Context(), strings.Fields(args), &stdout, &stderr); status != 2 || stderr.Len() == 0 {
			t.Errorf("%s: status %d, message %q", args, status, stderr.String())
		}
	}
}
