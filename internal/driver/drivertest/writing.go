package drivertest

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/driver"
)

func streamedCommit(s *suite) {
	partitions, value := s.topic("wide", 2, driver.Plain, nil), make([]byte, 2000)
	want := [2][]string{{"first"}}
	more := func(yield func(driver.Append, error) bool) {
		b := batch.Builder{Limit: s.d.Traits().BatchBytes}
		for i := range 8 {
			for j := range 300 {
				key := fmt.Sprint(i, "/", j)
				want[i%2] = append(want[i%2], key)
				b.Add(time.Now().UnixMilli(), []byte(key), value, nil)
			}
			run := b.Take(nil)
			if !yield(driver.Append{Partition: partitions[i%2], Run: run}, nil) {
				return
			}
			clear(run.Data)
		}
	}
	receipt, err := s.writer("w").Commit(s.ctx, driver.Commit{Appends: []driver.Append{keys(partitions[0], "first")}, More: more})
	s.ok(err)
	for _, p := range partitions {
		s.wantKeys(p, oldest, want[p.Index]...)
		s.wantKeys(p, receipt.Ends[p])
	}
}

func refusedCommitLeavesNothing(s *suite) {
	p, w, name := s.partition(), s.writer("w"), s.prefix+"reader"
	state := s.topic("state", 1, driver.Changelog, map[string]string{"max.message.bytes": "4096"})[0]
	now, errSource := time.Now().UnixMilli(), errors.New("the source failed")
	for _, test := range []struct {
		last driver.Append
		err  error
		want error
	}{
		{last: records(state, batch.Record{Time: now, Value: []byte("v")}), want: driver.ErrNullKey},
		{last: records(state, batch.Record{Time: now, Key: []byte("big"), Value: make([]byte, 8192)}), want: driver.ErrTooLarge},
		{last: keys(driver.Partition{Topic: s.prefix + "missing"}, "a"), want: driver.ErrNoTopic},
		{err: errSource, want: errSource},
	} {
		streamed := driver.Commit{
			Appends: []driver.Append{keys(p, "refused")},
			More: func(yield func(driver.Append, error) bool) {
				_ = yield(records(p, batch.Record{Time: now, Value: make([]byte, 900_000)}), nil) && yield(test.last, test.err)
			},
			Cursors: []driver.Cursor{{Name: name, Partition: p}},
		}
		commits := []driver.Commit{streamed}
		if test.err == nil {
			commits = append(commits, driver.Commit{Appends: []driver.Append{keys(p, "refused"), test.last}, Cursors: streamed.Cursors})
		}
		for _, c := range commits {
			_, err := w.Commit(s.ctx, c)
			s.is("a commit", err, test.want)
			refused, ok := errors.AsType[*driver.RecordError](err)
			if errors.Is(err, driver.ErrTooLarge) && (!ok || refused.Topic != state.Topic || string(refused.Key) != "big") {
				s.Fatalf("%v does not name the record", err)
			}
		}
	}
	if cursors := s.cursors(name); len(cursors) != 0 {
		s.Fatalf("a refused commit moved %+v", cursors)
	}

	// Together these pass the topic's limit, and each alone does not.
	var many []string
	for i := range 1000 {
		many = append(many, strconv.Itoa(i))
	}
	s.commit(w, keys(p, "accepted"), keys(state, many...))
	s.wantKeys(p, oldest, "accepted")
	s.wantKeys(state, oldest, many...)
}

