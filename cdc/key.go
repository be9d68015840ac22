// Package cdc reads copies of database tables as Go values.
//
// A copy is a compacted topic, which cdc/postgres or cdc/debezium keeps equal to
// its source. A row's key is a JSON object of its key columns, such as {"id":7},
// and its value is a JSON object of all its columns. The serdes here make such a
// topic a typed table, in which a deleted row is retracted from every join and
// aggregate:
//
//	customers := b.Table("public.customers", cdc.KeyColumn[int64]("id"), cdc.Rows[Customer]())
//
// All of them are safe for concurrent use.
package cdc

import (
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"

	"github.com/weir/weir/cdc/internal/pgtext"
	"github.com/weir/weir/serde"
)

// A Key is the key of a row in any table: a compact JSON object of the key's
// columns, in the order of the primary key, such as {"order_id":7,"line":2}.
type Key string

// KeyOf returns the key of one column. [Key.And] adds more.
//
// A value that JSON cannot hold gives a key that [Keys] refuses to encode.
func KeyOf[T any](column string, value T) Key { return Key("{}").And(column, value) }

// And returns the key with one more column at its end.
func (k Key) And[T any](column string, value T) Key {
	if len(k) < 2 || k[0] != '{' {
		return k
	}
	key := []byte(k[:len(k)-1])
	if len(key) > 1 {
		key = append(key, ',')
	}
	key, err := appendMember(key, column, value)
	if err != nil {
		return Key(err.Error())
	}
	return Key(append(key, '}'))
}

func appendMember(dst []byte, column string, value any) ([]byte, error) {
	data, err := json.Marshal(value, encoding)
	if err != nil {
		return nil, fmt.Errorf("key column %q: %w", column, err)
	}
	return append(append(pgtext.AppendString(dst, []byte(column)), ':'), data...), nil
}

// Keys returns the serde of a [Key], which suits any table.
func Keys() serde.Serde[Key] { return keySerde{} }

type keySerde struct{}

func (keySerde) Name() string { return "json" }

func (keySerde) Append(dst []byte, k Key) ([]byte, error) {
	out, err := jsontext.AppendFormat(dst, []byte(k), pgtext.Lenient)
	if err != nil || out[len(dst)] != '{' {
		return nil, notAKey([]byte(k))
	}
	return out, nil
}

func (keySerde) Decode(data []byte) (Key, error) {
	if !bytes.HasPrefix(data, []byte("{")) {
		return "", notAKey(data)
	}
	return Key(data), nil
}

func notAKey(data []byte) error {
	return fmt.Errorf(`%.200q is not a row's key, which is a JSON object such as {"id":7}`, data)
}

// KeyColumn returns the serde of a key that has one column, as that column's
// value. A foreign key in another table's row is then a key as it stands.
func KeyColumn[T any](column string) serde.Serde[T] {
	return columnSerde[T]{column, append(pgtext.AppendString([]byte("{"), []byte(column)), ':')}
}

type columnSerde[T any] struct {
	column string
	prefix []byte // `{"column":`
}

func (columnSerde[T]) Name() string { return "json" }

func (s columnSerde[T]) Append(dst []byte, v T) ([]byte, error) {
	dst, err := appendMember(append(dst, '{'), s.column, v)
	return append(dst, '}'), err
}

func (s columnSerde[T]) Decode(data []byte) (v T, err error) {
	err = decodeColumn(data, s.prefix, &v)
	return v, err
}

func decodeColumn(key, prefix []byte, into any) error {
	value, ok := bytes.CutPrefix(key, prefix)
	value, closed := bytes.CutSuffix(value, []byte("}"))
	if !ok || !closed || !jsontext.Value(value).IsValid(pgtext.Lenient) {
		return fmt.Errorf("the key %.200s is not of the form %s...}: name the table's one key column, or use cdc.Keys", key, prefix)
	}
	if err := json.Unmarshal(value, into, decoding); err != nil {
		return fmt.Errorf("the key %.200s: %w", key, err)
	}
	return nil
}
