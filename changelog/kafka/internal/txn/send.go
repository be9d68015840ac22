package txn

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weir/weir/changelog/kafka/internal/cluster"
	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/driver"
)

// maxRoundBytes bounds what is sent at once, well within the 100 MiB that a
// broker accepts in a request.
const maxRoundBytes = 16 << 20

// Batches are batches to send, in order, for each partition.
type Batches map[driver.Partition][]batch.Batch

// Send adds batches to the transaction, changing their headers, and empties
// the map. It notes in ends the offset just past each partition's last record.
func (p *Producer) Send(ctx context.Context, batches Batches, ends map[driver.Partition]int64) error {
	if len(batches) == 0 {
		return nil
	}
	if err := p.begin(ctx); err != nil {
		return err
	}
	if err := p.add(ctx, batches); err != nil {
		return err
	}
	for len(batches) > 0 {
		if err := p.produce(ctx, p.nextRound(batches), ends); err != nil {
			return err
		}
	}
	return nil
}

// add tells the coordinator of the partitions that are new to the transaction.
func (p *Producer) add(ctx context.Context, batches Batches) error {
	fresh := slices.DeleteFunc(slices.Collect(maps.Keys(batches)), func(at driver.Partition) bool { return p.added[at] })
	if len(fresh) == 0 {
		return nil
	}
	for _, at := range fresh {
		p.added[at] = true
	}
	return p.cluster.Ask(ctx, p.who, func(coordinator kmsg.Requestor) error {
		request := kmsg.AddPartitionsToTxnRequest{TransactionalID: p.who.Key, ProducerID: p.id, ProducerEpoch: p.epoch}
		for topic, indexes := range cluster.ByTopic(fresh) {
			request.Topics = append(request.Topics, kmsg.AddPartitionsToTxnRequestTopic{Topic: topic, Partitions: indexes})
		}
		response, err := request.RequestWith(ctx, coordinator)
		if err != nil {
			p.stale = true
			return err
		}
		for _, t := range response.Topics {
			for _, answer := range t.Partitions {
				err = cluster.Worse(err, p.topicError(ctx, answer.ErrorCode, t.Topic, "Write"))
			}
		}
		return err
	})
}

// nextRound takes the first batch of each partition, since a request may carry
// no more, and numbers it so that a broker can tell a repeat.
func (p *Producer) nextRound(batches Batches) map[driver.Partition]batch.Batch {
	round, size := map[driver.Partition]batch.Batch{}, 0
	for at, queue := range batches {
		b := queue[0]
		b.SetBase(0)
		b.SetProducer(p.id, p.epoch, p.sequences[at])
		p.sequences[at] = (p.sequences[at] + int32(b.Count())) & math.MaxInt32
		round[at] = b
		if batches[at] = queue[1:]; len(queue) == 1 {
			delete(batches, at)
		}
		if size += len(b); size >= maxRoundBytes {
			break
		}
	}
	return round
}

func (p *Producer) produce(ctx context.Context, round map[driver.Partition]batch.Batch, ends map[driver.Partition]int64) error {
	var mu sync.Mutex // guards ends and p.stale
	return p.cluster.AskLeaders(ctx, slices.Collect(maps.Keys(round)), func(leader kmsg.Requestor, partitions []driver.Partition, outcomes cluster.Outcomes) error {
		request := kmsg.ProduceRequest{TransactionID: &p.who.Key, Acks: -1, TimeoutMillis: cluster.BrokerTimeoutMillis}
		for topic, indexes := range cluster.ByTopic(partitions) {
			t := kmsg.ProduceRequestTopic{Topic: topic}
			for _, index := range indexes {
				t.Partitions = append(t.Partitions, kmsg.ProduceRequestTopicPartition{Partition: index, Records: round[cluster.Partition(topic, index)]})
			}
			request.Topics = append(request.Topics, t)
		}
		response, err := request.RequestWith(ctx, leader)
		mu.Lock()
		defer mu.Unlock()
		if err != nil {
			p.stale = true
			return err
		}
		for _, t := range response.Topics {
			for _, answer := range t.Partitions {
				at := cluster.Partition(t.Topic, answer.Partition)
				if b, sent := round[at]; sent {
					if outcomes[at] = produceError(t.Topic, answer); outcomes[at] == nil {
						ends[at] = answer.BaseOffset + int64(b.Count())
					}
				}
			}
		}
		return nil
	})
}

func produceError(topic string, answer kmsg.ProduceResponseTopicPartition) error {
	err := cluster.Explained(cluster.TopicError(answer.ErrorCode, topic, "Write"), answer.ErrorMessage)
	switch {
	case cluster.Is(err, kerr.MessageTooLarge, kerr.RecordListTooLarge):
		return &driver.RecordError{Topic: topic, Err: fmt.Errorf("%w for the broker: raise max.message.bytes", driver.ErrTooLarge)}
	case errors.Is(err, kerr.InvalidTimestamp):
		return fmt.Errorf("%w: raise the topic's message.timestamp.after.max.ms or message.timestamp.before.max.ms", err)
	}
	return err
}

// Restart numbers a topic's batches from zero, as one that was created again expects.
func (p *Producer) Restart(topic string) {
	maps.DeleteFunc(p.sequences, func(at driver.Partition, _ int32) bool { return at.Topic == topic })
}