func cursors(s *suite) {
	partitions, w := s.topic("wide", 2, driver.Plain, nil), s.writer("w")
	end := s.commit(w, keys(partitions[0], "a", "b")).Ends[partitions[0]]
	move := func(cursors ...driver.Cursor) {
		s.Helper()
		_, err := w.Commit(s.ctx, driver.Commit{Cursors: cursors})
		s.ok(err)
	}
	expect := func(name string, want ...driver.Cursor) {
		s.Helper()
		got := slices.DeleteFunc(s.cursors(name), func(c driver.Cursor) bool { return c.Partition.Topic != partitions[0].Topic })
		for _, c := range want {
			if len(got) != len(want) || !slices.ContainsFunc(got, func(g driver.Cursor) bool {
				return g.Name == c.Name && g.Partition == c.Partition && g.Position == c.Position && bytes.Equal(g.Data, c.Data)
			}) {
				s.Fatalf("cursors %q: got %.40v, want %.40v", name, got, want)
			}
		}
		if len(want) == 0 && len(got) != 0 {
			s.Fatalf("cursors %q: got %.40v, want none", name, got)
		}
	}
	first := driver.Cursor{Name: s.prefix + "one", Partition: partitions[0], Position: driver.Position{Offset: 1, Floor: end.Floor}, Data: []byte("data")}
	second := driver.Cursor{Name: first.Name, Partition: partitions[1], Position: oldest, Data: make([]byte, driver.MaxCursorData)}
	other := driver.Cursor{Name: s.prefix + "one/more é", Partition: partitions[0], Position: end}
	move()
	move(first, second, other)
	expect(first.Name, first, second)
	expect("", first, second, other)

	first.Position, first.Data = end, nil
	move(first)
	expect(first.Name, first, second)

	second.Data = make([]byte, driver.MaxCursorData+1)
	if _, err := w.Commit(s.ctx, driver.Commit{Cursors: []driver.Cursor{second}}); err == nil {
		s.Error("a cursor with too much data was accepted")
	}
	s.ok(s.d.DeleteCursors(s.ctx, first.Name))
	expect(first.Name)
	expect("", other)
}

func cursorsShowWholeCommits(s *suite) {
	const commits = 15
	partitions, w, name := s.topic("wide", 3, driver.Plain, nil), s.writer("w"), s.prefix+"reader"
	var err error
	done := make(chan struct{})
	defer func() { <-done }()
	go func() {
		defer close(done)
		for i := byte(1); i <= commits && err == nil; i++ {
			c := driver.Commit{Appends: []driver.Append{keys(partitions[0], "k")}}
			for _, p := range partitions {
				c.Cursors = append(c.Cursors, driver.Cursor{Name: name, Partition: p, Position: oldest, Data: []byte{i}})
			}
			_, err = w.Commit(s.ctx, c)
		}
	}()
	for seen, finished := byte(0), false; !finished; {
		select {
		case <-done:
			s.ok(err)
			finished = true
		case <-time.After(time.Millisecond):
		}
		if got := s.cursors(name); len(got) > 0 {
			if len(got) != 3 || got[0].Data[0] != got[1].Data[0] || got[0].Data[0] != got[2].Data[0] || got[0].Data[0] < seen {
				s.Fatalf("after commit %d the cursors are %+v", seen, got)
			}
			seen = got[0].Data[0]
		}
		if finished && seen != commits {
			s.Fatalf("the cursors show commit %d of %d", seen, commits)
		}
	}
}

func successorFences(s *suite) {
	p, first, unrelated := s.partition(), s.writer("w"), s.writer("unrelated")
	s.commit(first, keys(p, "first"))
	second := s.writer("w")
	_, err := first.Commit(s.ctx, driver.Commit{
		Appends: []driver.Append{keys(p, "zombie")},
		Cursors: []driver.Cursor{{Name: s.prefix + "zombie", Partition: p}},
	})
	s.is("the first writer", err, driver.ErrFenced)
	first.Close()
	s.commit(second, keys(p, "second"))
	s.commit(unrelated, keys(p, "unrelated"))
	s.wantKeys(p, oldest, "first", "second", "unrelated")
	if cursors := s.cursors(s.prefix + "zombie"); len(cursors) != 0 {
		s.Fatalf("a fenced writer moved %+v", cursors)
	}
}

func unnamedWritersShare(s *suite) {
	const writers, commits = 3, 4
	p := s.partition()
	var wg sync.WaitGroup
	for i := range writers {
		w := s.writer("")
		wg.Go(func() {
			for j := range commits {
				if _, err := w.Commit(s.ctx, driver.Commit{Appends: []driver.Append{keys(p, string([]byte{byte(i), byte(j)}))}}); err != nil {
					s.Error(err)
					return
				}
			}
		})
	}
	wg.Wait()
	var next [writers]byte
	for _, r := range s.read(p, oldest) {
		if r.Key[1] != next[r.Key[0]] {
			s.Fatalf("writer %d: commit %d came in place of %d", r.Key[0], r.Key[1], next[r.Key[0]])
		}
		next[r.Key[0]]++
	}
	if next != [writers]byte{commits, commits, commits} {
		s.Fatalf("read %v commits of the writers, want %d of each", next, commits)
	}
}
