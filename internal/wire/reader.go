package wire

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/url"
	"slices"
	"strconv"

	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/view"
)

// Reader returns a reader of a table, or of its index. If the part names
// partitions, the console answers from its own copies of those, or not at all.
func (c *Client) Reader(part view.Part) view.Reader { return reader{c, part} }

// CatchUp waits until a table shows all that follows from the writes so far.
func (c *Client) CatchUp(ctx context.Context, table string) error {
	// A read of no keys also waits for every instance to apply its commits.
	return c.Get(ctx, Path("tables", table, "rows"), url.Values{"fresh": {"true"}, "raw": {"true"}, "to": {""}}, new(struct{}))
}

type reader struct {
	client *Client
	view.Part
}

// rawRow is a [Row] in the raw style.
type rawRow struct {
	Key   []byte `json:"key"`
	Value []byte `json:"value"`
	Time  int64  `json:"time"`
}

func (r rawRow) row() store.Row { return store.Row{Key: r.Key, Value: r.Value, Time: r.Time} }

func (r reader) query(keys map[string][]byte) url.Values {
	query := url.Values{"raw": {"true"}}
	if r.Index != "" {
		query.Set("index", r.Index)
	}
	for _, p := range r.Partitions {
		query.Add("partition", strconv.Itoa(p))
	}
	for name, key := range keys {
		if key != nil {
			query.Set(name, base64.StdEncoding.EncodeToString(key))
		}
	}
	return query
}

// again reports whether to repeat a request that the console gave up waiting on.
// An instance that forwards first asks who has the partitions now.
func (r reader) again(err error) bool { return r.Partitions == nil && errors.Is(err, ErrTimeout) }

// judge marks the failures of another instance that a change of owner would mend.
func (r reader) judge(err error) error {
	passing := []error{ErrNoAnswer, ErrTimeout, ErrBusy, ErrNoTable, view.ErrElsewhere, driver.ErrClosed, context.Canceled}
	_, answered := errors.AsType[*Error](err)
	switch {
	case r.Partitions == nil || !answered && !errors.Is(err, ErrNoAnswer):
		return err
	case slices.ContainsFunc(passing, func(kind error) bool { return errors.Is(err, kind) }):
		return fmt.Errorf("the instance at %s: %w: %s", r.client.Base, view.ErrUnreachable, err.Error())
	case errors.Is(err, ErrUnauthorized), errors.Is(err, ErrForbidden):
		return fmt.Errorf("%w, and at %s it refuses this one: %s", view.ErrElsewhere, r.client.Base, err.Error())
	}
	return fmt.Errorf("the instance at %s: %w", r.client.Base, err)
}

func (r reader) Get(ctx context.Context, key, _ []byte) (store.Row, bool, error) {
	for {
		var raw rawRow
		switch err := r.client.getOnce(ctx, Path("tables", r.Topic, "row"), r.query(map[string][]byte{"key": NotNil(key)}), &raw); {
		case err == nil:
			return raw.row(), true, nil
		case errors.Is(err, ErrNoRow):
			return store.Row{}, false, nil
		case !r.again(err):
			return store.Row{}, false, r.judge(err)
		}
	}
}

func (r reader) Scan(ctx context.Context, span store.Range) iter.Seq2[store.Row, error] {
	query := r.query(map[string][]byte{"from": span.From, "to": span.To})
	query.Set("reverse", strconv.FormatBool(span.Reverse))
	return func(yield func(store.Row, error) bool) {
		err := r.events(ctx, "scan", query, func(event string, row store.Row) bool { return event != EventEnd && yield(row, nil) })
		if err != nil {
			yield(store.Row{}, r.judge(err))
		}
	}
}

func (r reader) Feed(ctx context.Context, w view.Watching) iter.Seq2[view.Change, error] {
	query := r.query(map[string][]byte{"prefix": w.Prefix})
	query.Set("changes_only", strconv.FormatBool(w.ChangesOnly))
	return func(yield func(view.Change, error) bool) {
		err := r.events(ctx, "watch", query, func(event string, row store.Row) bool {
			return yield(view.Change{Row: row, Initial: event == EventRow, Synced: event == EventSynced}, nil)
		})
		if err != nil {
			yield(view.Change{}, r.judge(err))
		}
	}
}

// events visits a stream's events. It returns nil only once visit has had enough,
// so a stream that is cut short never passes for a whole one.
func (r reader) events(ctx context.Context, route string, query url.Values, visit func(event string, row store.Row) bool) error {
	body, err := r.client.open(ctx, Path("tables", r.Topic, route), query)
	for r.again(err) {
		body, err = r.client.open(ctx, Path("tables", r.Topic, route), query)
	}
	if err != nil {
		return err
	}
	defer body.Close()
	lines := bufio.NewScanner(body)
	lines.Buffer(nil, maxResponse)
	var event string
	var data []byte
	for ctx.Err() == nil && lines.Scan() {
		switch field, value, _ := bytes.Cut(lines.Bytes(), []byte(": ")); {
		case string(field) == "event":
			event = string(value)
		case string(field) == "data":
			data = append(data[:0], value...)
		case len(lines.Bytes()) > 0 || event == "":
		case event == EventFailure:
			failure := new(Error)
			return cmp.Or(json.Unmarshal(data, failure), error(failure))
		default:
			var raw rawRow
			if err := json.Unmarshal(data, &raw); err != nil || !visit(event, raw.row()) {
				return err
			}
			event = ""
		}
	}
	return r.client.noAnswer(ctx, cmp.Or(lines.Err(), io.ErrUnexpectedEOF))
}
