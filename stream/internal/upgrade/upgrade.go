// Package upgrade decides whether one version of a topology can take over the
// state of another. It does no I/O.
package upgrade

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/weir/weir/internal/formats"
	"github.com/weir/weir/internal/schema"
	"github.com/weir/weir/stream/internal/plan"
)

// A Manifest is what an app has stored, and how. Stateless steps are no part of it.
type Manifest struct {
	Version      int     `json:"format"`
	Inputs       []Input `json:"inputs"`
	Tables       []Topic `json:"tables,omitempty"`
	Repartitions []Topic `json:"repartitions,omitempty"`

	// Replays counts the times that history was replayed for new tables.
	Replays int `json:"replays,omitempty"`
	// Reset is "begun" or "done" from a reset until the next start.
	Reset string `json:"reset,omitempty"`
}

// The states of a reset.
const ResetBegun, ResetDone = "begun", "done"

// An Input is a user's topic that the app reads.
type Input struct {
	Topic string `json:"topic"`
	Table bool   `json:"table,omitempty"`
}

// A Topic is one of the app's own.
type Topic struct {
	Name   string       `json:"name"`
	Topic  string       `json:"topic"`
	Format schema.Topic `json:"format"`
}

// Of returns a graph's manifest.
func Of(g *plan.Graph) Manifest {
	m := Manifest{Version: formats.Topology}
	for _, s := range g.Sources {
		if s.Sink == nil {
			m.Inputs = append(m.Inputs, Input{s.Topic, s.Table})
		} else {
			m.Repartitions = append(m.Repartitions, Topic{s.Sink.Name, s.Topic, s.Format})
		}
	}
	for _, s := range g.Stores {
		m.Tables = append(m.Tables, Topic{s.Name, s.Topic, s.Format})
	}
	slices.SortFunc(m.Inputs, func(a, b Input) int { return strings.Compare(a.Topic, b.Topic) })
	for _, topics := range [][]Topic{m.Tables, m.Repartitions} {
		slices.SortFunc(topics, func(a, b Topic) int { return strings.Compare(a.Topic, b.Topic) })
	}
	return m
}

// Encode returns the manifest as JSON, in a form that compares well line by line.
func (m Manifest) Encode() []byte {
	data, _ := json.MarshalIndent(m, "", " ") // it holds nothing that JSON cannot
	return append(data, '\n')
}

// Decode reads what Encode wrote.
func Decode(data []byte) (m Manifest, err error) {
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	if err := formats.CheckJSON("the topology's description", data, formats.Topology); err != nil {
		return m, err
	}
	if err := json.Unmarshal(data, &m); err != nil {
		return m, fmt.Errorf("reading the topology's description: %w", err)
	}
	if m.Version < 1 {
		return m, errors.New(`reading the topology's description: it has no "format", so weir did not write it`)
	}
	return m, nil
}

// Topics lists the app's own topics.
func (m Manifest) Topics() []Topic { return slices.Concat(m.Tables, m.Repartitions) }

func (m Manifest) find(topic string) (Topic, bool) {
	all := m.Topics()
	if i := slices.IndexFunc(all, func(t Topic) bool { return t.Topic == topic }); i >= 0 {
		return all[i], true
	}
	return Topic{}, false
}

// Has reports whether the app reads or keeps a topic.
func (m Manifest) Has(topic string) bool {
	_, ok := m.find(topic)
	return ok || slices.ContainsFunc(m.Inputs, func(in Input) bool { return in.Topic == topic })
}

// Wishes are what the user has said of tables that come and go. A name also
// covers the stores that its step keeps beside the table, NAME-….
type Wishes struct {
	Empty, History, Drop []string
}

// covered returns the length of the longest of names that covers a store, or -1.
func covered(names []string, store string) int {
	longest := -1
	for _, name := range names {
		if store == name || strings.HasPrefix(store, name+"-") {
			longest = max(longest, len(name))
		}
	}
	return longest
}

