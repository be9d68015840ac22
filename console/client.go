package console

import (
	"context"
	"errors"
	"fmt"

	"github.com/weir/weir/internal/schema"
	"github.com/weir/weir/internal/view"
	"github.com/weir/weir/internal/wire"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/table"
)

// A Client reads the tables of another process, through its console.
type Client struct {
	config config
	wire   *wire.Client
}

// Dial returns a client of the console at a URL, such as
// "http://orders.internal:8080/weir". It connects when it is first used.
func Dial(url string, options ...Option) (*Client, error) {
	config, err := configure(options)
	if config.serving {
		err = errors.New("only Token and HTTPClient are options of Dial")
	}
	base, wrongURL := wire.ParseBase(url)
	if err = errors.Join(err, wrongURL); err != nil {
		return nil, fmt.Errorf("console: %w", err)
	}
	return &Client{config, &wire.Client{Base: base.String(), Token: config.token, HTTP: config.http}}, nil
}

// Close drops the idle connections. A watch ends with its context.
func (c *Client) Close() error {
	c.config.closeIdle()
	return nil
}

// A Remote is a table in another process. It reads as a local view does, with
// the same errors, and each read is one request.
type Remote[K, V any] struct {
	*table.View[K, V]
	client *wire.Client
	source *view.Source
	topic  string
}

// View returns a table by its name or its topic. It refuses serdes of another
// kind than the table's own: in a topology, those are by default serde.Ordered for
// keys and serde.MsgPack for values. ctx covers this call alone.
func (c *Client) View[K, V any](ctx context.Context, name string, keys serde.Serde[K], values serde.Serde[V]) (*Remote[K, V], error) {
	var t wire.Table
	err := errors.Join(schema.Check(keys), schema.Check(values))
	if err == nil {
		err = c.wire.Get(ctx, wire.Path("tables", name, ""), nil, &t)
	}
	if err == nil && t.Key.Serde != "" {
		err = schema.Readable(schema.Topic{Key: t.Key, Value: t.Value}, schema.Topic{Key: schema.Of(keys), Value: schema.Of(values)})
	}
	if err != nil {
		return nil, fmt.Errorf("opening remote table %q: %w", name, err)
	}
	indexes := map[string]*view.Source{}
	for _, index := range t.Indexes {
		indexes[index] = view.Remote(index, c.wire.Reader(view.Part{Topic: t.Topic, Index: index}), nil)
	}
	source := view.Remote(t.Name, c.wire.Reader(view.Part{Topic: t.Topic}), indexes)
	return &Remote[K, V]{(*table.View[K, V])(view.NewTyped(source, keys, values)), c.wire, source, t.Topic}, nil
}

// Index names one of the table's indexes, for Lookup and LookupRange. In a
// topology, terms are by default in serde.Ordered.
func (r *Remote[K, V]) Index[T any](name string, terms serde.Serde[T]) table.Index[K, V, T] {
	return table.Index[K, V, T](view.NewIndex[K, V](name, terms))
}

// CatchUp waits until the table shows all that follows from the writes that had
// returned before the call, whoever made them.
func (r *Remote[K, V]) CatchUp(ctx context.Context) error {
	return r.source.Wrap(r.client.CatchUp(ctx, r.topic))
}
