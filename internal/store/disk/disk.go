// Package disk is a Pebble database that never exits, spins or prints.
//
// It is written in one way only: sorted files are ingested, several at once,
// atomically and durably. So there is no write-ahead log, nothing sits in a
// memtable for Close to lose, and no write can overtake another.
//
// The folder holds:
//
//	format-1  empty; its name has the version of all that is here
//	LOCK      held while the disk is open
//	DAMAGED   present from the finding of damage until pebble/ is gone
//	pebble/   the database
//	incoming/ files being written for ingestion; emptied by Open
//
// Ingest, Reset, Reopen and Close are called one at a time. All else is safe
// for concurrent use.
package disk

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"

	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/store/malloc"
	"github.com/weir/weir/internal/vfs"
)

var (
	// ErrDamaged means that the files cannot be trusted. The remedy is [Disk.Reset].
	ErrDamaged = errors.New("the local state is damaged")
	// ErrEnded means that the database was closed under an iterator. A new one may work.
	ErrEnded = errors.New("the local state was reopened")
)

const (
	// maxOpenFiles bounds the sstables that Pebble keeps open.
	maxOpenFiles = 256
	// maxSublevels is how far compaction may fall behind before Ingest waits for it.
	maxSublevels = 48
)

// Options configure a [Disk]. All are required.
type Options struct {
	Dir        string
	FS         vfs.FS
	CacheBytes int64
	Logger     *slog.Logger
	// Wake is signalled when there is cause to call Tidy, Damaged and Err.
	Wake chan<- struct{}
}

// A Disk is an open database.
type Disk struct {
	Options
	lock      io.Closer
	files     latchedFS
	writing   sync.Map // the files that Pebble has created and not closed
	pebble    *pebble.Options
	failure   atomic.Pointer[error]
	damaged   atomic.Bool
	version   atomic.Uint64 // rises whenever the set of sstables changes
	incoming  atomic.Uint64 // numbers the files in incoming/
	openings  atomic.Uint64
	compacted chan struct{} // signalled after each compaction, and on failure

	gate       gate
	compacting sync.RWMutex    // keeps db open during Compact
	opening    context.Context // ends when db is about to close
	endOpening context.CancelFunc

	mu   sync.Mutex
	db   *pebble.DB // nil when closed
	all  map[*Iterator]struct{}
	idle []*Iterator

	shedAt int64 // the block cache's misses at the last Shed that did anything
}

// Open opens the database, or an empty one in place of one that is damaged. It
// refuses one of a newer format.
func Open(o Options) (*Disk, error) {
	d := &Disk{Options: o, all: map[*Iterator]struct{}{}, compacted: make(chan struct{}, 1)}
	d.files, d.endOpening = latchedFS{d}, func() {}
	d.pebble = d.pebbleOptions()
	err := d.files.MkdirAll(o.Dir, 0)
	if err != nil {
		return nil, err
	}
	if err := d.claim(); err != nil {
		return nil, err
	}
	_ = d.files.RemoveAll(d.path("incoming")) // a failure here fails the opening below
	_ = d.files.MkdirAll(d.path("incoming"), 0)
	if _, err = o.FS.Stat(d.path("DAMAGED")); err == nil {
		err = ErrDamaged
	} else {
		err = d.open()
	}
	if err != nil && d.Err() == nil {
		o.Logger.Warn("the local state cannot be opened, and will be restored from the changelogs", "dir", o.Dir, "cause", err)
		err = d.Reset()
	}
	if err != nil {
		_ = d.Close()
		return nil, d.Fail(err)
	}
	return d, nil
}

func (d *Disk) path(name string) string { return filepath.Join(d.Dir, name) }

