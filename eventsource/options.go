package eventsource

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/eventsource/internal/ledger"
	"github.com/weir/weir/internal/settings"
	"github.com/weir/weir/serde"
)

// An Option configures [Open].
type Option func(*config) error

type config struct {
	ledger.Config
	address string
	states  any            // a serde.Serde[S], or nil
	unique  map[string]any // each a func(S) string
}

func configure(name string, options []Option) (c config, err error) {
	c.Name, c.Setup.Fold, c.CommandTTL, c.unique = name, 1, 24*time.Hour, map[string]any{}
	if err = settings.CheckTopicName(name); err == nil {
		err = settings.CheckTopicName(name + "-commands") // its longest topic
	}
	for _, option := range options {
		if option != nil {
			err = errors.Join(err, option(&c))
		}
	}
	slices.Sort(c.Setup.Unique)
	return c, err
}

// StateSerde sets how state is stored. The default is [serde.MsgPack].
func StateSerde[S any](states serde.Serde[S]) Option {
	return func(c *config) error {
		if c.states = states; states == nil {
			return errors.New("the StateSerde is nil")
		}
		return nil
	}
}

// FoldVersion numbers the fold, from 1, which is the default. Raise it whenever
// evolve, or a function given to [Unique], would give another result. The writer
// then rebuilds all state from the events, in one commit, before it takes a
// command. A lower version than the stored one is refused.
func FoldVersion(version int) Option {
	return func(c *config) error {
		if c.Setup.Fold = version; version < 1 {
			return fmt.Errorf("a FoldVersion is at least 1, not %d", version)
		}
		return nil
	}
}

// Unique lets only one living aggregate at a time have each value. The empty
// string is no value. A command that would take another's fails with a
// [UniqueError]. Adding or removing a Unique rebuilds the state, as [FoldVersion] does.
func Unique[S any](name string, value func(S) string) Option {
	return func(c *config) error {
		switch {
		case checkText("name", name) != nil || strings.Contains(name, "/") || value == nil:
			return fmt.Errorf("Unique %.100q needs a function, and a name of 1 to %d bytes of text with no slash", name, maxText)
		case c.unique[name] != nil:
			return fmt.Errorf("Unique %q is given twice", name)
		}
		c.unique[name], c.Setup.Unique = value, append(c.Setup.Unique, name)
		return nil
	}
}

// KeepCommandIDs sets how long a [CommandID] is remembered. The default is 24
// hours. Each takes a row until then.
func KeepCommandIDs(d time.Duration) Option {
	return func(c *config) error {
		if c.CommandTTL = d; d < time.Millisecond {
			return fmt.Errorf("KeepCommandIDs takes at least 1ms, not %v", d)
		}
		return nil
	}
}

// DropHistory deletes an ended aggregate's events once the last of them is older
// than after, so that the store's size follows the living aggregates. By default
// history is kept.
//
// It waits for every app and named subscription that has begun to read the
// events, running or not. It also waits for the readers named here, even before
// they have begun.
func DropHistory(after time.Duration, readers ...string) Option {
	readers = slices.Clone(readers)
	return func(c *config) error {
		if c.DropAfter, c.Readers = after, readers; after < time.Millisecond {
			return fmt.Errorf("DropHistory takes at least 1ms, not %v", after)
		}
		return nil
	}
}

// Partitions sets the number of partitions of a new store's events and states,
// which is how many tasks a projection has. The default is one, and an existing
// store keeps what it has.
func Partitions(n int) Option {
	return func(c *config) error {
		if c.Partitions = n; n < 1 || n > settings.MaxPartitions {
			return fmt.Errorf("a store has 1 to %d partitions, not %d", settings.MaxPartitions, n)
		}
		return nil
	}
}

// Advertise says how to reach this process. While it is the writer, the other
// replicas give that in a [NotWriterError].
func Advertise(address string) Option {
	return func(c *config) error {
		if c.address = address; address == "" {
			return nil
		}
		return checkText("address", address)
	}
}
