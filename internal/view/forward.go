package view

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/store"
)

// ErrUnreachable marks a failure to read from another instance that may pass,
// once that one is up or its partitions have moved.
var ErrUnreachable = errors.New("it cannot be read now")

// Peers reach the partitions of a table that other instances have.
type Peers struct {
	// Owner returns the address of the instance that has a partition, once one does.
	Owner func(ctx context.Context, partition int) (string, error)
	// Dial returns a reader of some of the partitions at an address.
	Dial func(address string, partitions []int) Reader
	// Applied, if not nil, waits until a partition here shows every commit that
	// another instance may have seen in the log.
	Applied func(ctx context.Context, partition int) error
}

// Remote returns a source whose rows all come from a reader.
func Remote(name string, r Reader, indexes map[string]*Source) *Source {
	s := NewSource(Config{Name: name, Partitions: 1, Indexes: indexes})
	s.remote = r
	return s
}

const (
	// patience is how long a read looks for an owner that answers. It outlasts a
	// session timeout and a rebalance.
	patience           = time.Minute
	minPause, maxPause = 10 * time.Millisecond, 500 * time.Millisecond
)

// route returns readers that between them cover the partitions once.
func (s *Source) route(ctx context.Context, partitions []int) ([]Reader, error) {
	peers, st := s.config.Peers, s.state.Load()
	if s.remote != nil {
		return []Reader{s.remote}, nil
	}
	if peers == nil || st.err != nil {
		return []Reader{local{s, partitions}}, nil
	}
	var here []int
	away := map[string][]int{}
	for _, p := range partitions {
		if !st.away[p] {
			here = append(here, p)
			continue
		}
		address, err := peers.Owner(ctx, p)
		if err != nil {
			return nil, err
		}
		away[address] = append(away[address], p)
	}
	var readers []Reader
	if here != nil {
		readers = append(readers, local{s, here})
	}
	for address, some := range away {
		readers = append(readers, peers.Dial(address, some))
	}
	return readers, nil
}

// moving reports whether err may pass once the partitions have settled.
func (s *Source) moving(err error) bool {
	_, left := errors.AsType[elsewhere](err)
	return s.config.Peers != nil && (left || errors.Is(err, ErrUnreachable))
}

// persist calls read until that no longer fails for a partition being on the move.
func (s *Source) persist(ctx context.Context, partitions []int, read func([]Reader) error) error {
	var since time.Time
	for pause := minPause; ; pause = min(2*pause, maxPause) {
		readers, err := s.route(ctx, partitions)
		if err == nil {
			err = read(readers)
		}
		if !s.moving(err) {
			return err
		}
		now := s.config.Clock.Now()
		if since.IsZero() {
			since = now
		}
		if now.Sub(since) > patience {
			return fmt.Errorf("%w; after %v: %w", ErrElsewhere, patience, err)
		}
		if clock.Sleep(ctx, s.config.Clock, pause) != nil {
			return fmt.Errorf("%w; the last try: %s", context.Cause(ctx), err.Error())
		}
	}
}

func (s *Source) forward(ctx context.Context, partition int, key, buf []byte) (row store.Row, ok bool, err error) {
	err = s.persist(ctx, s.all[partition:partition+1], func(readers []Reader) (err error) {
		row, ok, err = readers[0].Get(ctx, key, buf)
		return err
	})
	return row, ok, err
}

// gather yields what merge makes of readers of the partitions. It starts again
// only while it has yielded nothing, so it is whole or it ends with an error.
func gather[T any](ctx context.Context, s *Source, partitions []int, merge func(context.Context, []Reader) iter.Seq2[T, error]) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		err := s.persist(ctx, partitions, func(readers []Reader) error {
			begun := false
			for item, err := range merge(ctx, readers) {
				if err != nil && begun && s.moving(err) {
					return fmt.Errorf("%w, since partitions have moved (%s): read again", store.ErrBehind, err.Error())
				}
				if begun = true; err != nil || !yield(item, nil) {
					return err
				}
			}
			return nil
		})
		if err != nil {
			var none T
			yield(none, s.Wrap(err))
		}
	}
}
