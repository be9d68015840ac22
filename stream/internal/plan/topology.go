package plan

import (
	"slices"

	"github.com/weir/weir/internal/status"
)

// Number is a part's place in a graph that has been cut, from 1.
func (g *Graph) Number(p *Part) int { return slices.Index(g.Parts, p) + 1 }

// Topology describes a graph that has been cut and sized.
func (g *Graph) Topology() status.Topology {
	t := status.Topology{Edges: []status.Edge{}}
	for _, p := range g.Parts {
		t.Parts = append(t.Parts, status.Part{ID: g.Number(p), Partitions: p.Partitions})
	}
	numbers, globals := g.numbers(), map[string]int{}
	for i, n := range g.Globals {
		globals[n.Name] = len(g.Nodes) + i + 1
		t.Nodes = append(t.Nodes, status.Node{ID: globals[n.Name], Kind: n.Kind, Name: n.Name, Site: n.Site, Reads: n.Name, Tables: []string{n.Name}})
	}
	for _, n := range g.Nodes {
		node := status.Node{ID: numbers[n], Part: g.Number(n.Part), Kind: n.Kind, Name: n.Name, Site: n.Site, Writes: n.target()}
		edge := func(from int, kind status.EdgeKind) {
			t.Edges = append(t.Edges, status.Edge{From: from, To: node.ID, Kind: kind})
		}
		if n.Reads != nil {
			if node.Reads = n.Reads.Topic; n.Reads.Sink != nil {
				edge(numbers[n.Reads.Sink], status.Repartition)
			}
		}
		for _, p := range n.Parents {
			edge(numbers[p], status.Records)
		}
		for _, p := range n.Lookups {
			edge(numbers[p], status.Lookup)
		}
		if n.Global != "" {
			edge(globals[n.Global], status.Lookup)
		}
		for _, s := range n.Stores {
			node.Tables = append(node.Tables, s.Name)
		}
		t.Nodes = append(t.Nodes, node)
	}
	return t
}
