package debezium

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/cdc/internal/copies"
	"github.com/weir/weir/cdc/internal/events"
	"github.com/weir/weir/changelog"
	"github.com/weir/weir/internal/core"
)

// A Writer applies the events of one table to a compacted topic, whose rows are
// then those of a copy. It is for one goroutine.
//
// It keeps each row's position in a second topic, whose name ends in
// "-debezium-positions", so a later Writer knows a replay too.
type Writer struct {
	config  Config
	decoder *events.Decoder
	copy    *copyStore
	stats   Stats
	err     error // why nothing more can be written

	tables      []string     // those that were asked for
	table       events.Table // the first that was met
	declined    bool         // whether the last event was of another table
	last        events.Op
	keyColumns  []string // of the first message that had a key
	transaction string   // of the last event
	committed   time.Time
}

// Stats say what a [Writer] has done with its messages.
type Stats struct {
	Applied  int64 `json:"applied"`
	Replayed int64 `json:"replayed"` // older than their rows
	Ignored  int64 `json:"ignored"`  // heartbeats and the like, and those of other tables
}

// ErrSeveralTables means that a [Writer] has met a second table, and was not
// told which to take.
var ErrSeveralTables = errors.New("the events are of several tables")

// commitEvery is how long a steady flow of events waits for its commit.
const commitEvery = 200 * time.Millisecond

// OpenWriter creates the topic if need be. It takes the events of the given
// tables, each as NAME or SCHEMA.NAME. With none, all must be of one table.
func OpenWriter(ctx context.Context, log *changelog.Log, topic string, config Config, tables ...string) (_ *Writer, err error) {
	w := &Writer{config: config, tables: tables}
	options := config.options()
	options.Wanted = w.wants
	if w.decoder, err = events.NewDecoder(options); err != nil {
		return nil, err
	}
	if w.copy, err = openCopy(ctx, (*core.Log)(log), topic); err != nil {
		return nil, err
	}
	w.committed = w.copy.clock.Now()
	return w, nil
}

func (w *Writer) wants(t events.Table) (bool, error) {
	switch {
	case len(w.tables) > 0 && t.Name == "":
		return false, errors.New("the event does not name its table, so it cannot be chosen by that")
	case len(w.tables) > 0:
		w.declined = !slices.Contains(w.tables, t.Name) && !slices.Contains(w.tables, t.String())
	case w.table.Name == "":
		w.table = t
	case t.Name != "" && t != w.table:
		return false, fmt.Errorf("%w, %.200q and %.200q", ErrSeveralTables, w.table, t)
	}
	return !w.declined, nil
}

// Apply applies one message, whose key or value may be nil. A value with no key
// that is itself a key is a tombstone, which is how files hold one.
//
// It commits now and then, between the source's transactions. A message that it
// refuses leaves no trace, and the writer can go on.
func (w *Writer) Apply(ctx context.Context, key, value []byte) error {
	if w.err != nil {
		return w.err
	}
	e, err := w.decode(key, value)
	if err != nil {
		return err
	}
	if e.Op == events.None {
		w.stats.Ignored++
		return nil
	}
	if e.Op != events.Tombstone {
		between := e.Transaction == "" || e.Transaction != w.transaction
		due := w.copy.writer.Size() > copies.SpillBytes/2 || w.copy.clock.Now().Sub(w.committed) > commitEvery
		if w.transaction = e.Transaction; between && due {
			if err := w.Commit(ctx); err != nil {
				return err
			}
		}
	}
	replayed, err := w.copy.apply(ctx, e)
	switch {
	case w.copy.failure != nil:
		w.err = w.copy.failure
	case err != nil:
	case replayed:
		w.stats.Replayed++
	default:
		w.stats.Applied++
	}
	return err
}

func (w *Writer) decode(key, value []byte) (*events.Event, error) {
	key, value, err := w.config.toJSON(key, value)
	if err != nil {
		return nil, err
	}
	// A flattened row may have key columns alone, so there it takes other
	// messages with keys to show that this is one.
	if key == nil && w.config.Flattened && w.keyColumns != nil && w.decoder.IsKey(value, w.keyColumns) {
		key, value = value, nil
	}
	e, err := w.decoder.Decode(key, value)
	if key == nil && errors.Is(err, ErrNotEvent) && (w.decoder.IsKey(value, w.keyColumns) || w.decoder.IsKey(value, w.config.Key)) {
		e, err = w.decoder.Decode(value, nil)
	}
	switch {
	case len(w.tables) > 0 && w.declined && (value == nil || e != nil && e.Op == events.Tombstone || key == nil && errors.Is(err, ErrNotEvent)):
		return &events.Event{}, nil // It follows its delete.
	case err != nil:
		return nil, err
	case len(w.tables) > 0 && e.Op == events.Tombstone && w.last != events.Delete:
		return nil, fmt.Errorf("the tombstone follows no delete, so it may not be of %s", strings.Join(w.tables, " or "))
	case key != nil && e.Key != nil && w.keyColumns == nil:
		w.keyColumns = e.KeyColumns()
	}
	if e.Op != events.None {
		w.last = e.Op
	}
	return e, nil
}

// Commit makes all that was applied durable and visible.
func (w *Writer) Commit(ctx context.Context) error {
	if w.err == nil && w.copy.writer.Changed() {
		w.err = w.copy.commit(ctx)
	}
	w.committed = w.copy.clock.Now()
	return w.err
}

// Stats returns the counts so far, which cover what is not committed too.
func (w *Writer) Stats() Stats { return w.stats }

// Close discards what is not committed. It is safe twice.
func (w *Writer) Close() error {
	if !errors.Is(w.err, errClosed) {
		w.err = errClosed
		w.copy.writer.Close(errClosed)
	}
	return nil
}

var errClosed = fmt.Errorf("the writer: %w", changelog.ErrClosed)
