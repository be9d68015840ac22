package group

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/weir/weir/internal/driver"
)

// stage returns the tasks of one stage: a0, a1 and so on.
func stage(name string, partitions int, stateful bool) (tasks []driver.Task) {
	for i := range partitions {
		tasks = append(tasks, driver.Task{ID: fmt.Sprint(name, i), Inputs: []driver.Partition{{Topic: name, Index: i}}, Stateful: stateful})
	}
	return tasks
}

func TestAssign(t *testing.T) {
	type shares = map[string]driver.Assignment
	ids := func(ids ...string) []string { return ids }
	for name, test := range map[string]struct {
		tasks    []driver.Task
		standbys int
		claims   map[string]claim
		want     shares
	}{
		"each stage is spread": {
			tasks:  append(stage("a", 2, false), stage("b", 2, true)...),
			claims: map[string]claim{"x": {}, "y": {}},
			want:   shares{"x": {Active: ids("a0", "b0")}, "y": {Active: ids("a1", "b1")}},
		},
		"a task goes to the freshest state": {
			tasks:  stage("a", 2, true),
			claims: map[string]claim{"x": {Holds: map[string]int64{"a0": 1, "a1": 9}}, "y": {Holds: map[string]int64{"a0": 5}}},
			want:   shares{"x": {Active: ids("a1")}, "y": {Active: ids("a0")}},
		},
		"a running task stays, whoever has state": {
			tasks:  stage("a", 1, true),
			claims: map[string]claim{"x": {Holds: map[string]int64{"a0": 9}}, "y": {Running: ids("a0")}},
			want:   shares{"y": {Active: ids("a0")}},
		},
		"a task that moves is first stopped": {
			tasks:  stage("a", 2, true),
			claims: map[string]claim{"x": {Running: ids("a0", "a1")}, "y": {Holds: map[string]int64{"a0": 1}}},
			want:   shares{"x": {Active: ids("a1")}, "y": {}},
		},
		"the later of two claims stands": {
			tasks:  stage("a", 1, true),
			claims: map[string]claim{"x": {Running: ids("a0"), Generation: 1}, "y": {Running: ids("a0"), Generation: 2}},
			want:   shares{"y": {Active: ids("a0")}},
		},
		"standbys are limited by the members": {
			tasks: stage("a", 1, true), standbys: 5,
			claims: map[string]claim{"x": {}, "y": {}},
			want:   shares{"x": {Active: ids("a0")}, "y": {Standby: ids("a0")}},
		},
	} {
		if got := assign(test.tasks, test.standbys, test.claims); !reflect.DeepEqual(got, test.want) {
			t.Errorf("%s: got %v, want %v", name, got, test.want)
		}
	}
}

// settle runs rounds until no task waits to move, and returns how many were stopped.
func settle(t *testing.T, tasks []driver.Task, standbys int, claims map[string]claim) (shares map[string]driver.Assignment, stopped int) {
	t.Helper()
	for range 3 {
		shares = assign(tasks, standbys, claims)
		before, active := maps.Clone(claims), 0
		for member, c := range before {
			a, holds := shares[member], map[string]int64{}
			for _, task := range a.Active {
				for other, c := range before {
					if other != member && (slices.Contains(c.Running, task) || slices.Contains(shares[other].Active, task)) {
						t.Fatalf("%s would run at both %s and %s", task, member, other)
					}
				}
				holds[task] = 2
			}
			for _, task := range a.Standby {
				if _, twice := holds[task]; twice {
					t.Fatalf("%s has %s twice: %v", member, task, a)
				}
				holds[task] = 1
			}
			stopped += len(slices.DeleteFunc(slices.Clone(c.Running), func(task string) bool { return slices.Contains(a.Active, task) }))
			active += len(a.Active)
			claims[member] = claim{Running: a.Active, Holds: holds}
		}
		if active == len(tasks) {
			return shares, stopped
		}
	}
	t.Fatalf("three rounds left tasks with nobody: %v", shares)
	return nil, 0
}

func TestMembersComeAndGo(t *testing.T) {
	for seed := range uint64(200) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			stateful := append(stage("b", random.IntN(9), true), stage("c", random.IntN(4), true)...)
			tasks, standbys, claims := append(stage("a", 1+random.IntN(9), false), stateful...), random.IntN(3), map[string]claim{}
			for step := range 12 {
				if members := slices.Sorted(maps.Keys(claims)); len(members) > 1 && random.IntN(3) == 0 {
					delete(claims, members[random.IntN(len(members))])
				} else {
					claims[fmt.Sprint(random.Uint32(), "-", step)] = claim{}
				}
				shares, _ := settle(t, tasks, standbys, claims)
				var loads, statefulLoads []int
				copies := 0
				for member := range claims {
					active := shares[member].Active
					loads = append(loads, len(active))
					statefulLoads = append(statefulLoads, len(slices.DeleteFunc(slices.Clone(active), func(id string) bool { return id[0] == 'a' })))
					copies += len(shares[member].Standby)
				}
				if slices.Max(loads)-slices.Min(loads) > 1 || slices.Max(statefulLoads)-slices.Min(statefulLoads) > 1 {
					t.Fatalf("uneven: %v", shares)
				}
				if want := len(stateful) * min(standbys, len(claims)-1); copies != want {
					t.Fatalf("%d standbys, want %d: %v", copies, want, shares)
				}
				if _, stopped := settle(t, tasks, standbys, claims); stopped > 0 {
					t.Fatalf("a round with no change stopped %d tasks", stopped)
				}
			}
		})
	}
}

func TestFailoverGoesToStandbys(t *testing.T) {
	for _, failed := range []string{"x", "y", "z"} {
		tasks, claims := stage("a", 12, true), map[string]claim{"x": {}, "y": {}, "z": {}}
		before, _ := settle(t, tasks, 1, claims)
		delete(claims, failed)
		after, stopped := settle(t, tasks, 1, claims)
		for member, a := range after {
			if had := slices.Concat(before[member].Active, before[member].Standby); stopped > 0 || slices.ContainsFunc(a.Active, func(id string) bool { return !slices.Contains(had, id) }) {
				t.Errorf("when %s failed, %v became %v", failed, before, after)
			}
		}
	}
}

func TestProtocolNameFollowsTheTasks(t *testing.T) {
	tasks, reversed := stage("a", 3, true), stage("a", 3, true)
	slices.Reverse(reversed)
	if name := protocolName(tasks); name != protocolName(reversed) || name == protocolName(tasks[1:]) || name == protocolName(stage("a", 3, false)) {
		t.Fatalf("%s does not stand for its tasks alone", name)
	}
}
