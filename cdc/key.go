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
	"slices"

	"github.com/weir/weir/cdc/internal/pgtext"
	"github.com/weir/weir/serde"
)

// A Key is the key of a row in any table: a compact JSON object of the key's
// columns, in the order of the primary key, such as {"order_id":7,"line":2}.
type Key string

// KeyOf returns the key of one column. [Key.And] adds more, in any order, since
// [Keys] puts them in the table's.
//
// A value must be written as the copy has it, so give a date, or a timestamp with
// no zone, as a string. One that JSON cannot hold gives a key that Keys refuses.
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

// Keys returns the serde of a [Key], for a table whose key has these columns, in
// the order of its index.
//
// It writes a key's columns in that order, whichever they were given in. A key
// with other columns is an error, and so is a stored key in another order.
func Keys(columns ...string) serde.Serde[Key] { return keySerde{slices.Clone(columns)} }

type keySerde struct{ columns []string }

func (keySerde) Name() string           { return "json" }
func (s keySerde) KeyColumns() []string { return s.columns }

func (s keySerde) Check() error {
	if n := len(s.columns); n == 0 || len(slices.Compact(slices.Sorted(slices.Values(s.columns)))) < n {
		return fmt.Errorf("cdc.Keys takes each of the key's columns once, in the order of its index, and was given %q", s.columns)
	}
	return nil
}

func (s keySerde) Append(dst []byte, k Key) ([]byte, error) {
	names, values, err := splitKey([]byte(k))
	if err != nil {
		return nil, err
	}
	dst = append(dst, '{')
	for i, column := range s.columns {
		at := slices.Index(names, column)
		if at < 0 || len(names) != len(s.columns) {
			return nil, fmt.Errorf("the key %.200s must have the columns %q, and no others", k, s.columns)
		}
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = append(pgtext.AppendString(dst, []byte(column)), ':')
		if dst, err = jsontext.AppendFormat(dst, values[at], pgtext.Lenient); err != nil {
			return nil, err
		}
	}
	return append(dst, '}'), s.Check()
}

func (s keySerde) Decode(data []byte) (Key, error) {
	names, _, err := splitKey(data)
	if err != nil {
		return "", err
	}
	if !slices.Equal(names, s.columns) {
		return "", fmt.Errorf("the key %.200s does not have the columns %q, in that order: give cdc.Keys the table's own", data, s.columns)
	}
	return Key(data), nil
}

// splitKey returns a key's columns and their values, which refer to it.
func splitKey(key []byte) (names []string, values [][]byte, err error) {
	if v := jsontext.Value(key); v.Kind() != '{' || !v.IsValid(pgtext.Lenient) {
		return nil, nil, fmt.Errorf(`%.200q is not a row's key, which is a JSON object such as {"id":7}`, key)
	}
	d := jsontext.NewDecoder(bytes.NewBuffer(key), pgtext.Lenient)
	_, _ = d.ReadToken() // none of these reads can fail
	for d.PeekKind() == '"' {
		name, _ := d.ReadToken()
		names = append(names, name.String())
		value, _ := d.ReadValue()
		end := int(d.InputOffset())
		values = append(values, key[end-len(value):end])
	}
	return names, values, nil
}

// KeyColumn returns the serde of a key that has one column, as that column's
// value. A foreign key in another table's row is then a key as it stands.
//
// It refuses a stored key that a T would write differently, since no look-up or
// join would find it. So read a date, or a timestamp with no zone, as a string.
func KeyColumn[T any](column string) serde.Serde[T] {
	return columnSerde[T]{column, append(pgtext.AppendString([]byte("{"), []byte(column)), ':')}
}

type columnSerde[T any] struct {
	column string
	prefix []byte // `{"column":`
}

func (columnSerde[T]) Name() string           { return "json" }
func (s columnSerde[T]) KeyColumns() []string { return []string{s.column} }

func (s columnSerde[T]) Append(dst []byte, v T) ([]byte, error) {
	dst, err := appendMember(append(dst, '{'), s.column, v)
	return append(dst, '}'), err
}

func (s columnSerde[T]) Decode(data []byte) (v T, err error) {
	if err = decodeColumn(data, s.prefix, &v); err != nil {
		return v, err
	}
	switch any(&v).(type) {
	case *int, *int16, *int32, *int64, *string: // each has one spelling
		return v, nil
	}
	again, err := s.Append(nil, v)
	if err == nil && !bytes.Equal(again, data) {
		err = fmt.Errorf("as a %T, the key %.200s would be written %.200s, and never found: read it as a string or a cdc.Decimal", v, data, again)
	}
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
