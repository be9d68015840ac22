// Package foreign is the exchange behind a foreign-key join, in bytes.
//
// A left row subscribes to its foreign key, in the partition that has that key.
// It gets an answer at once, and another at each change of the right row.
//
//	request       key: foreign key   value: 01 to subscribe or 00 to leave, left key
//	answer        key: left key      value: foreign key (escaped), 01 and the right value, or 00
//	subscription  key: foreign key (escaped), left key   value: empty
//
// An answer about a key that the row no longer refers to is dropped. The answers
// about one key come from one task, in order, and the last of them follows the
// row's last request. So the last answer that a row accepts is right.
package foreign

import (
	"bytes"
	"errors"

	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/ordered"
	"github.com/weir/weir/internal/placement"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/stream/internal/engine"
	"github.com/weir/weir/stream/internal/plan"
	"github.com/weir/weir/stream/internal/rows"
)

var errMessage = errors.New("no foreign-key join wrote this record: give the join another name")

// An Asker sends one task's requests.
type Asker struct {
	topic   engine.Shuffle
	place   placement.Func
	message []byte
}

// NewAsker returns an asker. place places foreign keys.
func NewAsker(t *engine.Task, requests *plan.Source, place placement.Func) *Asker {
	return &Asker{topic: t.Shuffle(requests), place: place}
}

// Move changes a left row's subscription from one foreign key to another, or to
// the same for a fresh answer. Nil stands for none.
func (a *Asker) Move(left, from, to []byte) {
	if from != nil && (to == nil || !bytes.Equal(from, to)) {
		a.send(from, false, left)
	}
	if to != nil {
		a.send(to, true, left)
	}
}

func (a *Asker) send(key []byte, subscribe bool, left []byte) {
	a.message = append(ordered.AppendBool(a.topic.Stamp(a.message[:0]), subscribe), left...)
	a.topic.Send(a.place(key, a.topic.Partitions()), key, a.message)
}

// A Registry keeps one task's subscriptions, and answers them.
type Registry struct {
	task          *engine.Task
	subscriptions *rows.Of[[]byte]
	topic         engine.Shuffle
	place         placement.Func
	key, message  []byte
}

// NewRegistry returns a registry over a sorted store. place places left keys.
func NewRegistry(t *engine.Task, subscriptions *rows.Of[[]byte], answers *plan.Source, place placement.Func) *Registry {
	return &Registry{task: t, subscriptions: subscriptions, topic: t.Shuffle(answers), place: place}
}

// Handler returns the handler of requests. get returns the right row of a foreign
// key, with a nil value if there is none.
func (r *Registry) Handler(get func(key []byte) (value []byte, time int64, err error)) func(*batch.Record) error {
	return func(request *batch.Record) error {
		subscribe, left, err := ordered.CutBool(request.Value)
		if err != nil {
			return errMessage
		}
		r.key = append(ordered.AppendBytes(r.key[:0], request.Key), left...)
		slot, before := r.subscriptions.Find(r.key), r.task.Time
		if !subscribe {
			r.subscriptions.Delete(slot, before)
			return nil
		}
		r.subscriptions.Put(slot, nil, before)
		value, time, err := get(request.Key)
		if err != nil {
			return err
		}
		if value != nil {
			r.task.Time = max(before, time)
		}
		r.answer(left, r.key[:len(r.key)-len(left)], value)
		r.task.Time = before
		return nil
	}
}

// Announce answers every subscriber of a foreign key, in the order of their keys.
// A nil value is a delete.
func (r *Registry) Announce(key, value []byte) error {
	r.key = ordered.AppendBytes(r.key[:0], key)
	return r.subscriptions.Scan(store.Prefix(r.key), func(s rows.Slot) (bool, error) {
		r.answer(r.subscriptions.Key(s)[len(r.key):], r.key, value)
		return true, nil
	})
}

func (r *Registry) answer(left, escapedKey, value []byte) {
	r.message = append(r.topic.Stamp(r.message[:0]), escapedKey...)
	r.message = append(ordered.AppendBool(r.message, value != nil), value...)
	r.topic.Send(r.place(left, r.topic.Partitions()), left, r.message)
}

// ReadAnswer returns the foreign key that an answer is about, and its right
// value, which is nil if there is no such row.
func ReadAnswer(message []byte) (key, value []byte, err error) {
	found := false
	if key, value, err = ordered.CutBytes(message); err == nil {
		found, value, err = ordered.CutBool(value)
	}
	switch {
	case err != nil:
		return nil, nil, errMessage
	case !found:
		return key, nil, nil
	}
	return key, value, nil
}
