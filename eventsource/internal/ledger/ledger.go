// Package ledger is an aggregate store without its types: four tables, and the
// transactions that keep them in step. A store named N has:
//
//	N-states     ID               a Head, for each living aggregate
//	N-events     ID, version      an Entry, for each event; placed by the ID
//	N-commands   ID, command ID   an Outcome, for a stated time
//	N-facts      "claim/…"        the ID that holds a unique value
//	             "erasing/" ID    an erasure that is unfinished
//	             "floor"          the highest version that has ended
//	             "dropped"        present once any life's events are gone
//	             "setup"          a Setup
//
// Keys of two parts are in the ordered encoding, and structs in MessagePack.
//
// A life is an aggregate's events from a beginning to an end. Its versions are
// consecutive, and start above the floor, so no version of an ID is used twice.
package ledger

import (
	"bytes"
	"context"
	"fmt"
	"time"

	"github.com/weir/weir/eventsource/internal/replica"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/ordered"
	"github.com/weir/weir/internal/placement"
	"github.com/weir/weir/internal/schema"
	"github.com/weir/weir/internal/view"
	"github.com/weir/weir/serde"
)

// The tables, by index.
const (
	states = iota
	events
	commands
	facts
)

var floorKey, droppedKey, setupKey = []byte("floor"), []byte("dropped"), []byte("setup")

// A Head is a living aggregate.
type Head struct {
	Version int64    `msgpack:"version"`
	First   int64    `msgpack:"first"` // the version that its life began with
	Fold    int      `msgpack:"fold"`  // the version of the fold that made State
	Claims  []string `msgpack:"claims,omitempty"`
	State   []byte   `msgpack:"state"`
}

// An Entry is an event, with what is known about it.
type Entry struct {
	ID          string `msgpack:"id"`
	Version     int64  `msgpack:"version"`
	First       int64  `msgpack:"first"`
	Fold        int    `msgpack:"fold"` // the version of the fold that Ends is the verdict of
	Ends        bool   `msgpack:"ends,omitempty"`
	Time        int64  `msgpack:"time"` // Unix milliseconds
	Command     string `msgpack:"command,omitempty"`
	Correlation string `msgpack:"correlation,omitempty"`
	Causation   string `msgpack:"causation,omitempty"`
	Event       []byte `msgpack:"event"`
}

// An Outcome is what a command did.
type Outcome struct {
	Version  int64 `msgpack:"version"`
	Appended int   `msgpack:"appended"`
	Ended    bool  `msgpack:"ended,omitempty"`
}

// The serdes of the rows.
var (
	Heads    = serde.MsgPack[Head]()
	Entries  = serde.MsgPack[Entry]()
	outcomes = serde.MsgPack[Outcome]()
)

func prefixOf(id string) []byte { return ordered.AppendString(make([]byte, 0, len(id)+48), id) }

func eventKey(id string, version int64) []byte { return ordered.AppendInt64(prefixOf(id), version) }

func commandKey(id, command string) []byte { return ordered.AppendString(prefixOf(id), command) }

// IDOf returns the ID that a key begins with. An ID has no zero byte.
func IDOf(key []byte) []byte {
	id, _, _ := bytes.Cut(key, []byte{0})
	return id
}

// Config describes a store.
type Config struct {
	Name       string
	Partitions int // zero for what it has, or one
	Setup      Setup
	CommandTTL time.Duration
	DropAfter  time.Duration // zero keeps history
	Readers    []string      // that dropping waits for, even before they have a cursor
	Refold     Refold
}

// A Ledger is an open store. It is safe for concurrent use.
type Ledger struct {
	Config
	log     *core.Log
	tables  []replica.Table
	erasing chan struct{} // held through an erasure
}

// Open finds or creates a store's topics.
func Open(ctx context.Context, log *core.Log, c Config) (*Ledger, error) {
	type eventKey struct {
		ID      string
		Version int64
	}
	type commandKey struct{ ID, Command string }
	text := schema.Of(serde.String())
	l := &Ledger{Config: c, log: log, erasing: make(chan struct{}, 1)}
	if err := l.add(ctx, "states", c.Partitions, text, holding(schema.Of(Heads), "state", c.Setup.State)); err != nil {
		return nil, err
	}
	n := l.tables[states].Topic.Partitions
	if err := l.add(ctx, "events", n, schema.Of(serde.Ordered[eventKey]()), holding(schema.Of(Entries), "event", c.Setup.Event)); err != nil {
		return nil, err
	}
	if err := l.add(ctx, "commands", 0, schema.Of(serde.Ordered[commandKey]()), schema.Of(outcomes)); err != nil {
		return nil, err
	}
	if err := l.add(ctx, "facts", 1, text, text); err != nil {
		return nil, err
	}
	l.tables[events].View.Place = func(key []byte) int { return placement.Murmur2(IDOf(key), n) }
	l.tables[commands].View.TTL = c.CommandTTL
	return l, nil
}

// holding notes the format of a field's bytes in a new format, for tools to show them by.
func holding(row schema.Format, field string, held schema.Format) schema.Format {
	row.Shape.Fields[row.Shape.Field(field)].Shape.Holds = &held
	return row
}

func (l *Ledger) add(ctx context.Context, suffix string, partitions int, key, value schema.Format) error {
	topic, err := l.log.Ensure(ctx, l.Name+"-"+suffix, partitions, driver.Changelog, nil)
	if err != nil {
		return err
	}
	formats := schema.Topic{Key: key, Value: value}
	l.tables = append(l.tables, replica.Table{
		Topic: topic, Formats: formats, View: view.Config{Name: topic.Name, Partitions: topic.Partitions, Clock: l.log.Clock()},
	})
	stored, described, err := l.log.Description(ctx, topic.Name)
	switch {
	case err != nil:
		return err
	case !described:
		return l.log.Describe(ctx, topic.Name, formats)
	case schema.SameKey(stored.Key, key) != nil || schema.Compatible(stored.Value, value) != nil:
		return fmt.Errorf("topic %q holds something else: give the store another name", topic.Name)
	}
	return nil
}

// Replica describes a replica of the store.
func (l *Ledger) Replica(address string) replica.Config {
	return replica.Config{Group: "_weir_aggregates_" + l.Name, Address: address, Tables: l.tables, Prepare: l.prepare, Chores: l.expire}
}

// States is the topic of the heads.
func (l *Ledger) States() driver.Topic { return l.tables[states].Topic }

// Events is the topic of the entries.
func (l *Ledger) Events() driver.Topic { return l.tables[events].Topic }
