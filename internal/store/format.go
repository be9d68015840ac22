package store

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/store/disk"
)

const (
	prefixSize = 5 // before a row's key
	timeSize   = 8 // before a row's value
)

var be = binary.BigEndian

// A record says what a shard's rows in Pebble are a copy of.
type record struct {
	Log       string `json:"log"`
	Topic     string `json:"topic"`
	TopicID   string `json:"topic_id"`
	Partition int    `json:"partition"`
	Follower  int    `json:"follower,omitempty"`
	Scratch   bool   `json:"scratch,omitempty"`
	Cursor    bool   `json:"cursor,omitempty"`
	Offset    int64  `json:"offset"`
	Floor     int64  `json:"floor"`
	Rows      int64  `json:"rows"`
	Erasures  int64  `json:"erasures,omitempty"`
}

func (r record) position() driver.Position { return driver.Position{Offset: r.Offset, Floor: r.Floor} }

func recordKey(id uint32) []byte  { return be.AppendUint64(nil, uint64(id)) }
func shardStart(id uint32) []byte { return be.AppendUint32(nil, id) }

func appendKey(dst []byte, id uint32, key []byte) []byte {
	return append(append(be.AppendUint32(dst, id), 1), key...)
}

// appendLimit appends the key above all of a shard's rows.
func appendLimit(dst []byte, id uint32) []byte { return append(be.AppendUint32(dst, id), 2) }

func appendValue(dst []byte, row Row) []byte {
	return append(be.AppendUint64(dst, uint64(row.Time)), row.Value...)
}

// writeRecord is called with Store.writing and the shard's lock held.
func (sh *Shard) writeRecord(w *disk.Writer, at driver.Position) {
	r := record{
		Log:   sh.store.traits.Identity,
		Topic: sh.name.Topic, TopicID: sh.topicID, Partition: sh.name.Index,
		Follower: sh.name.follower, Scratch: sh.scratch, Cursor: sh.hasCursor.Load(),
		Offset: at.Offset, Floor: at.Floor, Rows: sh.rows, Erasures: sh.erasures,
	}
	data, _ := json.Marshal(r) // strings and numbers cannot fail
	w.Set(recordKey(sh.id), data)
	sh.stored = true
}

// remove deletes what Pebble has of the shard. Store.writing is held.
func (sh *Shard) remove(records, rows *disk.Writer) {
	if sh.stored {
		records.Delete(recordKey(sh.id))
		rows.DeleteRange(shardStart(sh.id), shardStart(sh.id+1))
		sh.stored = false
	}
}

// loadRecords finds the shards in Pebble, and drops those of no more use.
func (s *Store) loadRecords() error {
	records, err := s.readRecords()
	if errors.Is(err, disk.ErrDamaged) {
		return s.disk.Reset()
	}
	if err != nil {
		return err
	}
	var useless []*Shard
	for id, r := range records {
		r.Scratch = r.Scratch || r.Log != s.traits.Identity
		sh := s.add(id, r)
		sh.stored = true
		if r.Scratch {
			useless = append(useless, sh)
		}
	}
	return s.drop(s.ctx, useless, discarded)
}

func (s *Store) readRecords() (map[uint32]record, error) {
	it, err := s.disk.Acquire()
	if err != nil {
		return nil, err
	}
	defer it.Release()
	records := map[uint32]record{}
	for it.Scan(recordKey(0), shardStart(1), false); ; {
		key, value, err := it.Next(nil)
		if err != nil || key == nil {
			return records, err
		}
		var r record
		if len(key) != len(recordKey(0)) || json.Unmarshal(value, &r) != nil {
			s.disk.MarkDamaged(fmt.Errorf("key %x holds no record of a shard", key))
			return nil, disk.ErrDamaged
		}
		records[uint32(be.Uint64(key))] = r
	}
}
