package turns

import (
	"context"
	"sync"
	"testing"
)

func TestOneAtATimeWhileOthersGiveUp(t *testing.T) {
	var turns Turns
	var callers sync.WaitGroup
	impatient, cancel := context.WithCancel(t.Context())
	cancel()
	inside, patient := 0, 0
	for i := range 16 {
		callers.Go(func() {
			ctx := []context.Context{t.Context(), impatient}[i%2]
			for range 500 {
				if turns.Take(ctx, "key") != nil {
					continue
				}
				if inside++; inside != 1 {
					t.Error("two have the turn")
				}
				inside, patient = inside-1, patient+1-i%2
				turns.Give("key")
			}
		})
	}
	if callers.Wait(); patient != 8*500 || len(turns.lines) != 0 {
		t.Errorf("the patient had %d turns, and %d lines are left", patient, len(turns.lines))
	}
}