// Changes are what an upgrade must do.
type Changes struct {
	Added, Replay []*plan.Store // all new stores, and those to fill from history
	Dropped       []Topic       // to delete
	Unread        []Topic       // repartitions that are no longer read, and must be empty
}

// Compare reports all that keeps a graph from taking over an app's state.
func Compare(old Manifest, g *plan.Graph, w Wishes) (c Changes, _ error) {
	var errs []error
	refuse := func(n *plan.Node, format string, args ...any) {
		errs = append(errs, fmt.Errorf("%s: %w", n.Site, fmt.Errorf(format, args...)))
	}
	for _, s := range g.Stores {
		was, ok := old.find(s.Topic)
		if ok {
			if err := compatible(was.Format, s.Format); err != nil {
				refuse(s.Node, "table %q: %w. To start it afresh, give it a new name, and pass stream.DropTables(%q) to Start", s.Name, err, s.Name)
			}
			continue
		}
		c.Added = append(c.Added, s)
		empty, history := covered(w.Empty, s.Name), covered(w.History, s.Name)
		switch {
		case !slices.ContainsFunc(Upstream(s.Node, g), func(n *plan.Node) bool { return n.Reads != nil && old.Has(n.Reads.Topic) }):
			// All its input is new, so it misses nothing.
		case s.Outside && (history > empty || empty < 0):
			refuse(s.Node, "sink %q is new, and can be given only what comes from now on: pass stream.StartEmpty(%[1]q) to Start, or reset the app to give it everything", s.Name)
		case history > empty:
			c.Replay = append(c.Replay, s)
		case empty < 0:
			refuse(s.Node, "table %q is new, and the app has already consumed input for it: pass stream.StartEmpty(%[1]q) or stream.StartFromHistory(%[1]q) to Start", s.Name)
		}
	}
	for _, s := range g.Sources {
		if was, ok := old.find(s.Topic); ok && s.Sink != nil {
			if err := compatible(was.Format, s.Format); err != nil {
				refuse(s.Sink, "topic %q: %w. To leave its records behind, give the step a new name", s.Topic, err)
			}
		}
	}
	now := Of(g)
	for i, t := range old.Topics() {
		switch {
		case now.Has(t.Topic):
		case covered(w.Drop, t.Name) >= 0:
			c.Dropped = append(c.Dropped, t)
		case i >= len(old.Tables):
			c.Unread = append(c.Unread, t)
		default:
			errs = append(errs, fmt.Errorf("table %q is gone from the topology: if it was renamed, give it its name back, and to delete its rows pass stream.DropTables(%[1]q) to Start", t.Name))
		}
	}
	return c, errors.Join(errs...)
}

func compatible(was, now schema.Topic) error {
	if was.Note != now.Note {
		return fmt.Errorf("it was %q, and is now %q", was.Note, now.Note)
	}
	if err := schema.SameKey(was.Key, now.Key); err != nil {
		return fmt.Errorf("its key has changed: %w", err)
	}
	return schema.Compatible(was.Value, now.Value)
}

// Upstream returns a node and all that its records and lookups come from, through
// repartitions and shared stores.
func Upstream(n *plan.Node, g *plan.Graph) []*plan.Node {
	nodes := []*plan.Node{n}
	for i := 0; i < len(nodes); i++ {
		m := nodes[i]
		next := slices.Concat(m.Parents, m.Lookups)
		if m.Reads != nil && m.Reads.Sink != nil {
			next = append(next, m.Reads.Sink)
		}
		for _, other := range g.Nodes {
			if slices.ContainsFunc(m.Stores, func(s *plan.Store) bool { return slices.Contains(other.Stores, s) }) {
				next = append(next, other)
			}
		}
		for _, p := range next {
			if !slices.Contains(nodes, p) {
				nodes = append(nodes, p)
			}
		}
	}
	return nodes
}
