package main

import (
	"context"
	"hash/maphash"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/driver"
)

// An answerForm says where an app leaves its result. Every side's is read from
// the log, so only what was committed counts.
type answerForm int

const (
	resultTable   answerForm = iota // each key's last value in the changelog of "result"
	windowedTable                   // the same without the keys, which each side encodes in its own way
	outputRows                      // each key's last value in the output topic
	outputRecords                   // every record of the output topic
)

// A digest stands for a set of rows, in any order.
type digest struct {
	rows int
	sum  uint64
}

var digestSeed = maphash.MakeSeed()

func (f answerForm) hash(key, value []byte) uint64 {
	if f == windowedTable {
		key = nil
	}
	return scramble(maphash.Bytes(digestSeed, key) ^ scramble(maphash.Bytes(digestSeed, value)))
}

func (d *digest) add(hash uint64) { d.rows, d.sum = d.rows+1, d.sum+hash }

func (f answerForm) read(ctx context.Context, log *changelog.Log, app string) (d digest, err error) {
	topic := app + "-result-changelog"
	if f == outputRows || f == outputRecords {
		topic = outputOf(app)
	}
	for p := range eventsPartitions {
		last := map[uint64]uint64{}
		_, err := driver.ReadToEnd(ctx, (*core.Log)(log).Driver(), driver.Partition{Topic: topic, Index: p}, driver.Position{Offset: driver.Oldest}, false,
			func(records []batch.Record) error {
				for _, r := range records {
					switch key := maphash.Bytes(digestSeed, r.Key); {
					case f == outputRecords:
						d.add(f.hash(r.Key, r.Value))
					case r.Value == nil:
						delete(last, key)
					default:
						last[key] = f.hash(r.Key, r.Value)
					}
				}
				return nil
			})
		if err != nil {
			return d, err
		}
		for _, hash := range last {
			d.add(hash)
		}
	}
	return d, nil
}

func outputOf(app string) string { return app + "-out" }
