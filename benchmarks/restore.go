package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/table"
)

const (
	restoreRows       = 5_000_000
	restoreTopic      = "rows"
	restoreValueBytes = 100
	restoreChecks     = 1000
)

var restoreSteps = steps{"weir": restoreByTable, "set": restoreBySet}

// runRestore compares a cold restore with one Pebble Set for each record.
func runRestore(ctx context.Context, e env) ([]result, error) {
	rows := e.scaled(restoreRows)
	if err := restoreFill(ctx, filepath.Join(e.Dir, "log"), rows); err != nil {
		return nil, err
	}
	side := func(step string) func() (sample, error) {
		return func() (sample, error) { return e.child(ctx, step, "log", strconv.Itoa(rows), "0") }
	}
	runs, err := e.interleave(3, side("weir"), side("set"))
	if err != nil {
		return nil, err
	}
	weir, set := standingOf(runs[0], float64(rows)), standingOf(runs[1], float64(rows))
	peak := 0.0
	for _, s := range runs[0] {
		peak = max(peak, s.peakMB())
	}
	return []result{
		atLeast("restore", weir.PerSecond/set.PerSecond, 7, "times the rate of one Pebble Set for each record: %v, against %v", weir, set),
		atMost("restore-memory", peak, 300, "MB resident, for %d rows", rows),
	}, nil
}

// restoreRow appends row i, as of a version, to key[:0] and value[:0]. Keys come
// in no order, and values do not compress.
func restoreRow(key, value []byte, i, version int) (k, v []byte) {
	mix := func(x uint64) uint64 { // a bijection, so keys are distinct
		x = (x ^ x>>31) * 0x9e3779b97f4a7c15
		return (x ^ x>>29) * 0xbf58476d1ce4e5b9
	}
	x := mix(uint64(i) + 1)
	k, v = key[:0], value[:0]
	for shift := 60; shift >= 0; shift -= 4 {
		k = append(k, "0123456789abcdef"[x>>shift&15])
	}
	for x += uint64(version); len(v) < restoreValueBytes; {
		x = mix(x)
		v = binary.LittleEndian.AppendUint64(v, x)
	}
	return k, v[:restoreValueBytes]
}

// restoreFill writes a changelog that has one record for each row.
func restoreFill(ctx context.Context, dir string, rows int) (err error) {
	log, err := changelog.Open(dir, changelog.ManualCompaction())
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, log.Close()) }()
	inner := (*core.Log)(log)
	if _, err := inner.Ensure(ctx, restoreTopic, 1, driver.Changelog, nil); err != nil {
		return err
	}
	var b batch.Builder
	var key, value, spare []byte
	for i := 0; i < rows && err == nil; i++ {
		key, value = restoreRow(key, value, i, 0)
		if b.Add(0, key, value, nil); b.Size() > 8<<20 || i == rows-1 {
			run := b.Take(spare)
			_, err = inner.Commit(ctx, driver.Commit{Appends: []driver.Append{{Partition: driver.Partition{Topic: restoreTopic}, Run: run}}})
			spare = run.Data
		}
	}
	return err
}

// A restoreJob is what both steps are told: a log, how many rows it has, and of which version.
type restoreJob struct {
	log           *changelog.Log
	topic, state  string
	rows, version int
}

func openRestoreJob(e env) (j restoreJob, err error) {
	j.topic, j.state = restoreTopic, filepath.Join(e.Dir, "state")
	if _, err := fmt.Sscan(e.Args[1]+" "+e.Args[2], &j.rows, &j.version); err != nil {
		return j, err
	}
	if err := os.RemoveAll(j.state); err != nil {
		return j, err
	}
	j.log, err = changelog.Open(filepath.Join(e.Dir, e.Args[0]), changelog.ManualCompaction(), changelog.StateDir(j.state))
	return j, err
}

// check reads rows from all over the changelog.
func (j restoreJob) check(get func(key []byte) ([]byte, error)) error {
	for i := j.rows - 1; i >= 0; i -= j.rows/restoreChecks + 1 {
		key, want := restoreRow(nil, nil, i, j.version)
		if got, err := get(key); err != nil || !bytes.Equal(got, want) {
			return errors.Join(fmt.Errorf("row %d was not restored", i), err)
		}
	}
	return nil
}

func restoreByTable(ctx context.Context, e env) (s sample, err error) {
	j, err := openRestoreJob(e)
	if err != nil {
		return s, err
	}
	s, err = j.byTable(ctx)
	return s, errors.Join(err, j.log.Close())
}

func (j restoreJob) byTable(ctx context.Context) (s sample, err error) {
	start := time.Now()
	rows, err := table.Open(ctx, j.log, j.topic, serde.Bytes(), serde.Bytes())
	if err != nil {
		return s, err
	}
	s.Took = time.Since(start)
	count := 0
	for _, err := range rows.All(ctx) {
		if count++; err != nil {
			return s, err
		}
	}
	if count != j.rows {
		return s, fmt.Errorf("%d rows were restored, not %d", count, j.rows)
	}
	return s, j.check(func(key []byte) ([]byte, error) {
		value, _, err := rows.Get(ctx, key)
		return value, err
	})
}

// restoreBySet is the baseline. As in weir, Pebble's write-ahead log is off.
func restoreBySet(ctx context.Context, e env) (s sample, err error) {
	j, err := openRestoreJob(e)
	if err != nil {
		return s, err
	}
	defer func() { err = errors.Join(err, j.log.Close()) }()
	start := time.Now()
	db, err := pebble.Open(j.state, &pebble.Options{DisableWAL: true, MemTableSize: 32 << 20, Logger: restoreQuiet{pebble.DefaultLogger}})
	if err != nil {
		return s, err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	_, err = driver.ReadToEnd(ctx, (*core.Log)(j.log).Driver(), driver.Partition{Topic: restoreTopic}, driver.Position{Offset: driver.Oldest}, false,
		func(records []batch.Record) (err error) {
			for i := 0; i < len(records) && err == nil; i++ {
				err = db.Set(records[i].Key, records[i].Value, pebble.NoSync)
			}
			return err
		})
	if s.Took = time.Since(start); err != nil {
		return s, err
	}
	return s, j.check(func(key []byte) ([]byte, error) {
		value, closer, err := db.Get(key)
		if err != nil {
			return nil, err
		}
		return bytes.Clone(value), closer.Close()
	})
}

type restoreQuiet struct{ pebble.Logger }

func (restoreQuiet) Infof(string, ...any) {}
