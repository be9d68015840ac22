package plan

import "math"

// NoTime is the event time before any record. It leaves room to subtract a
// duration.
const NoTime int64 = math.MinInt64 / 2

// Origins returns what a node's event time comes from: the nearest sources and
// holding nodes before it.
func (n *Node) Origins() (sources []*Source, holders []*Node) {
	walk(n, func(m *Node) []*Node {
		if m != n && m.Holds {
			holders = append(holders, m)
			return nil
		}
		if m.Reads != nil {
			sources = append(sources, m.Reads)
		}
		if m.Pacer != nil {
			return []*Node{m.Pacer}
		}
		return m.Parents
	})
	return sources, holders
}

// Time returns a node's event time in a task whose sources have the given
// times: the latest of its sources', since a task reads those in time order,
// and no later than any node that holds records back.
func (n *Node) Time(of func(*Source) int64) int64 {
	sources, holders := n.Origins()
	now := int64(math.MaxInt64)
	if len(sources) > 0 {
		now = NoTime
	}
	for _, s := range sources {
		now = max(now, of(s))
	}
	for _, h := range holders {
		now = min(now, max(h.Time(of)-h.Delay, NoTime))
	}
	return now
}
