package cluster

import (
	"context"
	"errors"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weir/weir/internal/driver"
)

// The times that stand for a partition's ends in [Cluster.Offsets].
const (
	Start int64 = -2
	// End is the high watermark. It covers a transaction that has committed
	// and whose marker is not yet written, as the last stable offset does not.
	End int64 = -1
)

// Offsets returns each partition's first offset whose time is at least millis,
// or -1 if there is none.
func (c *Cluster) Offsets(ctx context.Context, millis int64, partitions ...driver.Partition) (map[driver.Partition]int64, error) {
	var mu sync.Mutex
	offsets := map[driver.Partition]int64{}
	return offsets, c.AskLeaders(ctx, partitions, func(leader kmsg.Requestor, partitions []driver.Partition, outcomes Outcomes) error {
		request := kmsg.NewPtrListOffsetsRequest()
		for topic, indexes := range ByTopic(partitions) {
			t := kmsg.ListOffsetsRequestTopic{Topic: topic}
			for _, index := range indexes {
				t.Partitions = append(t.Partitions, kmsg.ListOffsetsRequestTopicPartition{Partition: index, CurrentLeaderEpoch: -1, Timestamp: millis})
			}
			request.Topics = append(request.Topics, t)
		}
		response, err := request.RequestWith(ctx, leader)
		if err != nil {
			return err
		}
		mu.Lock()
		defer mu.Unlock()
		for _, t := range response.Topics {
			for _, answer := range t.Partitions {
				p := Partition(t.Topic, answer.Partition)
				offsets[p], outcomes[p] = answer.Offset, TopicError(answer.ErrorCode, t.Topic, "Describe")
			}
		}
		return nil
	})
}

// Bounds returns the partitions' starts and high watermarks, with no floor.
func (c *Cluster) Bounds(ctx context.Context, partitions ...driver.Partition) ([]driver.Bounds, error) {
	starts, err := c.Offsets(ctx, Start, partitions...)
	if err != nil {
		return nil, err
	}
	ends, err := c.Offsets(ctx, End, partitions...)
	if err != nil {
		return nil, err
	}
	bounds := make([]driver.Bounds, len(partitions))
	for i, p := range partitions {
		bounds[i] = driver.Bounds{Start: starts[p], End: ends[p]}
	}
	return bounds, nil
}

// Purge deletes the records below an offset.
func (c *Cluster) Purge(ctx context.Context, p driver.Partition, before int64) error {
	return c.AskLeaders(ctx, []driver.Partition{p}, func(leader kmsg.Requestor, _ []driver.Partition, outcomes Outcomes) error {
		request := kmsg.DeleteRecordsRequest{TimeoutMillis: BrokerTimeoutMillis, Topics: []kmsg.DeleteRecordsRequestTopic{{
			Topic: p.Topic,
			// To Kafka, -1 would mean every record.
			Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Partition: int32(p.Index), Offset: max(before, 0)}},
		}}}
		response, err := request.RequestWith(ctx, leader)
		if err != nil {
			return err
		}
		for _, t := range response.Topics {
			for _, answer := range t.Partitions {
				outcomes[p] = TopicError(answer.ErrorCode, p.Topic, "Delete")
			}
		}
		if errors.Is(outcomes[p], kerr.OffsetOutOfRange) {
			if starts, err := c.Offsets(ctx, Start, p); err == nil && before <= starts[p] {
				outcomes[p] = nil
			}
		}
		return nil
	})
}

// GroupOffsets returns a consumer group's committed offsets, and how many
// members it has.
func (c *Cluster) GroupOffsets(ctx context.Context, group string) (offsets map[driver.Partition]int64, members int, err error) {
	who := Coordinator{Key: group}
	err = c.Ask(ctx, who, func(coordinator kmsg.Requestor) error {
		if members, err = countMembers(ctx, coordinator, who); err != nil {
			return err
		}
		// While a group runs, some transaction of its may always be open.
		response, err := (&kmsg.OffsetFetchRequest{Group: group, RequireStable: members == 0}).RequestWith(ctx, coordinator)
		if err != nil {
			return err
		}
		offsets = map[driver.Partition]int64{}
		if response.ErrorCode != kerr.GroupIDNotFound.Code {
			err = who.Error(response.ErrorCode)
		}
		for _, t := range response.Topics {
			for _, answer := range t.Partitions {
				if err = Worse(err, TopicError(answer.ErrorCode, t.Topic, "Describe")); answer.Offset >= 0 {
					offsets[Partition(t.Topic, answer.Partition)] = answer.Offset
				}
			}
		}
		return err
	})
	return offsets, members, err
}

// countMembers counts a group's members under any of Kafka's group protocols.
func countMembers(ctx context.Context, coordinator kmsg.Requestor, who Coordinator) (members int, err error) {
	classic, err := (&kmsg.DescribeGroupsRequest{Groups: []string{who.Key}}).RequestWith(ctx, coordinator)
	if err != nil {
		return 0, err
	}
	for _, g := range classic.Groups {
		if g.ErrorCode != kerr.GroupIDNotFound.Code && g.State != "Dead" {
			return len(g.Members), who.Error(g.ErrorCode)
		}
	}
	// A broker that lacks one of these requests has no such groups either.
	if modern, err := (&kmsg.ConsumerGroupDescribeRequest{Groups: []string{who.Key}}).RequestWith(ctx, coordinator); err == nil {
		for _, g := range modern.Groups {
			members += len(g.Members)
		}
	}
	if streams, err := (&kmsg.StreamsGroupDescribeRequest{Groups: []string{who.Key}}).RequestWith(ctx, coordinator); err == nil {
		for _, g := range streams.Groups {
			members += len(g.Members)
		}
	}
	return members, nil
}
