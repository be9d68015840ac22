package core

import (
	"context"

	"github.com/weir/weir/internal/driver"
)

// maxIdleWriters bounds the writers kept for later commits. On Kafka, each has
// connections and a transactional ID.
const maxIdleWriters = 16

// Commit commits through a writer with no ID. Concurrent calls each have a
// writer of their own, so that they can share a sync.
func (l *Log) Commit(ctx context.Context, c driver.Commit) (receipt driver.Receipt, err error) {
	var w driver.Writer
	select {
	case w = <-l.idle:
	default:
		if w, err = l.driver.Writer(ctx, ""); err != nil {
			return receipt, err
		}
	}
	if receipt, err = w.Commit(ctx, c); err != nil || !l.keep(w) {
		w.Close()
	}
	return receipt, err
}

func (l *Log) keep(w driver.Writer) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closing || len(l.idle) == cap(l.idle) {
		return false
	}
	l.idle <- w
	return true
}

func (l *Log) closeIdle() {
	for {
		select {
		case w := <-l.idle:
			w.Close()
		default:
			return
		}
	}
}
