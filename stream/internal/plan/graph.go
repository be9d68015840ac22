// Package plan is a topology as a graph with no types, and all that follows
// from its shape: the parts that run as tasks, their partition counts, and
// which inputs need event time or order. It does no I/O.
package plan

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weir/weir/internal/placement"
	"github.com/weir/weir/internal/schema"
	"github.com/weir/weir/internal/settings"
)

// A Graph is a topology. Each node comes after those that it depends on.
type Graph struct {
	App     string
	Nodes   []*Node
	Sources []*Source
	Stores  []*Store
	Globals []*Node // one for each topic that every instance keeps whole, and named after it
	Parts   []*Part // set by Cut

	mistakes []error
	sized    bool
	misfit   error // what Size found
}

// A Node is one step.
type Node struct {
	Kind string // the DSL's word for it
	Name string // the user's, if it has one
	Site string // the file and line that added it

	Parents []*Node // whose records it receives
	Lookups []*Node // whose rows it only looks at
	Pacer   *Node   // if set, the one parent that its event time comes from
	Stores  []*Store

	Reads   *Source // for a source node
	Feeds   *Source // for the writing end of a repartition
	Writes  string  // for a sink with a fixed topic
	Global  string  // the global table that it looks at
	Deletes bool    // the sink writes a table, so a topic made for it is compacted

	Keyed   bool // its inputs must be partitioned by key, and alike
	Ordered bool // its result depends on the order between inputs
	Timed   bool // it needs event time
	// Copied marks a node whose rows some later step keeps too, under the same keys.
	Copied bool
	// Holds marks a timed node that emits as time passes. Event time after it
	// moves only once it has, and trails its own by Delay milliseconds.
	Holds bool
	Delay int64

	Part *Part // set by Cut
}

// A Source is a topic that the topology reads.
type Source struct {
	Topic string
	Nodes []*Node // those that read it
	Sink  *Node   // what writes it, if it is a repartition

	Format  schema.Topic // of a repartition
	From    Start
	Table   bool           // it goes first among records of equal time
	Local   bool           // a repartition in which each task writes its own partition alone
	Guarded bool           // its deletes matter
	Place   placement.Func // where its keys should be

	// Partitions is set by Size, unless the user asked for a count.
	Partitions int

	// These say what some node downstream needs. Cut sets them.
	Keyed, Ordered, Timed bool
}

// A Start says where an app with no cursor begins. The zero value is the oldest
// record.
type Start struct {
	End    bool
	AtTime bool
	Millis int64
}

// Tracked reports whether a repartition's reader follows its writers' time.
func (s *Source) Tracked() bool { return s.Sink != nil && (s.Timed || s.Ordered) }

// Lanes is the number of tasks that write a repartition.
func (s *Source) Lanes() int { return s.Sink.Part.Partitions }

// A Store is state with a changelog.
type Store struct {
	Name   string
	Topic  string
	Node   *Node // the first that uses it
	Format schema.Topic
	// Outside says that it numbers what an outside system is given, which a
	// replay of history never writes to.
	Outside bool
	Sorted  bool // tasks scan it

	// Place gives the partition of a stored key, for queries. It is nil if the
	// store is not for users to query.
	Place placement.Func
	// Anywhere says that a key's row may be in another partition than that.
	Anywhere bool
	// TTL, if not zero, hides rows from queries once they are that old.
	TTL time.Duration
	// IndexOf is the store that this one is queried through, if it is an index.
	IndexOf *Store
	// Terms is how an index encodes its terms.
	Terms schema.Format
}

// Add adds a node.
func (g *Graph) Add(n *Node) *Node {
	if g.Parts != nil {
		g.Mistake(n, "added after the topology was started or described")
	}
	g.Nodes = append(g.Nodes, n)
	return n
}

// Mistake notes an error in the topology, which Cut reports.
func (g *Graph) Mistake(n *Node, format string, args ...any) {
	g.mistakes = append(g.mistakes, n.errorf(format, args...))
}

func (n *Node) errorf(format string, args ...any) error {
	return fmt.Errorf("%s: %s: %w", n.Site, n.Kind, fmt.Errorf(format, args...))
}

// Read makes n a reader of a topic. A topic has one Source however many nodes
// read it, since the app has one position in it.
func (g *Graph) Read(n *Node, want Source) *Source {
	g.CheckTopic(n, want.Topic)
	i := slices.IndexFunc(g.Sources, func(s *Source) bool { return s.Topic == want.Topic })
	if i < 0 {
		i, g.Sources = len(g.Sources), append(g.Sources, &want)
	}
	s := g.Sources[i]
	switch {
	case s.Sink != want.Sink:
		g.Mistake(n, "topic %q is already used at %s: give one of them another name, with stream.Name if it has none", s.Topic, s.Nodes[0].Site)
	case s.From != want.From:
		g.Mistake(n, "topic %q is read from another starting point at %s: an app has one position in a topic", s.Topic, s.Nodes[0].Site)
	}
	s.Table, s.Guarded = s.Table || want.Table, s.Guarded || want.Guarded
	s.Nodes, n.Reads = append(s.Nodes, n), s
	return s
}

// Follow makes n the global table of a topic. It belongs to no part.
func (g *Graph) Follow(n *Node, topic string) {
	g.CheckTopic(n, topic)
	n.Name, g.Nodes = topic, slices.DeleteFunc(g.Nodes, func(m *Node) bool { return m == n })
	if !slices.ContainsFunc(g.Globals, func(m *Node) bool { return m.Name == topic }) {
		g.Globals = append(g.Globals, n)
	}
}

// Keep gives n a new store.
func (g *Graph) Keep(n *Node, name string) *Store {
	s := &Store{Name: name, Topic: g.Internal(name, "changelog"), Node: n}
	if name == "" {
		g.Mistake(n, "the name is empty: state is found again by its name")
	}
	g.CheckTopic(n, s.Topic)
	if i := slices.IndexFunc(g.Stores, func(o *Store) bool { return o.Name == name }); i >= 0 {
		g.Mistake(n, "the name %q is already used at %s", name, g.Stores[i].Node.Site)
	}
	g.Stores, n.Stores = append(g.Stores, s), append(n.Stores, s)
	return s
}

// Internal returns the name of one of the app's own topics.
func (g *Graph) Internal(name, kind string) string { return g.App + "-" + name + "-" + kind }

// CheckTopic notes a mistake if topic is no valid name.
func (g *Graph) CheckTopic(n *Node, topic string) {
	if err := settings.CheckTopicName(topic); err != nil {
		g.Mistake(n, "%w", err)
	}
}

// check returns every mistake so far.
func (g *Graph) check() error {
	errs := slices.Clone(g.mistakes)
	if err := settings.CheckTopicName(g.App); err != nil {
		errs = append(errs, fmt.Errorf("the app's name starts the names of its topics: %w", err))
	}
	if len(g.Sources) == 0 {
		errs = append(errs, errors.New("the topology reads no topic"))
	}
	return errors.Join(errs...)
}

// Inputs returns the users' topics that the topology reads.
func (g *Graph) Inputs() (topics []string) {
	for _, s := range g.Sources {
		if s.Sink == nil {
			topics = append(topics, s.Topic)
		}
	}
	return topics
}
