package stream

import "github.com/weir/weir/stream/internal/plan"

// A Description shows a topology. It does not change with files and lines.
type Description struct {
	graph *plan.Graph
}

// Describe returns the topology's description, or its mistakes. The builder
// takes no more steps afterwards.
func (b *Builder) Describe() (Description, error) {
	if err := b.program().Check(); err != nil {
		return Description{&plan.Graph{}}, err
	}
	return Description{&b.program().Graph}, nil
}

// String lists the steps of each part that runs as tasks, with their inputs,
// topics and state.
func (d Description) String() string { return d.graph.Text() }

// Mermaid draws the topology as a Mermaid flowchart.
func (d Description) Mermaid() string { return d.graph.Mermaid() }
