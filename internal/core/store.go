package core

import (
	"errors"
	"os"
	"sync"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/vfs"
)

// state is a log's local store, which is opened on first use.
type state struct {
	mu        sync.Mutex
	store     *store.Store
	temporary string // a folder to remove at the end
	closed    bool
}

// Store returns the local store. That of a read-only log, or of one with no
// state folder, is disposable.
func (l *Log) Store() (_ *store.Store, err error) {
	s := &l.state
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil, ErrClosed
	}
	if s.store != nil {
		return s.store, nil
	}
	o := store.Options{
		Dir: l.options.StateDir, FS: l.options.FS, Driver: l.driver,
		Budget: l.options.MemoryBudget, Clock: l.options.Clock, Logger: l.options.Logger, Restoring: l.telemetry.Restore,
	}
	switch {
	case o.Dir != "" && !l.driver.Traits().ReadOnly:
	case o.FS != vfs.OS:
		o.Dir, o.FS = "state", vfs.NewMem()
	default:
		if s.temporary == "" {
			if s.temporary, err = os.MkdirTemp("", "weir-state-"); err != nil {
				return nil, err
			}
		}
		o.Dir = s.temporary
	}
	s.store, err = store.Open(o)
	return s.store, err
}

// OpenedStore returns the store if it is open, and otherwise nil.
func (l *Log) OpenedStore() *store.Store {
	l.state.mu.Lock()
	defer l.state.mu.Unlock()
	return l.state.store
}

func (s *state) close() (err error) {
	s.mu.Lock()
	opened := s.store
	s.store, s.closed = nil, true
	s.mu.Unlock()
	if opened != nil {
		err = opened.Close()
	}
	if s.temporary != "" {
		err = errors.Join(err, vfs.OS.RemoveAll(s.temporary))
	}
	return err
}
