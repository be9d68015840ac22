// Package changelog is a durable log of keyed records, in topics and
// partitions, with atomic appends and named cursors.
//
// [Open] keeps the log in a folder, with no server. Package changelog/kafka
// opens the same type on a cluster, and [OpenMemory] serves tests.
//
//	log, err := changelog.Open("data")
//	defer log.Close()
//	err = log.CreateTopic(ctx, "profiles", changelog.TopicConfig{Policy: changelog.Compact})
//	err = log.Append(ctx, changelog.Record{Topic: "profiles", Key: key, Value: value})
//	for record, err := range log.Read(ctx, "profiles") { … }
//
// An append is durable when it returns, and readers see all of it or none. A
// [Log] is safe for concurrent use.
package changelog

import (
	"errors"
	"path/filepath"

	"github.com/weir/weir/changelog/internal/embedded"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/vfs"
)

// A Log is an open log. Tables and apps on it share its options and its local
// store, and are closed with it.
type Log opaqueLog

type opaqueLog = core.Log

// Open opens the embedded log in a folder, which it creates if need be, and
// recovers after a crash. Only one Log at a time can write a folder: another
// fails with [ErrLocked], unless it is [ReadOnly].
func Open(dir string, options ...Option) (*Log, error) {
	if dir == "" {
		return nil, errors.New("a log needs the name of a folder")
	}
	return open(dir, core.Options{}, options)
}

// OpenMemory opens an empty log that lives in memory, local state included. It
// behaves as one in a folder does, and works under testing/synctest.
func OpenMemory(options ...Option) (*Log, error) {
	return open("memory", core.Options{FS: vfs.NewMem()}, options)
}

func open(dir string, o core.Options, options []Option) (*Log, error) {
	o, err := core.Configure(o, options)
	if err != nil {
		return nil, err
	}
	if o.StateDir == "" {
		o.StateDir = filepath.Join(dir, "state")
	}
	d, err := embedded.Open(dir, embedded.Options{FS: o.FS, Clock: o.Clock, Logger: o.Logger, ReadOnly: o.ReadOnly})
	if err != nil {
		return nil, err
	}
	return startCleaning(d, o)
}

// Close closes all that runs on the log, and then the log, and returns what goes
// wrong in that. What had failed before says why from its own Wait and Close. It
// can be called again. Other calls then fail with [ErrClosed].
func (l *Log) Close() error { return l.core().Close() }

func (l *Log) core() *core.Log { return (*core.Log)(l) }
