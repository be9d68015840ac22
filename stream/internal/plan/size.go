package plan

import (
	"errors"
	"slices"
)

// Size gives every source and part its partition count, from those of the input
// topics, and reports inputs that cannot be used together. The counts then stay,
// since running apps read them.
func (g *Graph) Size(inputs map[string]int) error {
	for _, s := range g.Sources {
		switch count := inputs[s.Topic]; {
		case s.Sink != nil || s.Partitions == count:
		case s.Partitions == 0:
			s.Partitions = count
		default:
			return s.Nodes[0].errorf("topic %q has %d partitions, and had %d when this builder first started: make a new builder", s.Topic, count, s.Partitions)
		}
	}
	if !g.sized {
		g.spreadCounts()
		g.sized, g.misfit = true, g.checkCounts()
	}
	return g.misfit
}

func (g *Graph) spreadCounts() {
	for _, p := range g.Parts {
		for _, s := range p.Sources {
			p.Partitions = max(p.Partitions, s.Partitions)
		}
	}
	// A part that reads only repartitions follows its widest writer, and every
	// part has room for a Local one.
	follows := map[*Part]bool{}
	for _, p := range g.Parts {
		follows[p] = p.Partitions == 0
	}
	for grown := true; grown; {
		grown = false
		for _, s := range g.Sources {
			if p := s.Part(); (s.Local || follows[p]) && s.Lanes() > p.Partitions {
				p.Partitions, grown = s.Lanes(), true
			}
		}
	}
	for _, s := range g.Sources {
		if s.Local {
			s.Partitions = s.Lanes()
		} else if s.Partitions == 0 {
			s.Partitions = s.Part().Partitions
		}
	}
}

func (g *Graph) checkCounts() error {
	var errs []error
	for _, n := range g.Nodes {
		if !n.Keyed {
			continue
		}
		for _, s := range n.placedBy() {
			if s.Partitions != n.Part.Partitions {
				widest := slices.MaxFunc(n.Part.Sources, func(a, b *Source) int { return a.Partitions - b.Partitions })
				errs = append(errs, n.errorf("topic %q has %d partitions and %q has %d, so equal keys would not meet: give them equal counts, or call Repartition on the stream first",
					s.Topic, s.Partitions, widest.Topic, widest.Partitions))
				break
			}
		}
	}
	return errors.Join(errs...)
}
