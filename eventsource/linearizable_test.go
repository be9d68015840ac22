package eventsource_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/weir/weir/eventsource"
	"github.com/weir/weir/serde"
)

// A counter's events are amounts, and it ends when it comes back to zero.
type counters = eventsource.Store[int64, int64]

func count(sum, amount int64) (int64, bool) { return sum + amount, sum+amount != 0 }

var errOverdrawn = errors.New("overdrawn")

type request struct {
	kind, id         string
	amount, expected int64
}

type answer struct {
	refused      bool
	sum, version int64
}

// The model's state is a counter's sum and its latest version, which a new life
// may take to any higher one.
var counterModel = porcupine.Model{
	Partition: func(all []porcupine.Operation) (parts [][]porcupine.Operation) {
		byID := map[string][]porcupine.Operation{}
		for _, op := range all {
			id := op.Input.(request).id
			byID[id] = append(byID[id], op)
		}
		for _, part := range byID {
			parts = append(parts, part)
		}
		return parts
	},
	Init: func() any { return answer{} },
	Step: func(state, input, output any) (bool, any) {
		was, in, out := state.(answer), input.(request), output.(answer)
		visible := was
		if was.sum == 0 {
			visible.version = eventsource.NoVersion
		}
		switch {
		case in.kind == "load":
			return out == visible, was
		case in.kind == "append" && in.expected != visible.version:
			return out == answer{refused: true, version: visible.version}, was
		case was.sum+in.amount < 0:
			return out.refused, was
		}
		next := out.version == was.version+1 || was.sum == 0 && out.version > was.version
		return next && !out.refused, answer{sum: was.sum + in.amount, version: out.version}
	},
}

func (in request) send(r *rig, s *counters, command eventsource.CommandOption) (out answer, err error) {
	var result eventsource.Result
	switch in.kind {
	case "load":
		if out.sum, out.version, err = s.Load(r.ctx, in.id); errors.Is(err, eventsource.ErrNotFound) {
			err = nil
		}
		return out, err
	case "append":
		result, err = s.Append(r.ctx, in.id, in.expected, []int64{in.amount}, command)
	default:
		result, err = s.Execute(r.ctx, in.id, func(sum int64) ([]int64, error) {
			if sum+in.amount < 0 {
				return nil, errOverdrawn
			}
			return []int64{in.amount}, nil
		}, command)
	}
	if conflict, ok := errors.AsType[*eventsource.ConflictError](err); ok {
		return answer{refused: true, version: conflict.Actual}, nil
	}
	if errors.Is(err, errOverdrawn) {
		return answer{refused: true}, nil
	}
	return answer{version: result.Version}, err
}

// The power is cut while clients are in mid-command. A client that had no answer
// by then asks the next store, with the same command ID.
func TestHistoriesAreLinearizableThroughRestarts(t *testing.T) {
	const clients, each, restarts = 16, 120, 10
	r := newRig(t)
	type epoch struct {
		*counters
		cut  atomic.Bool
		over chan struct{}
	}
	var present atomic.Pointer[epoch]
	open := func() {
		s, err := eventsource.Open(r.ctx, r.log, "counters", serde.Int64(), count, eventsource.Partitions(2))
		r.must(err)
		if last := present.Swap(&epoch{counters: s, over: make(chan struct{})}); last != nil {
			close(last.over)
		}
	}
	open()

	var ticks atomic.Int64
	var running sync.WaitGroup
	histories, progress := make([][]porcupine.Operation, clients), make(chan struct{}, clients)
	for client := range clients {
		running.Go(func() {
			random, seen := rand.New(rand.NewPCG(uint64(client), 1)), map[string]int64{}
			for n := range each {
				in := request{kind: []string{"load", "append", "execute", "execute"}[random.IntN(4)], id: fmt.Sprint(random.IntN(5)), amount: 1}
				if in.expected = seen[in.id]; in.kind == "execute" && random.IntN(3) > 0 {
					in.amount = -1
				}
				op := porcupine.Operation{ClientId: client, Input: in, Call: ticks.Add(1)}
				for op.Output == nil {
					e := present.Load()
					out, err := in.send(r, e.counters, eventsource.CommandID(fmt.Sprint(client, "/", n)))
					if e.cut.Load() { // the answer came from a machine that is off
						<-e.over
					} else if op.Output, seen[in.id] = out, out.version; err != nil {
						t.Error(err)
					}
				}
				op.Return = ticks.Add(1)
				histories[client] = append(histories[client], op)
				progress <- struct{}{}
			}
		})
	}
	for done := 1; done <= clients*each; done++ {
		if <-progress; done%(clients*each/(restarts+1)) == 0 {
			present.Load().cut.Store(true)
			r.crash(uint64(done))
			open()
		}
	}
	running.Wait()

	var all []porcupine.Operation
	for _, history := range histories {
		all = append(all, history...)
	}
	r.equal(porcupine.CheckOperationsTimeout(counterModel, all, 2*time.Minute), "Ok")

	// The checker is no rubber stamp: it notices one wrong answer.
	wrong := porcupine.Operation{Input: request{kind: "load", id: "new"}, Output: answer{sum: 1, version: 1}, Call: 1, Return: 2}
	r.equal(porcupine.CheckOperationsTimeout(counterModel, append(all, wrong), 2*time.Minute), "Illegal")
}
