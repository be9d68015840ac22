package console

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"net/http"
	"slices"

	"github.com/weir/weir/internal/display"
	"github.com/weir/weir/internal/schema"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/view"
	"github.com/weir/weir/internal/wire"
)

const (
	defaultPageRows, maxPageRows = 100, 1000
	// maxPageBytes ends a page early. It always has one row or record.
	maxPageBytes = 4 << 20
)

// A rowPage is some rows, as pageRows writes them.
type rowPage struct {
	Rows []wire.Row `json:"rows"`
	Next string     `json:"next,omitempty"`
}

// A reading is the rows that a call asks for, and how to show them.
type reading struct {
	view.Reader
	*call
	style   wire.Style
	keys    schema.Format // of the keys in the request, or of an index's terms
	indexed bool          // whether those are terms, and the rows are an index's entries
}

func (c *Console) read(k *call) (reading, error) {
	t, err := c.table(k)
	if err != nil {
		return reading{}, err
	}
	source := t.Source
	r := reading{call: k, style: wire.Style{Topic: t.Formats, Raw: k.flag("raw")}, keys: t.Formats.Key}
	if name := k.query.Get("index"); name != "" {
		if source = source.Config().Indexes[name]; source == nil {
			return r, k.badf("table %q has no index %.100q", t.Source.Config().Name, name)
		}
		r.keys, r.indexed = source.Config().Terms, !r.style.Raw
	}
	var partitions []int
	for _, text := range k.query["partition"] {
		partitions = append(partitions, int(k.within("partition", text, 0, int64(source.Config().Partitions-1))))
	}
	if r.Reader = source; k.err != nil || partitions == nil {
		return r, k.err
	}
	r.Reader, err = source.Local(k.ctx, partitions)
	return r, err
}

// key returns the bytes of a parameter, or nil if it is not given.
func (r *reading) key(name string, f schema.Format) []byte {
	if !r.query.Has(name) {
		return nil
	}
	mark := display.Mark(r.query.Get("key_format"))
	if r.style.Raw {
		mark = display.Base64
	}
	key, err := display.TypedKey(f, r.query.Get(name), mark)
	if err != nil {
		_ = r.badf("%s: %v", name, err)
	}
	return wire.NotNil(key)
}

// prefix is bytes, since the start of a key is no key.
func (r *reading) prefix() []byte { return r.key("prefix", schema.Format{}) }

// span returns the keys that all the parameters allow.
func (r *reading) span() store.Range {
	span := store.Range{From: r.key("from", r.keys), To: r.key("to", r.keys), Reverse: r.flag("reverse")}
	prefix, term := r.prefix(), r.key("term", r.keys)
	switch {
	case r.indexed && prefix != nil:
		_ = r.badf("an index is read by term, or by from and to")
	case !r.indexed && term != nil:
		_ = r.badf("term needs index, and does not go with raw")
	case term != nil:
		prefix = view.AppendEntry(nil, term, nil)
	}
	for _, bound := range []*[]byte{&span.From, &span.To} {
		if r.indexed && *bound != nil {
			*bound = view.AppendEntry(nil, *bound, nil)
		}
	}
	return narrow(span, store.Prefix(prefix))
}

func narrow(r, within store.Range) store.Range {
	if bytes.Compare(within.From, r.From) > 0 {
		r.From = within.From
	}
	if r.To == nil || within.To != nil && bytes.Compare(within.To, r.To) < 0 {
		r.To = within.To
	}
	return r
}

// appendRow appends a row that was read, which is no tombstone.
func (r *reading) appendRow(dst []byte, row store.Row) (_ []byte, err error) {
	if r.indexed {
		row, err = view.RowOf(row)
	}
	row.Value = wire.NotNil(row.Value)
	return r.style.AppendRow(dst, row), err
}

func (c *Console) getRow(k *call) error {
	if !k.query.Has("key") {
		return k.badf("say which row, with key=")
	}
	r, err := c.read(k)
	if err != nil {
		return err
	}
	key := r.key("key", r.keys)
	if k.err != nil {
		return k.err
	}
	row, ok, err := r.Get(k.ctx, key, nil)
	if err == nil && !ok && !r.style.Raw && !k.query.Has("key_format") {
		if unspaced := display.Unspaced(key); unspaced != nil {
			key = unspaced
			row, ok, err = r.Get(k.ctx, key, nil)
		}
	}
	switch {
	case err != nil:
		return err
	case !ok:
		return wire.Fail(wire.ErrNoRow, fmt.Sprintf("there is no row for the key %.100q", k.query.Get("key")))
	}
	row.Key = key
	body, err := r.appendRow(make([]byte, 0, 128+4*len(key)+2*len(row.Value)), row)
	if err == nil {
		send(k.w, http.StatusOK, body)
	}
	return err
}

// pageRows answers only once it has the whole page. A page's token is the key of
// its first row.
func (c *Console) pageRows(k *call) error {
	limit := k.number("limit", defaultPageRows, 1, maxPageRows)
	r, err := c.read(k)
	if err != nil {
		return err
	}
	span := r.span()
	if token := k.query.Get("page"); token != "" {
		first, err := hex.DecodeString(token[1:])
		switch {
		case err != nil || token[0] != 'p':
			return k.badf(`page takes the "next" of the page before`)
		case span.Reverse:
			span = narrow(span, store.Range{To: slices.Concat(first, []byte{0})})
		default:
			span = narrow(span, store.Range{From: first})
		}
	}
	if k.err != nil {
		return k.err
	}
	body, end, n := []byte(`{"rows":[`), "]}", int64(0)
	for row, err := range r.Scan(k.ctx, span) {
		if err != nil {
			return err
		}
		if n == limit || len(body) > maxPageBytes {
			end = fmt.Sprintf(`],"next":"p%x"}`, row.Key)
			break
		}
		if n++; n > 1 {
			body = append(body, ',')
		}
		if body, err = r.appendRow(body, row); err != nil {
			return err
		}
	}
	send(k.w, http.StatusOK, append(body, end...))
	return nil
}

func (c *Console) scanRows(k *call) error {
	r, err := c.read(k)
	if err != nil {
		return err
	}
	span := r.span()
	return c.stream(k, func(events *events) error {
		var data []byte
		for row, err := range r.Scan(k.ctx, span) {
			if err == nil {
				data, err = r.appendRow(data[:0], row)
			}
			if err == nil {
				err = events.send(wire.EventRow, data)
			}
			if err != nil {
				return err
			}
		}
		return events.send(wire.EventEnd, noData)
	})
}

func (c *Console) watchRows(k *call) error {
	r, err := c.read(k)
	if err != nil {
		return err
	}
	watching := view.Watching{Prefix: r.prefix(), ChangesOnly: k.flag("changes_only")}
	return c.stream(k, func(events *events) error {
		var data []byte
		for change, err := range r.Feed(k.ctx, watching) {
			event := wire.EventPut
			switch {
			case err != nil:
				return err
			case change.Synced:
				event = wire.EventSynced
			case change.Initial:
				event, change.Value = wire.EventRow, wire.NotNil(change.Value)
			case change.Value == nil:
				event = wire.EventDelete
			}
			if data = append(data[:0], noData...); !change.Synced {
				data = r.style.AppendRow(data[:0], change.Row)
			}
			if err := events.send(event, data); err != nil {
				return err
			}
		}
		return nil
	})
}
