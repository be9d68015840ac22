package group

import (
	"cmp"
	"maps"
	"slices"

	"github.com/weir/weir/internal/driver"
)

// A claim is what a member tells the group's leader about itself.
type claim struct {
	Address    string           `json:"address,omitempty"`
	Running    []string         `json:"running,omitempty"` // the tasks that it has not stopped
	Generation int32            `json:"generation"`        // in which it was given them
	Holds      map[string]int64 `json:"holds,omitempty"`   // see driver.Worker
}

// assign shares out the tasks among the members, by member ID.
//
// Members get equal numbers of tasks, to within one, and of stateful tasks too.
// Within that, a task stays where it runs, or else goes where its state is
// freshest. A task that must move is given to nobody: its owner stops it, and
// asks for another round.
func assign(tasks []driver.Task, standbys int, claims map[string]claim) map[string]driver.Assignment {
	p := plan{claims: claims, members: slices.Sorted(maps.Keys(claims)), owner: map[string]string{}, home: map[string]string{}, load: map[string]int{}}
	for _, member := range p.members {
		for _, task := range claims[member].Running {
			if rival, ok := p.owner[task]; !ok || claims[member].Generation > claims[rival].Generation {
				p.owner[task] = member
			}
		}
	}
	stateful := slices.DeleteFunc(slices.Clone(tasks), func(t driver.Task) bool { return !t.Stateful })
	p.place(stateful)
	p.place(slices.DeleteFunc(slices.Clone(tasks), func(t driver.Task) bool { return t.Stateful }))

	shares := p.placeStandbys(stateful, standbys)
	for _, t := range tasks {
		home := p.home[t.ID]
		share := shares[home]
		if owner, running := p.owner[t.ID]; !running || owner == home {
			share.Active = append(share.Active, t.ID)
		} else if t.Stateful && standbys > 0 {
			share.Standby = append(share.Standby, t.ID)
		}
		shares[home] = share
	}
	return shares
}

// A plan is an assignment in the making.
type plan struct {
	claims  map[string]claim
	members []string
	owner   map[string]string // by task: who runs it now
	home    map[string]string // by task: who is to
	load    map[string]int    // by member
}

// place finds homes for more tasks, and keeps the loads within one of each other.
func (p *plan) place(tasks []driver.Task) {
	total := len(p.home) + len(tasks)
	even, spare := total/len(p.members), total%len(p.members)
	for _, load := range p.load {
		spare -= max(load-even, 0)
	}
	offer := func(t driver.Task, member string, limit int) {
		_, placed := p.home[t.ID]
		if load := p.load[member]; !placed && load < limit && (load < even || spare > 0) {
			if load == even {
				spare--
			}
			p.home[t.ID], p.load[member] = member, load+1
		}
	}

	// An owner with too many gives up first what others hold, and then its
	// highest partitions, which leaves it some of every stage.
	keep := slices.SortedStableFunc(slices.Values(tasks), func(a, b driver.Task) int {
		return cmp.Or(cmp.Compare(p.takers(a, even), p.takers(b, even)), cmp.Compare(partitionOf(a), partitionOf(b)))
	})
	for _, limit := range []int{even, even + 1} {
		for _, t := range keep {
			if owner, ok := p.owner[t.ID]; ok {
				offer(t, owner, limit)
			}
		}
	}
	for _, t := range tasks {
		for _, member := range p.holders(t) {
			offer(t, member, even+1)
		}
	}
	for _, t := range tasks {
		offer(t, slices.MinFunc(p.members, func(a, b string) int { return cmp.Compare(p.load[a], p.load[b]) }), even+1)
	}
}

// holders lists the members that have a task's state, freshest first.
func (p *plan) holders(t driver.Task) []string {
	holders := slices.DeleteFunc(slices.Clone(p.members), func(member string) bool { return !p.holds(member, t) })
	slices.SortStableFunc(holders, func(a, b string) int { return cmp.Compare(p.claims[b].Holds[t.ID], p.claims[a].Holds[t.ID]) })
	return holders
}

func (p *plan) holds(member string, t driver.Task) bool {
	_, ok := p.claims[member].Holds[t.ID]
	return ok
}

// takers counts the members that are short of tasks and have this one's state.
func (p *plan) takers(t driver.Task, even int) (count int) {
	for _, member := range p.members {
		if member != p.owner[t.ID] && p.holds(member, t) && len(p.claims[member].Running) <= even {
			count++
		}
	}
	return count
}

func partitionOf(t driver.Task) int {
	if len(t.Inputs) == 0 {
		return 0
	}
	return t.Inputs[0].Index
}

// placeStandbys spreads each member's tasks evenly over the others, so that
// when it fails each of them has the state of the share that it can take.
func (p *plan) placeStandbys(tasks []driver.Task, standbys int) map[string]driver.Assignment {
	shares, covers := map[string]driver.Assignment{}, map[[2]string]int{}
	for _, t := range tasks {
		home := p.home[t.ID]
		others := slices.DeleteFunc(slices.Clone(p.members), func(member string) bool { return member == home })
		slices.SortStableFunc(others, func(a, b string) int {
			return cmp.Or(
				cmp.Compare(covers[[2]string{a, home}], covers[[2]string{b, home}]),
				cmp.Compare(p.claims[b].Holds[t.ID], p.claims[a].Holds[t.ID]),
				cmp.Compare(len(shares[a].Standby), len(shares[b].Standby)))
		})
		for _, member := range others[:min(max(standbys, 0), len(others))] {
			covers[[2]string{member, home}]++
			shares[member] = driver.Assignment{Standby: append(shares[member].Standby, t.ID)}
		}
	}
	return shares
}
