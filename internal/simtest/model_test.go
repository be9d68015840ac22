package simtest

import (
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/table"
)

// A state is what a workload has written, as keys and values.
type state map[string]string

// A model is every state that the promises allow. There is more than one after
// a write of unknown outcome, until a later life has shown which it is.
type model struct {
	states  []state
	doubted int // the last life with such a write
}

func newModel() model { return model{states: []state{{}}} }

// wrote takes in a write that has returned err. Only ErrUnknown leaves a doubt.
func (m *model) wrote(l *life, what string, err error, change func(state)) error {
	l.history.notef("%s: %v", what, err)
	switch {
	case l.dead() || errors.Is(err, changelog.ErrUnknown):
		m.mayHave(l, change)
	case err == nil:
		for _, s := range m.states {
			change(s)
		}
	}
	return err
}

// erased is wrote for an erasure, which may have deleted whatever its error.
func (m *model) erased(l *life, what string, err error, change func(state)) error {
	if err != nil {
		err = errors.Join(err, changelog.ErrUnknown)
	}
	return m.wrote(l, what, err, change)
}

func (m *model) mayHave(l *life, change func(state)) {
	m.doubted = l.number
	for _, s := range m.states {
		changed := maps.Clone(s)
		if change(changed); !m.allows(changed) {
			m.states = append(m.states, changed)
		}
	}
}

func (m *model) allows(got state) bool {
	return slices.ContainsFunc(m.states, func(s state) bool { return maps.Equal(s, got) })
}

// saw checks a whole state. What a later life has seen can never be taken back.
func (m *model) saw(l *life, what string, got state) {
	switch {
	case !m.allows(got):
		var ways []string
		for _, s := range m.states {
			ways = append(ways, differences(got, s))
		}
		l.failf("P1, P2, P3, P6, P9: %s: %s", what, strings.Join(ways, "\nor: "))
	case l.remembers() && m.doubted != l.number:
		m.states = []state{maps.Clone(got)}
	}
}

// sawKey checks one key.
func (m *model) sawKey(l *life, what, key, value string, present bool) {
	if !slices.ContainsFunc(m.states, func(s state) bool { v, ok := s[key]; return ok == present && v == value }) {
		l.failf("P3, P6, P9: %s: %s is %q (present: %v), and the model has %q", what, key, value, present, m.states[0][key])
	}
}

func differences(got, want state) string {
	var found []string
	for key, value := range got {
		if wanted, ok := want[key]; !ok {
			found = append(found, fmt.Sprintf("%s=%q should be absent", key, value))
		} else if wanted != value {
			found = append(found, fmt.Sprintf("%s=%q should be %q", key, value, wanted))
		}
	}
	for key, value := range want {
		if _, ok := got[key]; !ok {
			found = append(found, fmt.Sprintf("%s=%q is missing", key, value))
		}
	}
	slices.Sort(found)
	return fmt.Sprintf("%d differ: %s", len(found), strings.Join(found[:min(len(found), 6)], "; "))
}

// A value is a token that no other value has, and then any number of dots.
// The model holds the token alone.
func (d dice) token() string { return fmt.Sprintf("%016x", d.Uint64()) }

// padded is now and then too large for the journal to carry.
func (d dice) padded(token string) string {
	if d.chance(0.04) {
		return token + strings.Repeat(".", 70<<10)
	}
	return token + strings.Repeat(".", d.skewed(10))
}

func unpadded(value string) string { return strings.TrimRight(value, ".") }

// scan collects a view's rows, whose keys must rise.
func scan[V any](l *life, rows iter.Seq2[table.Row[string, V], error]) (state, error) {
	got, last := state{}, ""
	for row, err := range rows {
		if err != nil {
			return nil, err
		}
		if row.Key <= last {
			l.failf("P3: a scan gave %q after %q", row.Key, last)
		}
		got[row.Key], last = unpadded(fmt.Sprint(row.Value)), row.Key
	}
	return got, nil
}

// replay returns the last value of each key.
func replay(records []changelog.Record) state {
	got := state{}
	for _, r := range records {
		if got[string(r.Key)] = unpadded(string(r.Value)); r.Tombstone {
			delete(got, string(r.Key))
		}
	}
	return got
}
