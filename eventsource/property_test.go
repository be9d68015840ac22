package eventsource_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/eventsource"
)

// Through commands, refusals, compactions, power cuts, cold restores and new
// folds, the state is the fold of the history, and the history is what was acknowledged.
func TestStateIsAlwaysTheFoldOfTheHistory(t *testing.T) {
	for seed := range uint64(8) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			r, random, version := newRig(t), rand.New(rand.NewPCG(seed, 0)), 1
			evolve := func(l list, word string) (list, bool) {
				return append(l, fmt.Sprint(word, "/", version)), word != "end"
			}
			open := func() *lists {
				s, err := r.openWith(evolve, mail, eventsource.FoldVersion(version), eventsource.Partitions(2))
				r.must(err)
				return s
			}
			s, ids, acknowledged := open(), []string{"a", "ab", "b", "é"}, map[string][]string{}
			for range 150 {
				switch id, roll := ids[random.IntN(len(ids))], random.IntN(50); roll {
				case 0:
					r.crash(random.Uint64())
					s = open()
				case 1:
					r.must(errors.Join(r.log.Close(), r.disk.RemoveAll("data/state")))
					r.restartOn(r.disk)
					s = open()
				case 2:
					r.must(s.Close())
					version++
					s = open()
				case 3:
					r.clock.Advance(time.Minute)
					for _, topic := range []string{"lists-states", "lists-events", "lists-facts"} {
						_, err := r.log.Compact(r.ctx, topic)
						r.must(err)
					}
				default:
					words := make([]string, random.IntN(4))
					for i := range words {
						words[i] = []string{"x", "y", "z", "1@m", "2@m", "end"}[random.IntN(6)]
					}
					result, err := s.Execute(r.ctx, id, func(l list) ([]string, error) {
						if clear(l); roll < 10 {
							return words, errors.New("refused")
						}
						return words, nil
					})
					for i := 0; i < len(words) && err == nil; i++ {
						acknowledged[id] = append(acknowledged[id], fmt.Sprintf("%d:%s", result.Version-int64(len(words)-1-i), words[i]))
					}
				}
				for _, id := range ids {
					var state list
					want := "none"
					for e, err := range s.History(r.ctx, id) {
						r.must(err)
						var alive bool
						if state, alive = evolve(state, e.Event); alive {
							want = r.shown(state, e.Version, nil)
						} else {
							state, want = nil, "none"
						}
					}
					r.equal(r.state(s, id), want)
					r.equal(r.history(s, id), strings.Join(acknowledged[id], " "))
				}
			}
			if len(acknowledged) < len(ids) {
				t.Errorf("only %d aggregates had events", len(acknowledged))
			}
		})
	}
}
