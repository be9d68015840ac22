package status

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"
)

// A Registry knows whom to ask for a snapshot. Its zero value is empty, and it
// is safe for concurrent use.
type Registry struct {
	mu        sync.Mutex
	reporters map[string]*reporter
}

type reporter struct{ report func(*Snapshot) }

// Add has report append to every snapshot, until it is removed or another is
// added under the same name. It must be quick, wait for no log or network, and
// be safe at any time, even just after its removal.
func (r *Registry) Add(name string, report func(*Snapshot)) (remove func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.reporters == nil {
		r.reporters = map[string]*reporter{}
	}
	own := &reporter{report}
	r.reporters[name] = own
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.reporters[name] == own {
			delete(r.reporters, name)
		}
	}
}

// Snapshot asks everyone. The ends of inputs are those that their tasks last saw.
func (r *Registry) Snapshot() Snapshot {
	r.mu.Lock()
	reporters := maps.Clone(r.reporters)
	r.mu.Unlock()
	s := Snapshot{Apps: []App{}, Tables: []Table{}, Copies: []Copy{}}
	for _, name := range slices.Sorted(maps.Keys(reporters)) {
		reporters[name].report(&s)
	}
	slices.SortStableFunc(s.Apps, func(a, b App) int { return cmp.Compare(a.Name, b.Name) })
	slices.SortStableFunc(s.Tables, func(a, b Table) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.App, b.App)) })
	slices.SortStableFunc(s.Copies, func(a, b Copy) int { return cmp.Compare(a.Name, b.Name) })
	return s
}

// Failures says what has failed, and why. A process with none is alive.
func (s Snapshot) Failures() []string {
	return s.describe(func(state State) bool { return state == Failed })
}

// Unready says what is not Running. A process with none is ready.
func (s Snapshot) Unready() []string {
	return s.describe(func(state State) bool { return state != Running })
}

func (s Snapshot) describe(match func(State) bool) (lines []string) {
	add := func(kind, name string, h Health) {
		if match(h.State) {
			lines = append(lines, fmt.Sprintf("%s %q: %s", kind, name, cmp.Or(h.Failure, string(h.State))))
		}
	}
	for _, a := range s.Apps {
		add("app", a.Name, a.Health)
	}
	for _, t := range s.Tables {
		if t.App == "" { // or else its app speaks for it
			add(string(t.Kind), t.Name, t.Health)
		}
	}
	for _, c := range s.Copies {
		add("copy", c.Name, c.Health)
	}
	return lines
}
