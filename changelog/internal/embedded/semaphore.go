package embedded

import (
	"context"
	"errors"
	"sync"
)

// A semaphore is a lock that can be waited for in a select.
type semaphore chan struct{}

func newSemaphore() semaphore { return make(semaphore, 1) }

func (s semaphore) release() { <-s }

// acquireAll takes all the locks, in order, or none.
func acquireAll(ctx context.Context, locks []semaphore) error {
	if err := context.Cause(ctx); err != nil {
		return err
	}
	for i, s := range locks {
		select {
		case s <- struct{}{}:
		case <-ctx.Done():
			releaseAll(locks[:i])
			return context.Cause(ctx)
		}
	}
	return nil
}

func releaseAll(locks []semaphore) {
	for _, s := range locks {
		s.release()
	}
}

// maxParallelSyncs bounds the threads that one caller keeps waiting on the disk.
const maxParallelSyncs = 16

// inParallel runs all the syncs, and waits for them.
func inParallel(syncs []func() error) error {
	switch len(syncs) {
	case 0:
		return nil
	case 1:
		return syncs[0]()
	}
	var group sync.WaitGroup
	errs := make([]error, min(len(syncs), maxParallelSyncs))
	for worker := range errs {
		group.Go(func() {
			for i := worker; i < len(syncs) && errs[worker] == nil; i += len(errs) {
				errs[worker] = syncs[i]()
			}
		})
	}
	group.Wait()
	return errors.Join(errs...)
}
