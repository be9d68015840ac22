package embedded

import (
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/weir/weir/changelog/internal/journal"
	"github.com/weir/weir/internal/segment"
	"github.com/weir/weir/internal/vfs"
)

// A Backup says what [Log.Backup] has written.
type Backup struct {
	Topics, Segments int
	Records, Bytes   int64
}

// A still is the log at one moment. Its segments are held open, so compaction
// can take their names and not their bytes.
type still struct {
	topics   int
	journal  journal.Entry
	segments []stillSegment
	files    map[fileID]*File
}

type stillSegment struct {
	journal.Segment
	id fileID
}

// Backup writes the log, as of one commit, to an empty folder as a log of its
// own. The commit point is the format file's rename: before it, the folder has
// a journal alone, which [Open] refuses. After an error it is empty again.
func (l *Log) Backup(ctx context.Context, fsys vfs.FS, dir string) (b Backup, err error) {
	lock, err := claimEmpty(fsys, dir)
	if err != nil {
		return b, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, empty(fsys, dir))
		}
		err = errors.Join(err, lock.Close())
	}()
	s := &still{files: map[fileID]*File{}}
	defer s.release(nil)
	for err = ErrChanged; errors.Is(err, ErrChanged); {
		err = s.take(ctx, l)
	}
	if err != nil {
		return b, err
	}
	return s.write(ctx, fsys, dir)
}

// claimEmpty makes a folder if need be, and takes its lock.
func claimEmpty(fsys vfs.FS, dir string) (io.Closer, error) {
	check := func() error {
		names, err := fsys.List(dir)
		if slices.ContainsFunc(names, func(name string) bool { return name != lockFile && name != "lost+found" }) {
			return fmt.Errorf("the folder is not empty, and a backup replaces nothing: name a new one: %w", fs.ErrExist)
		}
		return err
	}
	if err := vfs.MkdirDurable(fsys, dir); err != nil {
		return nil, err
	}
	if err := check(); err != nil { // before a lock file is made among somebody's own
		return nil, err
	}
	lock, err := fsys.Lock(filepath.Join(dir, lockFile))
	if err != nil {
		return nil, err
	}
	if err := check(); err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return lock, nil
}

// empty removes what a backup has written. The journal goes last, or a crash
// could leave segments that pass for a new log.
func empty(fsys vfs.FS, dir string) error {
	names, err := fsys.List(dir)
	for _, name := range names {
		if name != lockFile && name != journalFile && name != "lost+found" {
			err = errors.Join(err, fsys.RemoveAll(filepath.Join(dir, name)))
		}
	}
	if err != nil {
		return err
	}
	return fsys.RemoveAll(filepath.Join(dir, journalFile))
}

// take notes the log's state, and opens its segments. It fails with ErrChanged
// if one is replaced in between. The files stay open for the next try, so that
// one has only the new segments to open.
func (s *still) take(ctx context.Context, l *Log) error {
	s.segments = s.segments[:0]
	err := l.view(ctx, func() error {
		s.topics, s.journal = len(l.state.ByID), l.state.Snapshot()
		for _, t := range l.state.Topics() {
			for i := range t.Manifests {
				p := l.partition(t, i)
				for _, g := range t.Manifests[i].Segments {
					if g.Size > 0 {
						s.segments = append(s.segments, stillSegment{g, p.idOf(g)})
					}
				}
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	listed := map[fileID]bool{}
	for _, g := range s.segments {
		listed[g.id] = true
	}
	s.release(listed)
	for _, g := range s.segments {
		if f := s.files[g.id]; f != nil && f.handle != nil {
			f.carried = g.Carried
			continue
		}
		f, err := g.id.p.open(g.Segment)
		if err != nil {
			return err
		}
		s.files[g.id] = &f
	}
	return nil
}

// release closes the files, but for some.
func (s *still) release(keep map[fileID]bool) {
	for id, f := range s.files {
		if !keep[id] {
			_ = f.Close() // it was only read
			delete(s.files, id)
		}
	}
}

func (s *still) write(ctx context.Context, fsys vfs.FS, dir string) (Backup, error) {
	w, err := journal.Create(fsys, filepath.Join(dir, journalFile), s.journal)
	if err == nil {
		err = w.Close()
	}
	if err != nil {
		return Backup{}, err
	}
	b := Backup{Topics: s.topics, Segments: len(s.segments)}
	c := copier{fsys: fsys, out: bufio.NewWriterSize(nil, 1<<20)}
	for i, g := range s.segments {
		folder := filepath.Join(dir, g.id.p.name.String())
		err := c.copy(ctx, folder, s.files[g.id], g)
		if last := i+1 == len(s.segments) || s.segments[i+1].id.p != g.id.p; last && err == nil {
			err = fsys.SyncDir(folder)
		}
		if err != nil {
			return Backup{}, err
		}
		_ = s.files[g.id].Close() // which frees its disk, if it has been replaced
		b.Records, b.Bytes = b.Records+g.Records, b.Bytes+g.Size
	}
	if err := fsys.SyncDir(dir); err != nil {
		return Backup{}, err
	}
	// With an identity of its own, it is never taken for the original by a local
	// store, which may be ahead of it.
	return b, writeFormat(fsys, dir, rand.Text())
}

// A copier copies segments, and verifies them on the way.
type copier struct {
	fsys    vfs.FS
	scanner segment.Scanner
	out     *bufio.Writer
}

func (c *copier) copy(ctx context.Context, folder string, from *File, g stillSegment) (err error) {
	if err := c.fsys.MkdirAll(folder); err != nil {
		return err
	}
	to, err := c.fsys.Create(filepath.Join(folder, segment.Name(g.Base, segment.Log)))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, to.Close()) }()
	c.scanner.Reset(from, g.id.p.Path(g.Info), g.Info, 0)
	c.out.Reset(io.NewOffsetWriter(to, 0))
	for ctx.Err() == nil {
		b, err := c.scanner.Next()
		if errors.Is(err, io.EOF) {
			return errors.Join(c.out.Flush(), to.Sync())
		}
		if err == nil {
			_, err = c.out.Write(b)
		}
		if err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}
