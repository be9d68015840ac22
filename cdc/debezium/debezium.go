// Package debezium keeps tables equal to their sources, from Debezium's change
// events.
//
// [Table] reads a topic of events as a table in a topology, and a [Writer]
// applies events from anywhere to a compacted topic. Either way, rows are in the
// form that package cdc describes:
//
//	orders := debezium.Table(b, "shop.public.orders", cdc.KeyColumn[int64]("id"), cdc.Rows[Order](), debezium.Config{})
//
// An event is set against the stored row, never against its own "before". So a
// tail that Debezium sends again changes nothing, and a large value that an
// update left out is kept.
package debezium

import (
	"fmt"

	"github.com/weir/weir/cdc/internal/events"
)

// Config says how events are written. The zero Config suits Debezium's defaults:
// JSON, with or without schemas, in messages that have keys.
type Config struct {
	// Key names the key's columns, for messages that have no key. Where they have
	// one, it may only put that key's columns in another order.
	Key []string
	// Flattened says that values are bare rows, from ExtractNewRecordState.
	Flattened bool
	// Raw leaves logical types, such as decimals and dates, as they were sent.
	// Without schemas they always are.
	Raw bool
	// Placeholder is the connector's unavailable.value.placeholder, if it has one.
	Placeholder string
	// ToJSON turns a key or a value in another format into what Kafka Connect's
	// JSON converter would have written. Package serde/registry has one for Avro.
	ToJSON func(data []byte) ([]byte, error)
}

// The errors that a setting mends, to be told apart with errors.Is.
var (
	// ErrNoKey means that a message has no key, and Config.Key is empty.
	ErrNoKey = events.ErrNoKey
	// ErrNotEvent means that a value is no change event. It may be flattened.
	ErrNotEvent = events.ErrNotEvent
)

func (c Config) options() events.Options {
	return events.Options{Key: c.Key, Flattened: c.Flattened, Raw: c.Raw, Placeholder: c.Placeholder}
}

func (c Config) toJSON(key, value []byte) (_, _ []byte, err error) {
	if c.ToJSON != nil && len(key) > 0 {
		if key, err = c.ToJSON(key); err != nil {
			return nil, nil, fmt.Errorf("the key: %w", err)
		}
	}
	if c.ToJSON != nil && len(value) > 0 {
		if value, err = c.ToJSON(value); err != nil {
			return nil, nil, fmt.Errorf("the value: %w", err)
		}
	}
	return key, value, nil
}
