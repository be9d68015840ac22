package plan

import (
	"fmt"
	"slices"
	"strings"
)

// A Part is nodes that run together, as one task for each partition. Parts
// meet only through repartition topics.
type Part struct {
	Nodes      []*Node
	Sources    []*Source // tables first, then by topic
	Stores     []*Store
	Partitions int // set by Size

	name string
}

// Task returns the ID of the task for one partition. It depends on the topics
// that the part reads, and on no step.
func (p *Part) Task(partition int) string { return fmt.Sprintf("%s-%d", p.name, partition) }

// Cut reports the topology's mistakes, and cuts it into parts. No node may be
// added afterwards.
func (g *Graph) Cut() error {
	if g.Parts != nil {
		return g.check()
	}
	neighbours := g.neighbours()
	for _, n := range g.Nodes {
		if n.Part == nil {
			part := &Part{}
			g.Parts = append(g.Parts, part)
			walk(n, func(m *Node) []*Node {
				m.Part = part
				return neighbours[m]
			})
		}
		n.Part.Nodes = append(n.Part.Nodes, n)
		n.spreadNeeds()
	}
	for _, s := range g.Stores {
		s.Node.Part.Stores = append(s.Node.Part.Stores, s)
	}
	for _, s := range slices.SortedFunc(slices.Values(g.Sources), func(a, b *Source) int { return strings.Compare(a.Topic, b.Topic) }) {
		p := s.Part()
		if p.name == "" {
			p.name = s.Topic
		}
		at := len(p.Sources)
		for s.Table && at > 0 && !p.Sources[at-1].Table {
			at--
		}
		p.Sources = slices.Insert(p.Sources, at, s)
	}
	return g.check()
}

// Part is the part that reads the source.
func (s *Source) Part() *Part { return s.Nodes[0].Part }

// neighbours lists, for each node, those that must share its task.
func (g *Graph) neighbours() map[*Node][]*Node {
	near := map[*Node][]*Node{}
	for _, n := range g.Nodes {
		others := slices.Concat(n.Parents, n.Lookups)
		if n.Reads != nil {
			others = append(others, n.Reads.Nodes[0])
		}
		for _, s := range n.Stores {
			others = append(others, s.Node)
		}
		for _, m := range others {
			near[n], near[m] = append(near[n], m), append(near[m], n)
		}
	}
	return near
}

// walk visits each node that next leads to, once.
func walk(from *Node, next func(*Node) []*Node) {
	seen := map[*Node]bool{from: true}
	for todo := []*Node{from}; len(todo) > 0; todo = todo[1:] {
		for _, m := range next(todo[0]) {
			if !seen[m] {
				seen[m], todo = true, append(todo, m)
			}
		}
	}
}

// Sources returns the sources, in n's own part, whose records reach it, and
// with lookups also those whose rows it looks at.
func (n *Node) Sources(lookups bool) []*Source {
	var sources []*Source
	walk(n, func(m *Node) []*Node {
		if m.Reads != nil && !slices.Contains(sources, m.Reads) {
			sources = append(sources, m.Reads)
		}
		if lookups {
			return slices.Concat(m.Parents, m.Lookups)
		}
		return m.Parents
	})
	return sources
}

// Copies says that n keeps rows under the keys of the tables before it.
func (n *Node) Copies() {
	walk(n, func(m *Node) []*Node {
		m.Copied = m.Copied || m != n
		return m.Parents
	})
}

// upstream marks the sources of n, and theirs through every repartition.
func (n *Node) upstream(lookups bool, mark func(*Source)) {
	walk(n, func(m *Node) (sinks []*Node) {
		for _, s := range m.Sources(lookups) {
			mark(s)
			if s.Sink != nil {
				sinks = append(sinks, s.Sink)
			}
		}
		return sinks
	})
}

// placedBy returns the sources that decide which partition n's keys are in.
func (n *Node) placedBy() []*Source {
	sources := n.Sources(true)
	for _, s := range sources {
		if s.Local {
			sources = append(sources, s.Sink.placedBy()...)
		}
	}
	return sources
}

func (n *Node) spreadNeeds() {
	if n.Keyed {
		for _, s := range n.placedBy() {
			s.Keyed = true
		}
	}
	if n.Ordered {
		n.upstream(true, func(s *Source) { s.Ordered = true })
	}
	if n.Timed {
		n.upstream(false, func(s *Source) { s.Timed = true })
	}
}

// Feedback reports whether a repartition is written, however indirectly, by
// the part that reads it. Its reader must not wait for its writers.
func (s *Source) Feedback() bool {
	found := false
	walk(s.Sink, func(n *Node) (sinks []*Node) {
		found = found || n.Part == s.Part()
		for _, in := range n.Part.Sources {
			if in.Sink != nil {
				sinks = append(sinks, in.Sink)
			}
		}
		return sinks
	})
	return found
}