func (d *Disk) pebbleOptions() *pebble.Options {
	changed := func() {
		d.version.Add(1)
		driver.Signal(d.Wake)
		driver.Signal(d.compacted)
	}
	o := &pebble.Options{
		FS:                 d.files,
		Logger:             logger{d},
		DisableWAL:         true,
		FormatMajorVersion: pebble.FormatTableFormatV6,
		CacheSize:          d.CacheBytes,
		MemTableSize:       256 << 10, // never written to
		MaxOpenFiles:       maxOpenFiles,
		// A small budget makes small flushes, and each merge of them rewrites the
		// level below. So more of them are merged at once, into a smaller level.
		L0CompactionThreshold: 8,
		LBaseMaxBytes:         min(8*d.CacheBytes, 64<<20),
		// By default the MANIFEST alone would grow to 128 MB.
		MaxManifestFileSize: 1 << 20,
		CompactionConcurrencyRange: func() (lower, upper int) {
			return 1, min(max(runtime.GOMAXPROCS(0)/2, 1), 4)
		},
		EventListener: &pebble.EventListener{
			DataCorruption: func(info pebble.DataCorruptionInfo) { d.MarkDamaged(info.Details) },
			BackgroundError: func(err error) {
				if !errors.Is(err, pebble.ErrCancelledCompaction) && !errors.Is(err, pebble.ErrClosed) && !errors.Is(err, context.Canceled) {
					_ = d.classify(err)
				}
			},
			CompactionEnd: func(pebble.CompactionInfo) { changed() },
		},
	}
	o.TargetFileSizes[0] = 8 << 20
	o.Levels[0].FilterPolicy = bloom.FilterPolicy(10) // the other levels follow
	// The shards' own filters stop most reads of missing keys, so a read that comes
	// this far finds its key, and this filter would only crowd the block cache.
	o.Levels[6].FilterPolicy = pebble.NoFilterPolicy
	// Excised data would linger in the files that it shares with other ranges.
	o.Experimental.EnableDeleteOnlyCompactionExcises = func() bool { return false }
	o.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionFastest })
	o.EnsureDefaults()
	return o
}

// metrics returns nil while the database is closed.
func (d *Disk) metrics() *pebble.Metrics {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.db == nil {
		return nil
	}
	return d.db.Metrics()
}

// Shed gives back the memory that the block cache has left behind, once a few
// megabytes have passed through it. It is for one goroutine.
func (d *Disk) Shed() {
	const blocks = 1024
	if m := d.metrics(); m != nil && m.BlockCache.Misses/blocks != d.shedAt/blocks {
		d.shedAt = m.BlockCache.Misses
		malloc.Trim()
	}
}

// open is called with mu held, or before anything else can run.
func (d *Disk) open() error {
	d.openings.Add(1)
	db, err := pebble.Open(d.path("pebble"), d.pebbleOptions())
	if err != nil {
		return err
	}
	d.db = db
	d.opening, d.endOpening = context.WithCancel(context.Background())
	return cmp.Or(d.Err(), checkSequence(db))
}

// checkSequence finds damage at the end of the MANIFEST, which Pebble takes for
// a torn write. If that held its sequence number, it counts again from the
// start, and its files stay hidden until the count has passed them.
func checkSequence(db *pebble.DB) error {
	levels, err := db.SSTables()
	if err != nil {
		return err
	}
	now := db.NewSnapshot()
	next := db.Metrics().Snapshots.EarliestSeqNum
	for _, table := range slices.Concat(levels...) {
		if table.LargestSeqNum >= next {
			err = fmt.Errorf("%w: its MANIFEST is behind its files", ErrDamaged)
		}
	}
	return errors.Join(err, now.Close())
}

// between ends all iterators, closes Pebble, and calls f before any reader goes on.
func (d *Disk) between(f func() error) error {
	defer d.gate.hurry()()
	d.endOpening()
	d.compacting.Lock()
	defer d.compacting.Unlock()
	d.mu.Lock()
	defer d.mu.Unlock()
	for it := range d.all {
		it.end()
	}
	clear(d.all)
	d.idle = nil
	if d.db != nil {
		if err := d.db.Close(); err != nil { // nothing is unwritten
			d.Logger.Debug("closing Pebble", "error", err)
		}
		d.db = nil
	}
	d.files.closeAbandoned()
	if err := f(); err != nil {
		return d.classify(err)
	}
	return nil
}

// Reopen ends all iterators, removes the files that only they still needed,
// and starts a new MANIFEST.
func (d *Disk) Reopen() error {
	return d.between(func() error {
		_ = d.files.change(d.forgetIncoming) // a failure here fails the opening
		return d.open()
	})
}

// forgetIncoming keeps a power loss from bringing back the files that have left
// incoming/, and with them values that have since been erased.
func (d *Disk) forgetIncoming() error {
	return errors.Join(d.FS.SyncDir(d.path("incoming")), d.FS.SyncDir(d.Dir))
}

// Openings counts how often Pebble has been opened.
func (d *Disk) Openings() uint64 { return d.openings.Load() }

