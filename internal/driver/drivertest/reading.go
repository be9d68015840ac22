package drivertest

import (
	"errors"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/driver"
)

func recordsComeBackAsWritten(s *suite) {
	p, now := s.partition(), time.Now().UnixMilli()
	want := []batch.Record{
		{Time: now, Key: []byte("key"), Value: []byte("value"), Headers: batch.Headers(nil).With("a", []byte("1")).With("null", nil)},
		{Time: now - 5000, Key: nil, Value: []byte("no key")},
		{Time: now + 1, Key: []byte{}, Value: []byte{}},
		{Time: now, Key: []byte("tombstone"), Value: nil},
	}
	s.commit(s.writer(""), records(p, want[:2]...), records(p, want[2:]...))
	got := s.read(p, oldest)
	for i := range min(len(got), len(want)) {
		if i > 0 && got[i].Offset <= got[i-1].Offset {
			s.Fatalf("offset %d follows %d", got[i].Offset, got[i-1].Offset)
		}
		want[i].Offset = got[i].Offset
	}
	if !reflect.DeepEqual(got, want) {
		s.Fatalf("got %+v, want %+v", got, want)
	}
}

func compressedTopics(s *suite) {
	w, long := s.writer("w"), strings.Repeat("squeeze", 100)
	for _, codec := range []string{"gzip", "snappy", "lz4", "zstd"} {
		p := s.topic(codec, 1, driver.Plain, map[string]string{"compression.type": codec})[0]
		s.commit(w, keys(p, "a", long, "c"))
		s.wantKeys(p, oldest, "a", long, "c")
	}
}

func returnedCommitIsCovered(s *suite) {
	partitions, w := s.topic("wide", 3, driver.Changelog, nil), s.writer("w")
	var before [3]driver.Position
	for i := range 5 {
		key := strconv.Itoa(i)
		receipt := s.commit(w, keys(partitions[0], key), keys(partitions[1], key), keys(partitions[2], key))
		if len(receipt.Ends) != 3 {
			s.Fatalf("the receipt for three partitions is %+v", receipt)
		}
		for _, p := range partitions {
			end := receipt.Ends[p]
			if bounds := s.bounds(p); bounds.End < end.Offset {
				s.Fatalf("%v ends at %d after a commit that ended at %d", p, bounds.End, end.Offset)
			}
			from := before[p.Index]
			if i == 0 {
				from = oldest
			}
			if got := s.read(p, from); len(got) != 1 || string(got[0].Key) != key || got[0].Offset != end.Offset-1 {
				s.Fatalf("%v holds %+v after a commit that ended at %d", p, got, end.Offset)
			}
			before[p.Index] = end
		}
	}
	bounds := s.bounds(partitions[0])
	s.wantKeys(partitions[0], driver.Position{Offset: bounds.End, Floor: bounds.Floor})
}

func readerResumesAtAnyOffset(s *suite) {
	p, w, all := s.partition(), s.writer("w"), []string{"a", "b", "c", "d", "e"}
	s.commit(w, keys(p, all[:3]...))
	s.commit(w, keys(p, all[3:]...))
	floor := s.bounds(p).Floor
	for i, r := range s.read(p, oldest) {
		s.wantKeys(p, driver.Position{Offset: r.Offset, Floor: floor}, all[i:]...)
	}
}

func readerIsWoken(s *suite) {
	p, w, wake := s.partition(), s.writer("w"), make(chan struct{}, 1)
	r, err := s.d.Reader(s.ctx, p, oldest, driver.ReadOptions{Wake: wake})
	s.ok(err)
	defer r.Close()
	if r.Position().Offset != 0 || r.End() != 0 {
		s.Fatalf("a reader of nothing is at %+v of %d", r.Position(), r.End())
	}
	poll := func() []batch.Record {
		records, err := r.Poll()
		s.ok(err)
		return records
	}
	for _, key := range []string{"a", "b", "c"} {
		if got := poll(); len(got) != 0 {
			s.Fatalf("read %+v, which nobody wrote", got)
		}
		s.commit(w, keys(p, key))
		var got []batch.Record
		for ; len(got) == 0; got = poll() {
			select {
			case <-wake:
			case <-s.ctx.Done():
				s.Fatal("the reader was not woken")
			}
		}
		if len(got) != 1 || string(got[0].Key) != key || r.Position().Offset <= got[0].Offset || r.End() < r.Position().Offset {
			s.Fatalf("read %+v, and stands at %+v of %d", got, r.Position(), r.End())
		}
	}
}

func positionPastTheEnd(s *suite) {
	p, wake := s.partition(), make(chan struct{}, 1)
	s.commit(s.writer(""), keys(p, "a"))
	r, err := s.d.Reader(s.ctx, p, driver.Position{Offset: 100}, driver.ReadOptions{Wake: wake})
	if err == nil {
		defer r.Close()
	}
	for err == nil {
		if _, err = r.Poll(); err == nil {
			select {
			case <-wake:
			case <-s.ctx.Done():
				s.Fatal("a reader past the end got no error")
			}
		}
	}
	if outside, ok := errors.AsType[*driver.RangeError](err); !ok || outside.Topic != p.Topic || outside.Offset != 100 || outside.End >= 100 {
		s.Fatalf("got %#v, want a RangeError for offset 100", err)
	}
}

func offsetAt(s *suite) {
	p, w, now := s.partition(), s.writer("w"), time.Now().UnixMilli()
	at := func(age int64) batch.Record {
		return batch.Record{Time: now - age, Key: []byte("k"), Value: []byte("v")}
	}
	s.commit(w, records(p, at(50_000), at(40_000)))
	s.commit(w, records(p, at(30_000), at(45_000), at(20_000)))
	all := s.read(p, oldest)
	for age, want := range map[int64]int{60_000: 0, 50_000: 0, 45_000: 1, 40_000: 1, 35_000: 2, 25_000: 4, 10_000: 5, -60_000: 5} {
		offset, err := s.d.OffsetAt(s.ctx, p, now-age)
		s.ok(err)
		// An offset in the gap before the wanted record serves as well.
		last := s.bounds(p).End
		if want < len(all) {
			last = all[want].Offset
		}
		if offset > last || offset < 0 || want > 0 && offset <= all[want-1].Offset {
			s.Errorf("%d ms ago: got offset %d, want %d", age, offset, last)
		}
	}
}
