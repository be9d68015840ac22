// Package txn writes Kafka transactions from batches that are already built.
//
// A transaction is Send any number of times, Offsets at most once, and then
// Commit, or Abort after any error. Its commit point is the coordinator's
// answer to Commit. The markers that show it to readers are written just after.
package txn

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weir/weir/changelog/kafka/internal/cluster"
	"github.com/weir/weir/internal/driver"
)

// A Producer holds one epoch of a transactional ID. It is for one goroutine.
type Producer struct {
	cluster *cluster.Cluster
	who     cluster.Coordinator
	timeout time.Duration

	id        int64
	epoch     int16
	sequences map[driver.Partition]int32 // the next of each, in this epoch

	open  bool                      // whether the coordinator may have an open transaction
	added map[driver.Partition]bool // the partitions in it
	// stale says that a request of this epoch may still be on its way. It
	// could join, or end, the next transaction, so that needs a new epoch.
	stale bool
}

// Open takes over a transactional ID. When it returns, the last holder's
// transaction has ended and its markers are written.
func Open(ctx context.Context, c *cluster.Cluster, id string, timeout time.Duration) (*Producer, error) {
	p := &Producer{cluster: c, who: cluster.Coordinator{Key: id, Transactional: true}, timeout: timeout, id: -1, epoch: -1}
	err := p.newEpoch(ctx)
	if errors.Is(err, kerr.InvalidTransactionTimeout) {
		err = fmt.Errorf("lower kafka.Config.TransactionTimeout: %w", err)
	}
	return p, err
}

// ID is the producer ID that the transaction's batches carry.
func (p *Producer) ID() int64 { return p.id }

// newEpoch is refused if the producer has an epoch and another has taken over.
func (p *Producer) newEpoch(ctx context.Context) error {
	return p.cluster.Ask(ctx, p.who, func(coordinator kmsg.Requestor) error {
		request := kmsg.InitProducerIDRequest{
			TransactionalID: &p.who.Key, TransactionTimeoutMillis: int32(p.timeout.Milliseconds()),
			ProducerID: p.id, ProducerEpoch: p.epoch,
		}
		response, err := request.RequestWith(ctx, coordinator)
		if err != nil {
			return err
		}
		if err := p.who.Error(response.ErrorCode); err != nil {
			if p.id < 0 && Fenced(err) { // two processes asked at once
				return cluster.Transient(err)
			}
			return err
		}
		p.id, p.epoch, p.stale = response.ProducerID, response.ProducerEpoch, false
		p.sequences, p.added = map[driver.Partition]int32{}, map[driver.Partition]bool{}
		return nil
	})
}

func (p *Producer) begin(ctx context.Context) error {
	if !p.open && p.stale {
		if err := p.newEpoch(ctx); err != nil {
			return err
		}
	}
	p.open = true
	return nil
}

// Offsets adds a group's offsets to the transaction. member returns who this
// process is in the group now. The coordinator refuses one that it has dropped.
func (p *Producer) Offsets(ctx context.Context, group string, offsets map[driver.Partition]int64, member func() (id string, generation int32, err error)) error {
	if err := p.begin(ctx); err != nil {
		return err
	}
	if err := p.cluster.Ask(ctx, p.who, func(coordinator kmsg.Requestor) error {
		request := kmsg.AddOffsetsToTxnRequest{TransactionalID: p.who.Key, ProducerID: p.id, ProducerEpoch: p.epoch, Group: group}
		response, err := request.RequestWith(ctx, coordinator)
		if err != nil {
			p.stale = true
			return err
		}
		return p.who.Error(response.ErrorCode)
	}); err != nil {
		return err
	}
	topics := map[string][]kmsg.TxnOffsetCommitRequestTopicPartition{}
	for at, offset := range offsets {
		topics[at.Topic] = append(topics[at.Topic], kmsg.TxnOffsetCommitRequestTopicPartition{Partition: int32(at.Index), Offset: offset, LeaderEpoch: -1})
	}
	return p.cluster.Ask(ctx, cluster.Coordinator{Key: group}, func(coordinator kmsg.Requestor) (err error) {
		request := kmsg.TxnOffsetCommitRequest{TransactionalID: p.who.Key, ProducerID: p.id, ProducerEpoch: p.epoch, Group: group}
		if request.MemberID, request.Generation, err = member(); err != nil {
			return err
		}
		for topic, partitions := range topics {
			request.Topics = append(request.Topics, kmsg.TxnOffsetCommitRequestTopic{Topic: topic, Partitions: partitions})
		}
		response, err := request.RequestWith(ctx, coordinator)
		if err != nil {
			p.stale = true
			return err
		}
		for _, t := range response.Topics {
			for _, answer := range t.Partitions {
				err = cluster.Worse(err, p.topicError(ctx, answer.ErrorCode, t.Topic, "Read"))
			}
		}
		if cluster.Is(err, kerr.IllegalGeneration, kerr.RebalanceInProgress) {
			return cluster.Transient(err) // the member is about to learn the new generation
		}
		return err
	})
}

