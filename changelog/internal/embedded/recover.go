package embedded

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/weir/weir/changelog/internal/journal"
	"github.com/weir/weir/internal/formats"
	"github.com/weir/weir/internal/segment"
	"github.com/weir/weir/internal/vfs"
)

// ErrLocked means that the folder has a writer already.
var ErrLocked = errors.New("another writer has the log open")

type format struct {
	Version  int    `json:"format"`
	Identity string `json:"identity"`
}

func (l *Log) readFormat() (identity string, err error) {
	data, err := vfs.ReadFile(l.options.FS, l.path(formatFile))
	if err != nil {
		return "", err
	}
	if err := formats.CheckJSON("the log", data, formats.Log); err != nil {
		return "", err
	}
	var f format
	if json.Unmarshal(data, &f) != nil || f.Version < 1 || f.Identity == "" {
		return "", fmt.Errorf("%s is damaged: restore it from a backup", l.path(formatFile))
	}
	return f.Identity, nil
}

// recover takes the lock, and makes the files agree with the journal. It can be
// interrupted at any point.
func (l *Log) recover() (err error) {
	// A folder of a newer format is refused before anything is made in it.
	if _, err := l.readFormat(); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := vfs.MkdirDurable(l.options.FS, l.dir); err != nil {
		return err
	}
	if l.lock, err = l.options.FS.Lock(l.path(lockFile)); errors.Is(err, vfs.ErrLocked) {
		return fmt.Errorf("%w: close that one, or open the log read-only", ErrLocked)
	} else if err != nil {
		return err
	}
	if l.identity, err = l.readFormat(); errors.Is(err, fs.ErrNotExist) {
		return l.create()
	} else if err != nil {
		return err
	}
	if err := l.load(); err != nil {
		return err
	}
	if err := l.eachManifest((*Partition).redo); err != nil {
		return err
	}
	// Nothing is removed until the state that calls for it is surely durable.
	if err := l.checkpoint(); err != nil {
		return err
	}
	if err := l.eachManifest((*Partition).tidy); err != nil {
		return err
	}
	if err := l.removeSpools(); err != nil {
		return err
	}
	return l.sweep()
}

// create makes a new log. Its commit point is the format file's rename.
func (l *Log) create() error {
	if err := l.catchUp(); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if len(l.state.ByID) > 0 {
		return fmt.Errorf("%s is missing: the folder is a backup that never ended, or the file must be restored from one", l.path(formatFile))
	}
	if err := l.syncParents(); err != nil {
		return err
	}
	if err := l.checkpoint(); err != nil {
		return err
	}
	l.identity = rand.Text()
	return writeFormat(l.options.FS, l.dir, l.identity)
}

func writeFormat(fsys vfs.FS, dir, identity string) error {
	data, err := json.Marshal(format{formats.Log, identity})
	if err != nil {
		return err
	}
	return vfs.WriteAtomic(fsys, filepath.Join(dir, formatFile), append(data, '\n'))
}

// syncParents makes the whole path durable. An earlier attempt may have made any
// folder on it, and ended before syncing its name. It cannot have made one where
// nothing can be written.
func (l *Log) syncParents() error {
	for dir := filepath.Join(l.dir, ".."); ; dir = filepath.Dir(dir) {
		err := l.options.FS.SyncDir(dir)
		if vfs.Unwritable(err) || errors.Is(err, errors.ErrUnsupported) {
			return nil
		}
		if err != nil || dir == filepath.Dir(dir) {
			return err
		}
	}
}

func (l *Log) eachManifest(f func(*Partition, *journal.Manifest) error) error {
	for _, t := range l.state.Topics() {
		for i := range t.Manifests {
			if err := f(l.partition(t, i), &t.Manifests[i]); err != nil {
				return err
			}
		}
	}
	return nil
}

// redo writes the bytes that the journal carries into their segments again.
func (p *Partition) redo(m *journal.Manifest) error {
	for _, s := range m.Segments {
		for _, patch := range s.Carried {
			if err := p.writeAt(s.Base, patch.Data, patch.Position); err != nil {
				return err
			}
		}
	}
	return nil
}

// tidy finishes the swaps that were committed, and removes all that was not.
// It reads no segment: damage is for those who read it to report.
func (p *Partition) tidy(m *journal.Manifest) error {
	fsys := p.log.options.FS
	names, err := fsys.List(p.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	changed := false
	for _, name := range names {
		base, ending, ok := segment.ParseName(name)
		if !ok || err != nil || !strings.HasPrefix(ending, segment.Log) {
			continue
		}
		path := filepath.Join(p.dir, name)
		switch i, listed := m.Find(base); {
		case listed && ending == segment.Log:
			if m.Segments[i].Generation == 0 {
				err = p.cutBack(m.Segments[i].Info)
			}
		case listed && path == p.stagedPath(m.Segments[i]):
			changed, err = true, fsys.Rename(path, p.Path(m.Segments[i].Info))
		case ending == segment.Log || ending == segment.Cleaned || strings.HasSuffix(ending, stagedEnding):
			changed, err = true, fsys.Remove(path)
		}
	}
	if err == nil && changed {
		err = fsys.SyncDir(p.dir)
	}
	return err
}

// cutBack drops what a segment's file holds past info.Size.
func (p *Partition) cutBack(info segment.Info) error {
	stat, err := p.log.options.FS.Stat(p.Path(info))
	if errors.Is(err, fs.ErrNotExist) || err == nil && stat.Size() <= info.Size {
		return nil
	}
	if err != nil {
		return err
	}
	return p.useFile(info.Base, func(f vfs.File) error { return f.Truncate(info.Size) })
}

func (l *Log) removeSpools() error {
	names, err := l.options.FS.List(l.dir)
	for _, name := range slices.DeleteFunc(names, func(name string) bool {
		return !strings.HasPrefix(name, spoolPrefix) || !strings.HasSuffix(name, vfs.TempSuffix)
	}) {
		err = errors.Join(err, l.options.FS.Remove(l.path(name)))
	}
	return err
}
