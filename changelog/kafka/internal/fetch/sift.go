package fetch

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weir/weir/internal/batch"
)

// A chunk is what one fetch brought for one partition.
type chunk struct {
	batches []batch.Batch // those to pass on, verified
	next    int64         // the offset after all that was fetched
	gap     bool          // whether compaction has removed an offset on the way there
}

// sift cuts fetched bytes into batches, and drops those of aborted
// transactions and, unless raw, the markers. The last batch may be cut short.
func sift(data []byte, from int64, aborted []kmsg.FetchResponseTopicPartitionAbortedTransaction, raw bool) (chunk, error) {
	aborted = slices.SortedFunc(slices.Values(aborted), func(a, b kmsg.FetchResponseTopicPartitionAbortedTransaction) int {
		return cmp.Compare(a.FirstOffset, b.FirstOffset)
	})
	c, aborting := chunk{next: from}, map[int64]bool{}
	for {
		b, rest, err := batch.Cut(data)
		if errors.Is(err, batch.ErrShort) {
			return c, nil
		}
		if err == nil {
			err = b.Verify()
		}
		if err != nil {
			return c, err
		}
		data = rest
		for ; len(aborted) > 0 && aborted[0].FirstOffset < b.Next(); aborted = aborted[1:] {
			aborting[aborted[0].ProducerID] = true
		}
		if b.Control() {
			outcome, err := Marker(b)
			if err != nil {
				return c, err
			}
			if outcome == Aborted {
				delete(aborting, b.Producer())
			}
		}
		if b.Next() <= c.next {
			continue
		}
		c.gap = c.gap || b.Base() > c.next || int64(b.Count()) < b.Next()-b.Base()
		c.next = b.Next()
		if hidden := b.Control() || b.Transactional() && aborting[b.Producer()]; b.Count() > 0 && (raw || !hidden) {
			c.batches = append(c.batches, b)
		}
	}
}

// An Outcome is how a transaction ended, under Kafka's number for it.
type Outcome int

// The outcomes. A control batch may also be of another kind, or emptied.
const (
	NoOutcome Outcome = iota - 1
	Aborted
	Committed
)

// Marker returns what a control batch says of its producer's transaction.
func Marker(b batch.Batch) (Outcome, error) {
	records, err := b.AppendRecords(nil)
	if err != nil || len(records) == 0 {
		return NoOutcome, err
	}
	key := records[0].Key // a version, then a type
	if len(key) < 4 {
		return NoOutcome, fmt.Errorf("%w: a marker's key has %d bytes", batch.ErrDamaged, len(key))
	}
	if outcome := Outcome(binary.BigEndian.Uint16(key[2:])); outcome <= Committed {
		return outcome, nil
	}
	return NoOutcome, nil
}
