package simtest

import (
	"bytes"
	"path"
	"strings"
	"sync"
	"time"

	"github.com/weir/weir/internal/vfs"
)

// erasures are the tokens that no file may hold.
type erasures struct {
	mu     sync.Mutex
	tokens []string // since the last life ended
}

// gone checks that tokens are in no file, now and after a power loss.
func (l *life) gone(tokens []string) {
	now, synced := l.fs.mem.Kill(), l.fs.mem.Crash(uint64(l.number))
	if l.remembers() {
		l.search(now, "", tokens)
		l.search(synced, " after a power loss", tokens)
		l.erased.mu.Lock()
		defer l.erased.mu.Unlock()
		l.erased.tokens = append(l.erased.tokens, tokens...)
	}
}

func (e *erasures) check(s *sim, disk *vfs.Mem) {
	s.search(disk, " when the life has ended", e.tokens)
	e.tokens = nil
}

func (s *sim) search(disk *vfs.Mem, when string, tokens []string) {
	if len(tokens) == 0 {
		return
	}
	for _, name := range s.filesIn(disk, logDir) {
		data, err := vfs.ReadFile(disk, name)
		s.must(err)
		for _, token := range tokens {
			if bytes.Contains(data, []byte(token)) {
				s.history.failf("P6: the erased value %s is in %s%s", token, name, when)
			}
		}
	}
}

// shrunk checks that compaction leaves a topic one record for each live key.
func (l *life) shrunk(topic string) error {
	for range 2 { // the first pass starts the tombstones' time
		if err := l.compact(topic); err != nil {
			return err
		}
		time.Sleep(3 * time.Second)
	}
	records, err := l.read(topic)
	if live := len(replay(records)); err == nil && len(records) != live {
		reasons, _ := l.log.Explain(l.ctx, topic)
		l.failf("P5, P7: %s keeps %d records for %d rows: %v", topic, len(records), live, reasons)
	}
	return err
}

// checkFiles checks that all those faults have left nothing on the disk but the topics.
func (l *life) checkFiles() {
	time.Sleep(time.Millisecond) // ends when all else is idle
	var listed, found int64
	topics, err := l.log.Topics(l.ctx)
	l.judge("listing the topics", err)
	for _, name := range topics {
		topic, err := l.log.Topic(l.ctx, name)
		l.judge("describing a topic", err)
		listed += topic.Bytes
	}
	for _, name := range l.filesIn(l.fs.mem, logDir) {
		info, err := l.fs.mem.Stat(name)
		switch {
		case err != nil || strings.HasPrefix(name, stateDir):
		case path.Ext(name) == ".log":
			found += info.Size()
		case path.Dir(name) != logDir || path.Ext(name) == vfs.TempSuffix:
			l.failf("P7: %s is left over", name)
		}
	}
	if found != listed {
		l.failf("P7: the segments take %d bytes, and the topics hold %d", found, listed)
	}
}
