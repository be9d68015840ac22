package simtest

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
)

// shownLines is how much of its history a failure prints.
const shownLines = 60

// A history is what happened, up to the first broken promise.
type history struct {
	settings string

	mu      sync.Mutex
	lines   []string
	failure string
}

func (h *history) notef(format string, args ...any) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.failure == "" {
		h.lines = append(h.lines, fmt.Sprintf("%.400s", fmt.Sprintf(format, args...)))
	}
}

// failf's message starts with the promises that it speaks of.
func (h *history) failf(format string, args ...any) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.failure == "" {
		h.failure = fmt.Sprintf(format, args...)
	}
}

func (h *history) failed() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.failure != ""
}

func (h *history) recent() string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return strings.Join(h.lines[max(len(h.lines)-shownLines, 0):], "\n")
}

func (h *history) report() string {
	return fmt.Sprintf("%s\n%s\nBROKEN %s", h.settings, h.recent(), h.failure)
}

// A tally counts faults by kind.
type tally struct {
	mu     sync.Mutex
	counts map[string]int
}

func (t *tally) add(kind string, n int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.counts == nil {
		t.counts = map[string]int{}
	}
	t.counts[kind] += n
}

func (t *tally) total() (sum int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, n := range t.counts {
		sum += n
	}
	return sum
}

func (t *tally) String() string {
	var out strings.Builder
	for _, kind := range slices.Sorted(maps.Keys(t.counts)) {
		fmt.Fprintf(&out, "%9d  %s\n", t.counts[kind], kind)
	}
	return out.String() + fmt.Sprintf("%9d  in all\n", t.total())
}
