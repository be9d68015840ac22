package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/settings"
)

const (
	// defaultReplicas survives the loss of one broker with two copies left.
	defaultReplicas = 3
	// spreadPatience bounds the wait for one broker to learn of a change.
	spreadPatience = 10 * time.Second
)

// A Policy is the settings of a topic that its readers and writers heed.
type Policy struct {
	settings.Settings
	learned time.Time
}

// Policy returns a topic's policy, which may be as old as its route.
func (c *Cluster) Policy(ctx context.Context, route *Route) (Policy, error) {
	c.mu.Lock()
	policy, ok := c.policies[route.ID.String()]
	c.mu.Unlock()
	if ok && Wall.Now().Sub(policy.learned) < cacheLife {
		return policy, nil
	}
	topics, err := c.describe(ctx, route)
	if err != nil {
		return policy, err
	}
	policy = Policy{settings.Defaults(driver.Plain), Wall.Now()}
	for _, name := range []string{"cleanup.policy", "delete.retention.ms", "max.message.bytes", "compression.type"} {
		// A value that only Kafka knows leaves the default standing.
		if s, err := policy.With(map[string]string{name: topics[0].Config[name]}); err == nil {
			policy.Settings = s
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.policies[route.ID.String()] = policy
	return policy, nil
}

// Topic describes a topic as it is now.
func (c *Cluster) Topic(ctx context.Context, name string) (driver.Topic, error) {
	route, err := c.FreshRoute(ctx, name)
	if err != nil {
		return driver.Topic{}, err
	}
	topics, err := c.describe(ctx, route)
	if err != nil {
		return driver.Topic{}, err
	}
	return topics[0], nil
}

// Topics describes the topics that this user may, but for Kafka's own.
func (c *Cluster) Topics(ctx context.Context) (topics []driver.Topic, err error) {
	err = c.Retry(ctx, func() error {
		metadata, err := c.metadata(ctx, c.anyBroker(), nil)
		if err != nil {
			return err
		}
		var routes []*Route
		for _, t := range metadata.Topics {
			if t.Topic == nil || t.IsInternal {
				continue
			}
			if route, err := newRoute(*t.Topic, t); err == nil {
				routes = append(routes, route)
			}
		}
		topics, err = describeAt(ctx, c.Broker(metadata.ControllerID), routes)
		if Is(err, kerr.UnknownTopicOrPartition, kerr.TopicAuthorizationFailed) {
			return nil
		}
		return err
	})
	slices.SortFunc(topics, func(a, b driver.Topic) int { return strings.Compare(a.Name, b.Name) })
	return topics, err
}

func (c *Cluster) describe(ctx context.Context, route *Route) (topics []driver.Topic, err error) {
	err = c.askController(ctx, func(broker kmsg.Requestor, _ int) error {
		topics, err = describeAt(ctx, broker, []*Route{route})
		if errors.Is(err, kerr.UnknownTopicOrPartition) {
			_, gone := c.FreshRoute(ctx, route.Name)
			return Worse(err, gone)
		}
		if err == nil && len(topics) == 0 {
			return Unanswered(driver.Partition{Topic: route.Name})
		}
		return err
	})
	return topics, err
}

// describeAt returns the topics that a broker describes, and an error if it refuses any.
func describeAt(ctx context.Context, broker kmsg.Requestor, routes []*Route) (topics []driver.Topic, err error) {
	request, byName := kmsg.NewPtrDescribeConfigsRequest(), map[string]*Route{}
	for _, route := range routes {
		byName[route.Name] = route
		request.Resources = append(request.Resources, kmsg.DescribeConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: route.Name})
	}
	response, err := request.RequestWith(ctx, broker)
	if err != nil {
		return nil, err
	}
	known := append(settings.Names(), "min.insync.replicas")
	for _, resource := range response.Resources {
		route := byName[resource.ResourceName]
		if resource.ErrorCode != 0 || route == nil {
			err = Worse(err, TopicError(resource.ErrorCode, resource.ResourceName, "DescribeConfigs"))
			continue
		}
		config := map[string]string{}
		for _, entry := range resource.Configs {
			if entry.Value != nil && slices.Contains(known, entry.Name) {
				config[entry.Name] = *entry.Value
			}
		}
		topics = append(topics, driver.Topic{Name: route.Name, ID: route.ID.String(), Partitions: len(route.Leaders), Config: config})
	}
	return topics, err
}

// Create creates a topic. Zero replicas means three, or as many as there are
// brokers. The optional settings are left out where the cluster refuses them.
func (c *Cluster) Create(ctx context.Context, name string, partitions, replicas int, config, optional map[string]string) error {
	create := func(config map[string]string) error {
		return c.askController(ctx, func(controller kmsg.Requestor, brokers int) error {
			t := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: int32(partitions), ReplicationFactor: int16(replicas)}
			if replicas == 0 {
				t.ReplicationFactor = int16(min(brokers, defaultReplicas))
			}
			for name, value := range config {
				t.Configs = append(t.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: name, Value: &value})
			}
			if t.ReplicationFactor >= defaultReplicas {
				t.Configs = append(t.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: "min.insync.replicas", Value: new(strconv.Itoa(int(t.ReplicationFactor/2 + 1)))})
			}
			request := kmsg.CreateTopicsRequest{Topics: []kmsg.CreateTopicsRequestTopic{t}, TimeoutMillis: BrokerTimeoutMillis}
			response, err := request.RequestWith(ctx, controller)
			if err != nil {
				return err
			}
			for _, t := range response.Topics {
				err = Explained(TopicError(t.ErrorCode, name, "Create"), t.ErrorMessage)
			}
			return err
		})
	}
	all := map[string]string{}
	maps.Copy(all, optional)
	maps.Copy(all, config)
	err := create(all)
	if len(optional) > 0 && Is(err, kerr.InvalidConfig, kerr.PolicyViolation) {
		err = create(config)
	}
	switch {
	case errors.Is(err, kerr.TopicAlreadyExists):
		err = fmt.Errorf("topic %q: %w", name, driver.ErrTopicExists)
	case errors.Is(err, kerr.InvalidReplicationFactor):
		return fmt.Errorf("%w: lower kafka.Config.ReplicationFactor, or start more brokers", err)
	case err != nil:
		return err
	}
	c.spread(ctx, name, func(ctx context.Context, broker kmsg.Requestor) (bool, error) {
		route, err := c.routeFrom(ctx, broker, name)
		if errors.Is(err, driver.ErrNoTopic) {
			return false, nil
		}
		return err == nil && !slices.Contains(route.Leaders, -1), err
	})
	return err
}

