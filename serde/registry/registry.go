// Package registry has the serdes for Schema Registry's framing: a zero byte,
// the schema's ID in four bytes, and then Avro or Protocol Buffers.
//
// Each serde asks the registry once for each schema, when it first needs it. The
// only answer that blames a record is that its ID is unknown. Any other failure
// wraps [serde.ErrUnavailable], so an app tries the record again, and never
// skips it.
package registry

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/weir/weir/serde"
)

// patience bounds each use of the registry, since a serde has no context.
const patience = 10 * time.Second

// schemaNotFound is the registry's error code for an ID that it does not have.
const schemaNotFound = 40403

var header sr.ConfluentHeader

var errNoClient = errors.New("the registry's client is nil")

func unavailable(doing string, err error) error {
	return fmt.Errorf("%w: the schema registry, %s: %w", serde.ErrUnavailable, doing, err)
}

func cutID(data []byte) (id int, rest []byte, err error) {
	if id, rest, err = header.DecodeID(data); err != nil {
		err = fmt.Errorf("%.12q does not begin with a zero byte and a schema's ID, as Schema Registry's framing does", data)
	}
	return id, rest, err
}

// A memo remembers what it has found. Failures are not remembered.
type memo[V any] struct{ found sync.Map }

func (m *memo[V]) get(id int, find func(context.Context) (V, error)) (V, error) {
	if v, ok := m.found.Load(id); ok {
		return v.(V), nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	v, err := find(ctx)
	if err == nil {
		m.found.Store(id, v)
	}
	return v, err
}

// A subject is where a serde registers the schema that it writes with.
type subject struct {
	client *sr.Client
	name   string
	schema sr.Schema
	id     memo[int]
}

func (s *subject) appendHeader(dst []byte, index []int) ([]byte, error) {
	id, err := s.id.get(0, func(ctx context.Context) (int, error) {
		// A client that may not register can still use a schema that is there.
		if known, err := s.client.LookupSchema(ctx, s.name, s.schema); err == nil {
			return known.ID, nil
		}
		return s.client.RegisterSchema(ctx, s.name, s.schema, -1, -1)
	})
	if err != nil {
		return nil, unavailable(fmt.Sprintf("registering under %q", s.name), err)
	}
	return header.AppendEncode(dst, id, index)
}

func fetch(ctx context.Context, client *sr.Client, id int) (sr.Schema, error) {
	s, err := client.SchemaByID(ctx, id)
	if answer, ok := errors.AsType[*sr.ResponseError](err); ok && answer.ErrorCode == schemaNotFound {
		return s, fmt.Errorf("the registry has no schema of ID %d", id)
	} else if err != nil {
		return s, unavailable(fmt.Sprintf("asked for schema %d", id), err)
	}
	return s, nil
}
