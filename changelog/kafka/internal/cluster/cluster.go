// Package cluster sends requests to the right broker of a Kafka cluster, and
// sends them again while leaders and coordinators move.
//
// It uses franz-go for connections, TLS, SASL and the wire format, and none of
// its producer or consumer: weir's batches are sent as they were built. All of
// it is safe for concurrent use.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/driver"
)

const (
	// dialPatience bounds the first contact, so that a wrong address fails quickly.
	dialPatience = 8 * time.Second
	// patience bounds the retries of one request. It outlasts a broker's restart.
	patience = 2 * time.Minute
	// longestPause bounds the wait between two tries.
	longestPause = 500 * time.Millisecond
	// BrokerTimeoutMillis is how long a broker may wait for its replicas.
	BrokerTimeoutMillis = 15_000
)

// Wall times the network, which a test's manual clock does not move.
var Wall clock.System

// versions caps the requests whose later versions mean something else. The
// transactional ones stay with the protocol that every broker speaks, in which
// the client adds partitions to its transaction itself.
func versions() *kversion.Versions {
	v := kversion.Stable()
	for key, version := range map[kmsg.Key]int16{
		kmsg.Produce: 11, kmsg.InitProducerID: 4, kmsg.AddPartitionsToTxn: 3, kmsg.AddOffsetsToTxn: 3,
		kmsg.TxnOffsetCommit: 3, kmsg.EndTxn: 3, kmsg.Fetch: 13, kmsg.ListOffsets: 7,
		kmsg.FindCoordinator: 3, kmsg.OffsetFetch: 7, kmsg.DescribeGroups: 5, kmsg.DeleteTopics: 5,
	} {
		v.SetMaxKeyVersion(key.Int16(), version)
	}
	return v
}

// A Cluster is a client of one cluster, with what it knows of the topics.
type Cluster struct {
	*Line
	ID string

	options []kgo.Opt
	life    context.Context // ends at Close
	end     context.CancelCauseFunc

	mu       sync.Mutex
	routes   map[string]*Route
	policies map[string]Policy // by topic ID
}

// Dial makes first contact with a cluster.
func Dial(ctx context.Context, brokers []string, options []kgo.Opt) (*Cluster, error) {
	c := &Cluster{routes: map[string]*Route{}, policies: map[string]Policy{}}
	c.life, c.end = context.WithCancelCause(context.Background())
	c.options = slices.Concat(
		[]kgo.Opt{kgo.ClientID("weir"), kgo.DialTimeout(dialPatience / 2), kgo.DisableClientMetrics()},
		options,
		[]kgo.Opt{
			kgo.SeedBrokers(brokers...), kgo.MaxVersions(versions()), kgo.RequiredAcks(kgo.AllISRAcks()),
			kgo.RequestRetries(len(brokers)), kgo.RetryBackoffFn(func(int) time.Duration { return 10 * time.Millisecond }),
		})
	var err error
	if c.Line, err = c.NewLine(); err != nil {
		return nil, err
	}
	limited, cancel := context.WithTimeoutCause(ctx, dialPatience, fmt.Errorf("no answer in %v", dialPatience))
	defer cancel()
	metadata, err := c.metadata(limited, c.anyBroker(), []string{})
	if err != nil {
		c.Close()
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		return nil, fmt.Errorf("cannot reach Kafka at %s: %w: %s", strings.Join(brokers, ","), err, dialRemedy(err))
	}
	if metadata.ClusterID != nil {
		c.ID = *metadata.ClusterID
	}
	return c, nil
}

func dialRemedy(err error) string {
	if errors.Is(err, kerr.SaslAuthenticationFailed) || errors.Is(err, kerr.UnsupportedSaslMechanism) {
		return "check the SASL mechanism, user name and password"
	}
	return "check the address, that the broker is running, and whether it expects TLS or SASL"
}

// Life returns a context that ends at Close, with the cause driver.ErrClosed.
func (c *Cluster) Life() context.Context { return c.life }

// Close fails the requests under way, on every line, and all later ones.
func (c *Cluster) Close() {
	c.end(driver.ErrClosed)
	c.Line.Close()
}

// A Line is a set of connections, one of each kind to each broker. A broker
// answers a connection's requests in order, so a request that waits on purpose
// needs a line of its own.
type Line struct {
	client *kgo.Client
	life   context.Context

	mu           sync.Mutex
	coordinators map[Coordinator]int32
}

