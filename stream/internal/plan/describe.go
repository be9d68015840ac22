package plan

import (
	"fmt"
	"strings"
)

func (g *Graph) numbers() map[*Node]int {
	numbers := map[*Node]int{}
	for i, n := range g.Nodes {
		numbers[n] = i + 1
	}
	return numbers
}

func (n *Node) label() string { return strings.TrimSpace(n.Kind + " " + n.Name) }

// target is the topic that a node writes, if it is fixed.
func (n *Node) target() string {
	if n.Feeds != nil {
		return n.Feeds.Topic
	}
	return n.Writes
}

// Text describes a graph that has been cut.
func (g *Graph) Text() string {
	var out strings.Builder
	numbers := g.numbers()
	fmt.Fprintf(&out, "app %s\n", g.App)
	for i, part := range g.Parts {
		fmt.Fprintf(&out, "part %d\n", i+1)
		for _, n := range part.Nodes {
			var facts []string
			for _, p := range n.Parents {
				facts = append(facts, fmt.Sprint("after ", numbers[p]))
			}
			for _, p := range n.Lookups {
				facts = append(facts, fmt.Sprint("looks at ", numbers[p]))
			}
			if n.Global != "" {
				facts = append(facts, "looks at all of "+n.Global)
			}
			if n.Reads != nil {
				facts = append(facts, "reads "+n.Reads.Topic)
			}
			if topic := n.target(); topic != "" {
				facts = append(facts, "writes "+topic)
			}
			for _, s := range n.Stores {
				facts = append(facts, "keeps "+s.Topic)
			}
			fmt.Fprintf(&out, "  %d %s: %s\n", numbers[n], n.Kind, strings.Join(facts, ", "))
		}
	}
	return out.String()
}

// Mermaid draws a graph that has been cut. Its names need no escaping: each is
// part of a valid topic name.
func (g *Graph) Mermaid() string {
	var out, edges strings.Builder
	numbers, topics := g.numbers(), map[string]int{}
	topic := func(name string) int {
		if topics[name] == 0 {
			topics[name] = len(topics) + 1
			fmt.Fprintf(&edges, "  t%d[(\"%s\")]\n", topics[name], name)
		}
		return topics[name]
	}
	out.WriteString("flowchart TD\n")
	for i, part := range g.Parts {
		fmt.Fprintf(&out, "  subgraph p%d [\"part %[1]d\"]\n", i+1)
		for _, n := range part.Nodes {
			id := numbers[n]
			fmt.Fprintf(&out, "    n%d[\"%s\"]\n", id, n.label())
			if n.Reads != nil {
				fmt.Fprintf(&edges, "  t%d --> n%d\n", topic(n.Reads.Topic), id)
			}
			for _, p := range n.Parents {
				fmt.Fprintf(&edges, "  n%d --> n%d\n", numbers[p], id)
			}
			for _, p := range n.Lookups {
				fmt.Fprintf(&edges, "  n%d -.-> n%d\n", numbers[p], id)
			}
			if n.Global != "" {
				fmt.Fprintf(&edges, "  t%d -.-> n%d\n", topic(n.Global), id)
			}
			if name := n.target(); name != "" {
				fmt.Fprintf(&edges, "  n%d --> t%d\n", id, topic(name))
			}
		}
		out.WriteString("  end\n")
	}
	return out.String() + edges.String()
}
