package eventsource

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/internal/driver"
)

// lastSavePatience bounds the storing of a subscription's place as it ends.
const lastSavePatience = 5 * time.Second

// Subscribe yields the events of all aggregates, in order for each: those that
// are stored, and then each new one. It goes on until the loop ends, or until it
// yields an error.
//
// With a name, it goes on from where that name stopped, and [DropHistory] waits
// for it until [changelog.Log.DeleteCursor]. An event is done once the loop has
// come round again, and after a crash some that were done come again. One loop at
// a time should use a name. With the empty name it starts at the oldest event,
// and stores nothing.
func (s *Store[S, E]) Subscribe(ctx context.Context, name string) iter.Seq2[Recorded[E], error] {
	return func(yield func(Recorded[E], error) bool) {
		ctx, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		life := s.replica.Life()
		defer context.AfterFunc(life, func() { cancel(context.Cause(life)) })()
		sub := subscription[S, E]{Store: s, cursor: name, wake: make(chan struct{}, 1)}
		defer sub.close()
		err := sub.open(ctx)
		if err == nil {
			err = sub.run(ctx, yield)
		}
		if err != nil {
			yield(Recorded[E]{}, s.wrap(fmt.Errorf("subscription %q: %w", name, err)))
		}
	}
}

type subscription[S, E any] struct {
	*Store[S, E]
	cursor  string
	wake    chan struct{}
	readers []driver.Reader // by partition
	done    []driver.Cursor
	unsaved bool // whether done has moved
}

func (s *subscription[S, E]) open(ctx context.Context) (err error) {
	var stored []driver.Cursor
	if s.cursor != "" {
		if err := checkText("name", s.cursor); err != nil {
			return err
		}
		if strings.HasPrefix(s.cursor, "_weir_") {
			return fmt.Errorf("%w: names that begin with _weir_ are weir's own", ErrInvalid)
		}
		if stored, err = s.log.Driver().Cursors(ctx, s.cursor); err != nil {
			return err
		}
	}
	topic := s.ledger.Events()
	for index := range topic.Partitions {
		c := driver.Cursor{Name: s.cursor, Partition: driver.Partition{Topic: topic.Name, Index: index}, Position: driver.Position{Offset: driver.Oldest}}
		if i := slices.IndexFunc(stored, func(other driver.Cursor) bool { return other.Partition == c.Partition }); i >= 0 {
			c.Position = stored[i].Position
		} else {
			s.unsaved = true
		}
		r, err := s.log.Driver().Reader(ctx, c.Partition, c.Position, driver.ReadOptions{Wake: s.wake})
		if err != nil {
			return err
		}
		s.readers, s.done = append(s.readers, r), append(s.done, c)
	}
	return s.save(ctx)
}

func (s *subscription[S, E]) close() {
	for _, r := range s.readers {
		r.Close()
	}
}

var errLeft = errors.New("the loop has ended")

// run returns nil once the loop has ended.
func (s *subscription[S, E]) run(ctx context.Context, yield func(Recorded[E], error) bool) error {
	for {
		moved, err := s.round(ctx, yield)
		if err != nil {
			last, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastSavePatience)
			defer cancel()
			if _ = s.save(last); errors.Is(err, errLeft) { // or else some events come again
				return nil
			}
			return err
		}
		if err := s.save(ctx); err != nil && ctx.Err() == nil {
			return err
		}
		if !moved {
			select {
			case <-s.wake:
			case <-ctx.Done():
			}
		}
	}
}

// round yields what each partition has ready.
func (s *subscription[S, E]) round(ctx context.Context, yield func(Recorded[E], error) bool) (moved bool, err error) {
	for i, reader := range s.readers {
		if err := context.Cause(ctx); err != nil {
			return false, err
		}
		records, err := reader.Poll()
		if err != nil {
			return false, err
		}
		for _, r := range records {
			if r.Value != nil {
				e, err := recordedSerde[E]{s.fold.events}.Decode(r.Value)
				if err = errors.Join(err, context.Cause(ctx)); err != nil {
					return false, err
				}
				if !yield(e, nil) {
					return false, errLeft
				}
			}
			s.done[i].Position = driver.Position{Offset: r.Offset + 1, Floor: reader.Position().Floor}
			s.unsaved, moved = true, true
		}
	}
	return moved, nil
}

func (s *subscription[S, E]) save(ctx context.Context) error {
	if s.cursor == "" || !s.unsaved {
		return nil
	}
	_, err := s.log.Commit(ctx, driver.Commit{Cursors: s.done})
	s.unsaved = err != nil
	return err
}
