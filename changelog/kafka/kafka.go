// Package kafka opens a [changelog.Log] on a Kafka cluster.
//
// Tables and apps run on it as they do on the embedded log, and more copies of
// an app share its work. Each commit is one Kafka transaction, and readers see
// only committed records. The brokers do the compacting, so what asks the log
// itself to compact or erase fails with [errors.ErrUnsupported].
//
// docs/kafka.md covers deployment, permissions and scaling.
package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/changelog/kafka/internal/remote"
	"github.com/weir/weir/internal/core"
)

const (
	defaultSessionTimeout     = 10 * time.Second
	defaultTransactionTimeout = time.Minute

	// A timeout leaves room for several heartbeats, and fits Kafka's 32 bits.
	minTimeout, maxTimeout = time.Second, math.MaxInt32 * time.Millisecond
)

// Config says where a cluster is, and how to use it. Only Brokers is required.
type Config struct {
	// Brokers are the addresses, as host:port, of some of the cluster's brokers.
	Brokers []string

	// StateDir is the folder for this process's copy of its tables. Without one,
	// the copy is temporary, and every start restores it from the cluster.
	StateDir string

	// ClientOptions are passed to franz-go, for TLS, SASL, dialing and hooks.
	// Those for its producer and consumer have no effect.
	ClientOptions []kgo.Opt

	// ReplicationFactor is that of the topics that weir creates. The default is
	// three, or the number of running brokers if that is less. From three on, a
	// write needs a majority of the replicas.
	ReplicationFactor int

	// SessionTimeout is how long a silent instance keeps its tasks, by default
	// 10 s. A shorter one fails over sooner, and takes more pauses for failures.
	SessionTimeout time.Duration

	// TransactionTimeout is the longest that a commit may take, by default one
	// minute. A process that dies in a commit, and has no successor, holds up the
	// readers of its partitions for that long.
	TransactionTimeout time.Duration
}

// Open connects to a cluster. It fails within seconds if no broker answers. ctx
// covers the opening alone.
func Open(ctx context.Context, config Config, options ...changelog.Option) (*changelog.Log, error) {
	if err := config.fill(); err != nil {
		return nil, err
	}
	o, err := core.Configure(core.Options{StateDir: config.StateDir}, options)
	if err != nil {
		return nil, err
	}
	d, err := remote.Open(ctx, remote.Options{
		Brokers: config.Brokers, Client: config.ClientOptions, Replicas: config.ReplicationFactor,
		SessionTimeout: config.SessionTimeout, TransactionTimeout: config.TransactionTimeout,
		ReadOnly: o.ReadOnly, Clock: o.Clock, Logger: o.Logger,
	})
	if err != nil {
		return nil, err
	}
	return (*changelog.Log)(core.New(d, o)), nil
}

// fill sets the defaults, and refuses what cannot work.
func (c *Config) fill() error {
	c.SessionTimeout = cmp.Or(c.SessionTimeout, defaultSessionTimeout)
	c.TransactionTimeout = cmp.Or(c.TransactionTimeout, defaultTransactionTimeout)
	switch {
	case len(c.Brokers) == 0:
		return errors.New("kafka.Config.Brokers is empty: give at least one host:port")
	case c.ReplicationFactor < 0 || c.ReplicationFactor > math.MaxInt16:
		return fmt.Errorf("kafka.Config.ReplicationFactor is %d: give a number of brokers, or zero for the default", c.ReplicationFactor)
	case c.SessionTimeout < minTimeout || c.SessionTimeout > maxTimeout:
		return fmt.Errorf("kafka.Config.SessionTimeout is %v: give %v to %v", c.SessionTimeout, minTimeout, maxTimeout)
	case c.TransactionTimeout < minTimeout || c.TransactionTimeout > maxTimeout:
		return fmt.Errorf("kafka.Config.TransactionTimeout is %v: give %v to %v", c.TransactionTimeout, minTimeout, maxTimeout)
	}
	return nil
}