// topicError is the error of a coordinator's code for one of a topic's partitions.
func (p *Producer) topicError(ctx context.Context, code int16, topic, permission string) error {
	switch err := cluster.TopicError(code, topic, permission); {
	case errors.Is(err, kerr.UnknownTopicOrPartition):
		_, gone := p.cluster.FreshRoute(ctx, topic)
		return cluster.Worse(err, gone)
	case errors.Is(err, kerr.TopicAuthorizationFailed):
		return err
	case errors.Is(err, kerr.OperationNotAttempted): // another partition has the reason
		return cluster.Transient(err)
	}
	return p.who.Error(code)
}

// Commit commits the transaction. An error that wraps driver.ErrUnknown says
// that it may have happened all the same.
func (p *Producer) Commit(ctx context.Context) error {
	if !p.open {
		return nil
	}
	doubt, err := p.end(ctx, true)
	if err != nil && doubt {
		return fmt.Errorf("%w: %w", driver.ErrUnknown, err)
	}
	return err
}

// Abort drops the transaction, if one is open, and leaves the producer ready
// for the next.
func (p *Producer) Abort(ctx context.Context) error {
	if !p.open {
		return nil
	}
	p.stale = true // which of its batches arrived is unknown
	if _, err := p.end(ctx, false); !errors.Is(err, kerr.InvalidTxnState) {
		return err
	}
	p.open = false // it had never begun
	return nil
}

// end ends the transaction. doubt says that a try may have worked unseen.
func (p *Producer) end(ctx context.Context, commit bool) (doubt bool, err error) {
	err = p.cluster.Ask(ctx, p.who, func(coordinator kmsg.Requestor) error {
		request := kmsg.EndTxnRequest{TransactionalID: p.who.Key, ProducerID: p.id, ProducerEpoch: p.epoch, Commit: commit}
		response, err := request.RequestWith(ctx, coordinator)
		if err == nil {
			err = p.who.Error(response.ErrorCode)
		}
		doubt = doubt || err != nil && !Fenced(err) && !errors.Is(err, kerr.InvalidTxnState)
		return err
	})
	p.stale = p.stale || doubt
	if err == nil {
		p.open = false
		clear(p.added)
	}
	return doubt, err
}

// Fenced reports whether an error says that another has taken over. Kafka says
// the same to a producer whose transaction has timed out.
func Fenced(err error) bool {
	return cluster.Is(err, driver.ErrFenced, kerr.ProducerFenced, kerr.InvalidProducerEpoch, kerr.UnknownMemberID)
}

// Spoiled reports whether an error ends this transaction, though another with
// the same records may succeed.
func Spoiled(err error) bool {
	return cluster.IsTransient(err) || cluster.Is(err, kerr.InvalidTxnState, kerr.OutOfOrderSequenceNumber, kerr.DuplicateSequenceNumber,
		kerr.UnknownProducerID, kerr.InvalidProducerIDMapping, kerr.TransactionAbortable, kerr.TransactionCoordinatorFenced)
}
