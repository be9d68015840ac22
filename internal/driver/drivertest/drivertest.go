// Package drivertest holds the suite that every log driver passes, and a
// wrapper that gives any driver the faults of a Kafka cluster.
//
// The suite asserts what package driver documents and no more. In particular
// it expects gaps in offsets, and other users' topics beside its own.
package drivertest

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/driver"
)

// patience bounds each test. It is only ever used up by a test that fails.
const patience = 2 * time.Minute

// Run runs the suite. Each test calls open for a writable driver, and closes it.
func Run(t *testing.T, open func(t *testing.T) driver.Driver) {
	for _, test := range []struct {
		name string
		run  func(*suite)
	}{
		{"TopicsAreCreatedOnce", topicsAreCreatedOnce},
		{"RolesAndSettings", rolesAndSettings},
		{"MissingTopic", missingTopic},
		{"DeletedTopicStartsAfresh", deletedTopicStartsAfresh},
		{"RecordsComeBackAsWritten", recordsComeBackAsWritten},
		{"CompressedTopics", compressedTopics},
		{"ReturnedCommitIsCovered", returnedCommitIsCovered},
		{"ReaderResumesAtAnyOffset", readerResumesAtAnyOffset},
		{"ReaderIsWoken", readerIsWoken},
		{"PositionPastTheEnd", positionPastTheEnd},
		{"OffsetAt", offsetAt},
		{"PurgeKeepsLaterRecords", purgeKeepsLaterRecords},
		{"StreamedCommit", streamedCommit},
		{"RefusedCommitLeavesNothing", refusedCommitLeavesNothing},
		{"Cursors", cursors},
		{"CursorsShowWholeCommits", cursorsShowWholeCommits},
		{"SuccessorFences", successorFences},
		{"UnnamedWritersShare", unnamedWritersShare},
		{"LoneMemberGetsEveryTask", loneMemberGetsEveryTask},
		{"ClosedDriverRefuses", closedDriverRefuses},
	} {
		t.Run(test.name, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			defer cancel()
			s := &suite{T: t, ctx: ctx, d: open(t), prefix: rand.Text()[:10] + "-"}
			t.Cleanup(func() { s.ok(s.d.Close()) })
			test.run(s)
		})
	}
}

// A suite is one test's driver, with shorthands that end the test on an error.
type suite struct {
	*testing.T
	ctx    context.Context
	d      driver.Driver
	prefix string // of the names of topics, cursors, writers and groups
}

var oldest = driver.Position{Offset: driver.Oldest}

func (s *suite) ok(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *suite) is(what string, err, want error) {
	s.Helper()
	if !errors.Is(err, want) {
		s.Fatalf("%s: got error %v, want %v", what, err, want)
	}
}

// topic creates a topic, and returns its partitions.
func (s *suite) topic(name string, count int, role driver.Role, config map[string]string) []driver.Partition {
	s.Helper()
	_, err := s.d.CreateTopic(s.ctx, s.prefix+name, count, role, config)
	s.ok(err)
	partitions := make([]driver.Partition, count)
	for i := range partitions {
		partitions[i] = driver.Partition{Topic: s.prefix + name, Index: i}
	}
	return partitions
}

func (s *suite) partition() driver.Partition {
	s.Helper()
	return s.topic("plain", 1, driver.Plain, nil)[0]
}

func (s *suite) writer(id string) driver.Writer {
	s.Helper()
	if id != "" {
		id = s.prefix + id
	}
	w, err := s.d.Writer(s.ctx, id)
	s.ok(err)
	s.Cleanup(w.Close)
	return w
}

func (s *suite) commit(w driver.Writer, appends ...driver.Append) driver.Receipt {
	s.Helper()
	receipt, err := w.Commit(s.ctx, driver.Commit{Appends: appends})
	s.ok(err)
	return receipt
}

func (s *suite) bounds(p driver.Partition) driver.Bounds {
	s.Helper()
	bounds, err := s.d.Bounds(s.ctx, p.Topic)
	s.ok(err)
	return bounds[p.Index]
}

func (s *suite) cursors(name string) []driver.Cursor {
	s.Helper()
	cursors, err := s.d.Cursors(s.ctx, name)
	s.ok(err)
	return cursors
}

// read returns copies of a partition's records.
func (s *suite) read(p driver.Partition, from driver.Position) (all []batch.Record) {
	s.Helper()
	_, err := driver.ReadToEnd(s.ctx, s.d, p, from, true, func(records []batch.Record) error {
		for _, r := range records {
			r.Key, r.Value, r.Headers = slices.Clone(r.Key), slices.Clone(r.Value), slices.Clone(r.Headers)
			all = append(all, r)
		}
		return nil
	})
	s.ok(err)
	return all
}

// wantKeys checks the keys that a partition holds from a position on.
func (s *suite) wantKeys(p driver.Partition, from driver.Position, want ...string) {
	s.Helper()
	var got []string
	for _, r := range s.read(p, from) {
		got = append(got, string(r.Key))
	}
	if !slices.Equal(got, want) {
		s.Fatalf("%v from offset %d: got %d keys, %.20q, want %d, %.20q", p, from.Offset, len(got), got[:min(len(got), 20)], len(want), want[:min(len(want), 20)])
	}
}

// keys returns an append of one record for each key, with the key as its value.
func keys(p driver.Partition, keys ...string) driver.Append {
	var b batch.Builder
	for _, key := range keys {
		b.Add(time.Now().UnixMilli(), []byte(key), []byte(key), nil)
	}
	return driver.Append{Partition: p, Run: b.Take(nil)}
}

func records(p driver.Partition, records ...batch.Record) driver.Append {
	var b batch.Builder
	for _, r := range records {
		b.Add(r.Time, r.Key, r.Value, r.Headers)
	}
	return driver.Append{Partition: p, Run: b.Take(nil)}
}
