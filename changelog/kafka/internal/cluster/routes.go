package cluster

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/settings"
)

// cacheLife is how long what is known of a topic is used, if no error says
// that it is out of date.
const cacheLife = 10 * time.Second

// A TopicID tells a topic from every other of the same name.
type TopicID [16]byte

// String writes the ID as Kafka's tools do.
func (id TopicID) String() string { return base64.RawURLEncoding.EncodeToString(id[:]) }

// A Route says where a topic's partitions are. It never changes.
type Route struct {
	Name    string
	ID      TopicID
	Leaders []int32 // by partition; negative where there is none

	learned time.Time
}

// Check refuses a partition that the topic lacks.
func (r *Route) Check(index int) error {
	if index < 0 || index >= len(r.Leaders) {
		return fmt.Errorf("topic %q has %d partitions, and none numbered %d", r.Name, len(r.Leaders), index)
	}
	return nil
}

// Partitions lists the topic's partitions.
func (r *Route) Partitions() []driver.Partition {
	partitions := make([]driver.Partition, len(r.Leaders))
	for i := range partitions {
		partitions[i] = driver.Partition{Topic: r.Name, Index: i}
	}
	return partitions
}

// Route returns a topic's route, which may be some seconds old.
func (c *Cluster) Route(ctx context.Context, topic string) (*Route, error) {
	c.mu.Lock()
	route := c.routes[topic]
	c.mu.Unlock()
	if route != nil && Wall.Now().Sub(route.learned) < cacheLife {
		return route, nil
	}
	return c.FreshRoute(ctx, topic)
}

// FreshRoute asks the cluster for a topic's route.
func (c *Cluster) FreshRoute(ctx context.Context, topic string) (route *Route, err error) {
	if settings.CheckTopicName(topic) != nil {
		return nil, noTopic(topic)
	}
	c.Forget(topic)
	if err = c.Retry(ctx, func() error {
		route, err = c.routeFrom(ctx, c.anyBroker(), topic)
		return err
	}); err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.routes[topic] = route
	return route, nil
}

// Forget drops what is known of a topic.
func (c *Cluster) Forget(topic string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if route := c.routes[topic]; route != nil {
		delete(c.policies, route.ID.String())
	}
	delete(c.routes, topic)
}

func (c *Cluster) routeFrom(ctx context.Context, broker kmsg.Requestor, topic string) (*Route, error) {
	metadata, err := c.metadata(ctx, broker, []string{topic})
	if err != nil {
		return nil, err
	}
	if len(metadata.Topics) != 1 {
		return nil, Unanswered(driver.Partition{Topic: topic})
	}
	return newRoute(topic, metadata.Topics[0])
}

func newRoute(name string, t kmsg.MetadataResponseTopic) (*Route, error) {
	if err := TopicError(t.ErrorCode, name, "Describe"); errors.Is(err, kerr.UnknownTopicOrPartition) {
		return nil, noTopic(name)
	} else if err != nil {
		return nil, err
	}
	route := &Route{Name: name, ID: t.TopicID, Leaders: slices.Repeat([]int32{-1}, len(t.Partitions)), learned: Wall.Now()}
	for _, p := range t.Partitions {
		if route.Check(int(p.Partition)) == nil {
			route.Leaders[p.Partition] = p.Leader
		}
	}
	return route, nil
}

// Outcomes holds what a broker said of each partition in a request: nil, or an error.
type Outcomes map[driver.Partition]error

// AskLeaders calls ask with each leader and the partitions that it leads, all
// at once, and again for the partitions whose errors are transient. ask fills
// in the outcomes, or fails as a whole.
func (c *Cluster) AskLeaders(ctx context.Context, partitions []driver.Partition, ask func(kmsg.Requestor, []driver.Partition, Outcomes) error) error {
	return c.Retry(ctx, func() error {
		led, err := c.byLeader(ctx, partitions)
		if err != nil {
			return err
		}
		var wg sync.WaitGroup
		var mu sync.Mutex
		partitions = nil
		for leader, some := range led {
			wg.Go(func() {
				outcomes := Outcomes{}
				failure := TopicError(kerr.LeaderNotAvailable.Code, some[0].Topic, "")
				if leader >= 0 {
					failure = ask(c.Broker(leader), some, outcomes)
				}
				mu.Lock()
				defer mu.Unlock()
				for _, p := range some {
					outcome, answered := outcomes[p]
					if !answered {
						outcome = Worse(failure, Unanswered(p))
					}
					if outcome != nil {
						c.Forget(p.Topic)
						partitions, err = append(partitions, p), Worse(err, outcome)
					}
				}
			})
		}
		wg.Wait()
		return err
	})
}

func (c *Cluster) byLeader(ctx context.Context, partitions []driver.Partition) (map[int32][]driver.Partition, error) {
	led := map[int32][]driver.Partition{}
	for _, p := range partitions {
		route, err := c.RouteOf(ctx, p)
		if err != nil {
			return nil, err
		}
		led[route.Leaders[p.Index]] = append(led[route.Leaders[p.Index]], p)
	}
	return led, nil
}

// RouteOf returns a route that has the partition.
func (c *Cluster) RouteOf(ctx context.Context, p driver.Partition) (*Route, error) {
	route, err := c.Route(ctx, p.Topic)
	if err == nil && route.Check(p.Index) != nil {
		route, err = c.FreshRoute(ctx, p.Topic) // it may have grown
	}
	if err != nil {
		return nil, err
	}
	return route, route.Check(p.Index)
}

// ByTopic groups partition numbers under their topics, as requests do.
func ByTopic(partitions []driver.Partition) map[string][]int32 {
	topics := map[string][]int32{}
	for _, p := range partitions {
		topics[p.Topic] = append(topics[p.Topic], int32(p.Index))
	}
	return topics
}

// Partition names a partition of an answer.
func Partition(topic string, index int32) driver.Partition {
	return driver.Partition{Topic: topic, Index: int(index)}
}