// Reset ends all iterators, and replaces the database with an empty one.
func (d *Disk) Reset() error {
	err := d.between(func() error {
		_ = d.files.change(d.writeDamageMark) // each step is skipped once one has failed
		_ = d.files.RemoveAll(d.path("pebble"))
		_ = d.files.change(func() error { return d.FS.SyncDir(d.Dir) })
		_ = d.files.Remove(d.path("DAMAGED"))
		_ = d.files.change(d.forgetIncoming)
		d.damaged.Store(false)
		return d.open()
	})
	if err != nil {
		return d.Fail(err)
	}
	return nil
}

func (d *Disk) writeDamageMark() error { return vfs.WriteAtomic(d.FS, d.path("DAMAGED"), nil) }

// Close ends all iterators, and closes the database. It is safe twice.
func (d *Disk) Close() (err error) {
	_ = d.between(func() error {
		if d.lock == nil {
			return nil
		}
		if d.Damaged() {
			err = d.files.change(d.writeDamageMark)
		}
		err = errors.Join(err, d.lock.Close())
		d.lock = nil
		return nil
	})
	return err
}

// Compact pushes all keys to the lowest level, which drops every value that a
// later one has replaced.
func (d *Disk) Compact(ctx context.Context) error {
	defer d.gate.hurry()()
	d.compacting.RLock()
	defer d.compacting.RUnlock()
	if d.db == nil {
		return d.closedError()
	}
	// It would never get its turn while Pebble retries a compaction that keeps failing.
	whileOpen, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(d.opening, cancel)()
	switch err := d.db.Compact(whileOpen, []byte{0}, []byte{0xff, 0xff, 0xff, 0xff, 0xff}, false); {
	case err == nil || ctx.Err() != nil:
		return err
	case d.opening.Err() != nil:
		return d.closedError()
	default:
		return d.classify(err)
	}
}

func (d *Disk) closedError() error {
	if err := d.Err(); err != nil {
		return err
	}
	if d.Damaged() {
		return ErrDamaged
	}
	return fmt.Errorf("local state in %s: %w", d.Dir, driver.ErrClosed)
}

// Err returns the failure after which the disk changes no file, if there was
// one. Its owner then closes it, since Pebble would retry for ever.
func (d *Disk) Err() error {
	if err := d.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// Fail records a failure, and returns the first.
func (d *Disk) Fail(cause error) error {
	err := fmt.Errorf("local state in %s: %w: free or repair the disk, and open the log again; nothing committed is lost", d.Dir, cause)
	d.failure.CompareAndSwap(nil, &err)
	driver.Signal(d.Wake)
	driver.Signal(d.compacted)
	return d.Err()
}

// Damaged reports whether damage was found since the last Reset.
func (d *Disk) Damaged() bool { return d.damaged.Load() }

// MarkDamaged records that the files hold something wrong.
func (d *Disk) MarkDamaged(cause error) {
	if !d.damaged.Swap(true) {
		d.Logger.Warn("the local state is damaged, and will be restored from the changelogs", "dir", d.Dir, "cause", cause)
	}
	driver.Signal(d.Wake)
	driver.Signal(d.compacted)
}

// classify records an error of Pebble's as either damage or a failure.
func (d *Disk) classify(err error) error {
	if d.Err() == nil && (pebble.IsCorruptionError(err) || d.Damaged()) {
		d.MarkDamaged(err)
		return ErrDamaged
	}
	return d.Fail(err)
}

// logger gives Pebble's messages to slog, and keeps it from exiting.
type logger struct{ disk *Disk }

func (l logger) Infof(format string, args ...any) { l.log(slog.LevelDebug, format, args) }

func (l logger) Errorf(format string, args ...any) {
	level := slog.LevelWarn
	if l.disk.Err() != nil || l.disk.Damaged() { // the cause has been told, and these are its echoes
		level = slog.LevelDebug
	}
	l.log(level, format, args)
}

func (l logger) log(level slog.Level, format string, args []any) {
	if ctx := context.Background(); l.disk.Logger.Enabled(ctx, level) {
		l.disk.Logger.Log(ctx, level, fmt.Sprintf(format, args...), "from", "pebble")
	}
}

func (l logger) Fatalf(format string, args ...any) { _ = l.disk.Fail(fmt.Errorf(format, args...)) }