// Alter changes some of a topic's settings.
func (c *Cluster) Alter(ctx context.Context, name string, config map[string]string) error {
	route, err := c.FreshRoute(ctx, name)
	if err != nil {
		return err
	}
	resource := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: name}
	for name, value := range config {
		resource.Configs = append(resource.Configs, kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: name, Value: &value})
	}
	if err := c.askController(ctx, func(controller kmsg.Requestor, _ int) error {
		request := kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{resource}}
		response, err := request.RequestWith(ctx, controller)
		if err != nil {
			return err
		}
		for _, r := range response.Resources {
			err = Explained(TopicError(r.ErrorCode, name, "AlterConfigs"), r.ErrorMessage)
		}
		return err
	}); err != nil {
		return err
	}
	c.spread(ctx, name, func(ctx context.Context, broker kmsg.Requestor) (bool, error) {
		topics, err := describeAt(ctx, broker, []*Route{route})
		if len(topics) == 0 {
			return false, err
		}
		shown := map[string]string{}
		for name := range config {
			shown[name] = topics[0].Config[name]
		}
		shown, _ = settings.Normalize(shown)
		return maps.Equal(shown, config), nil
	})
	return nil
}

// Delete deletes a topic.
func (c *Cluster) Delete(ctx context.Context, name string) error {
	route, err := c.FreshRoute(ctx, name)
	if err != nil {
		return err
	}
	if err := c.askController(ctx, func(controller kmsg.Requestor, _ int) error {
		request := kmsg.DeleteTopicsRequest{TopicNames: []string{name}, TimeoutMillis: BrokerTimeoutMillis}
		response, err := request.RequestWith(ctx, controller)
		if err != nil {
			return err
		}
		for _, t := range response.Topics {
			if t.ErrorCode != kerr.UnknownTopicOrPartition.Code { // an earlier try deleted it
				err = Explained(TopicError(t.ErrorCode, name, "Delete"), t.ErrorMessage)
			}
		}
		return err
	}); err != nil {
		return err
	}
	c.spread(ctx, name, func(ctx context.Context, broker kmsg.Requestor) (bool, error) {
		now, err := c.routeFrom(ctx, broker, name)
		return err == nil && now.ID != route.ID, err
	})
	return nil
}

// askController retries try with the broker that takes administrative requests.
func (c *Cluster) askController(ctx context.Context, try func(controller kmsg.Requestor, brokers int) error) error {
	return c.Retry(ctx, func() error {
		metadata, err := c.metadata(ctx, c.anyBroker(), []string{})
		if err != nil {
			return err
		}
		return try(c.Broker(metadata.ControllerID), len(metadata.Brokers))
	})
}

// spread waits until each broker knows of a change to a topic, or fails to
// say, since the next request may go to any of them. The change stands anyway.
func (c *Cluster) spread(ctx context.Context, topic string, knows func(context.Context, kmsg.Requestor) (bool, error)) {
	defer c.Forget(topic)
	metadata, err := c.metadata(ctx, c.anyBroker(), []string{})
	if err != nil {
		return
	}
	for _, broker := range metadata.Brokers {
		ctx, cancel := context.WithTimeout(ctx, spreadPatience)
		_ = c.Retry(ctx, func() error {
			if ok, err := knows(ctx, c.Broker(broker.NodeID)); !ok && err == nil {
				return Transient(errors.New("not yet"))
			}
			return nil
		})
		cancel()
	}
}