// NewLine returns another line, which connects when it is first used. The
// caller closes it.
func (c *Cluster) NewLine() (*Line, error) {
	client, err := kgo.NewClient(append(slices.Clip(c.options), kgo.WithContext(c.life))...)
	if err != nil {
		return nil, fmt.Errorf("the Kafka client's options: %w", err)
	}
	return &Line{client: client, life: c.life, coordinators: map[Coordinator]int32{}}, nil
}

// Close closes the line's connections.
func (l *Line) Close() { l.client.Close() }

// Broker returns a way to send requests to one broker, each once.
func (l *Line) Broker(node int32) kmsg.Requestor { return sender{l, l.client.Broker(int(node))} }

func (l *Line) anyBroker() kmsg.Requestor { return sender{l, l.client} }

// A sender marks the network's errors as transient.
type sender struct {
	line *Line
	to   kmsg.Requestor
}

func (s sender) Request(ctx context.Context, request kmsg.Request) (kmsg.Response, error) {
	if s.line.life.Err() != nil {
		return nil, driver.ErrClosed
	}
	response, err := s.to.Request(ctx, request)
	_, refused := errors.AsType[*kerr.Error](err)
	switch {
	case err == nil:
		return response, nil
	case s.line.life.Err() != nil || errors.Is(err, kgo.ErrClientClosed):
		return nil, driver.ErrClosed
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case refused:
		return nil, err
	}
	if _, direct := s.to.(*kgo.Broker); direct {
		// The broker may have moved. Any metadata tells the client where to.
		_, _ = s.line.metadata(ctx, s.line.anyBroker(), []string{})
	}
	return nil, Transient(err)
}

// Retry calls try until its error is not transient, or patience runs out.
func (l *Line) Retry(ctx context.Context, try func() error) error {
	start := Wall.Now()
	for pause := time.Millisecond; ; pause = min(pause*3/2, longestPause) {
		if l.life.Err() != nil {
			return driver.ErrClosed
		}
		err := try()
		if !IsTransient(err) {
			return err
		}
		if Wall.Now().Sub(start) > patience {
			return fmt.Errorf("no success in %v, so check that the Kafka brokers are running and in sync: %w", patience, err)
		}
		if err := clock.Sleep(ctx, Wall, pause); err != nil {
			return err
		}
	}
}

// A Coordinator names the broker in charge of a group or a transactional ID.
type Coordinator struct {
	Key           string
	Transactional bool
}

// Error returns the error of a code in the coordinator's answer, or nil.
func (c Coordinator) Error(code int16) error {
	if c.Transactional {
		return codeError(code, "transactional ID", c.Key, "Write")
	}
	return codeError(code, "group", c.Key, "Read")
}

// Ask retries try with whichever broker is the coordinator.
func (l *Line) Ask(ctx context.Context, who Coordinator, try func(kmsg.Requestor) error) error {
	return l.Retry(ctx, func() error {
		node, err := l.coordinator(ctx, who)
		if err != nil {
			return err
		}
		if err = try(l.Broker(node)); IsTransient(err) && !errors.Is(err, kerr.ConcurrentTransactions) {
			l.mu.Lock()
			defer l.mu.Unlock()
			delete(l.coordinators, who)
		}
		return err
	})
}

func (l *Line) coordinator(ctx context.Context, who Coordinator) (int32, error) {
	l.mu.Lock()
	node, ok := l.coordinators[who]
	l.mu.Unlock()
	if ok {
		return node, nil
	}
	request := kmsg.NewPtrFindCoordinatorRequest()
	request.CoordinatorKey = who.Key
	if who.Transactional {
		request.CoordinatorType = 1
	}
	response, err := request.RequestWith(ctx, l.anyBroker())
	if err != nil {
		return 0, err
	}
	if err := who.Error(response.ErrorCode); err != nil {
		return 0, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.coordinators[who] = response.NodeID
	return response.NodeID, nil
}

// metadata describes the brokers and some topics, or all if topics is nil.
func (l *Line) metadata(ctx context.Context, to kmsg.Requestor, topics []string) (*kmsg.MetadataResponse, error) {
	request := kmsg.NewPtrMetadataRequest()
	if topics != nil {
		request.Topics = make([]kmsg.MetadataRequestTopic, len(topics))
	}
	for i := range topics {
		request.Topics[i].Topic = &topics[i]
	}
	return request.RequestWith(ctx, to)
}
