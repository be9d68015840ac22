package stresstest

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/eventsource"
	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/table"
)

// A usage is what the process holds.
type usage struct{ heapMB, diskMB, files, goroutines float64 }

func measure(dir string) usage {
	runtime.GC()
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	u := usage{heapMB: float64(memory.HeapAlloc) / 1e6, files: float64(len(openFiles())), goroutines: float64(runtime.NumGoroutine())}
	// Files come and go during the walk, so its errors mean nothing.
	_ = filepath.WalkDir(dir, func(_ string, d fs.DirEntry, err error) error {
		if err == nil {
			if info, err := d.Info(); err == nil {
				u.diskMB += float64(info.Size()) / 1e6
			}
		}
		return nil
	})
	return u
}

func (u *usage) raise(to usage) {
	*u = usage{max(u.heapMB, to.heapMB), max(u.diskMB, to.diskMB), max(u.files, to.files), max(u.goroutines, to.goroutines)}
}

// TestSoak keeps rows, windows and aggregates beginning and ending, beside queries
// and compaction. It runs for a moment, to check its answers, unless told:
//
//	WEIR_SOAK=30m go test -race -timeout 0 -v -run Soak ./internal/stresstest
func TestSoak(t *testing.T) {
	length, long := time.Second, os.Getenv("WEIR_SOAK")
	if long != "" {
		var err error
		length, err = time.ParseDuration(long)
		check(t, err)
	}
	dir, ctx := leavesNothing(t), t.Context()
	log := openFolder(t, dir, changelog.MemoryBudget(16<<20))
	p, err := openPlant(ctx, log, eventsource.DropHistory(10*time.Second))
	check(t, err)
	check(t, log.AlterTopic(ctx, "events", changelog.TopicConfig{Retention: 2 * time.Minute}))

	busy, rest := context.WithCancel(ctx)
	var readers sync.WaitGroup
	defer readers.Wait()
	defer rest()
	for _, read := range []func() error{
		func() error { return last(drain(p.rows.All(busy))) },
		func() error { return last(drain(p.copy.All(busy))) },
		func() error { return last(p.counted(busy)) },
		func() error { return last(drain(p.app.View(p.counts).Watch(busy))) },
		func() error { return last(log.Explain(busy, "rows")) },
	} {
		readers.Go(func() {
			for clock.Sleep(busy, clock.System{}, 200*time.Millisecond) == nil {
				if err := read(); err != nil && busy.Err() == nil && !errors.Is(err, table.ErrBehind) {
					t.Error(err)
				}
			}
		})
	}

	var peaks [3]usage
	rounds, pace := 0, time.Tick(20*time.Millisecond)
	for start, sampled := time.Now(), time.Now(); time.Since(start) < length && !t.Failed(); rounds++ {
		<-pace
		account := fmt.Sprint("account-", rounds/10)
		check(t, p.work(ctx, rounds, account))
		check(t, p.rows.Delete(ctx, rowKey(rounds-liveRows)))
		check(t, log.Append(ctx, changelog.Record{Topic: "latest", Key: []byte(rowKey(rounds - 2*liveRows)), Tombstone: true}))
		if rounds%10 == 9 {
			check(t, last(p.accounts.Append(ctx, account, eventsource.AnyVersion, []int64{0})))
		}
		if time.Since(sampled) > length/300 {
			peaks[min(3*time.Since(start)/length, 2)].raise(measure(dir))
			sampled = time.Now()
		}
	}

	counted, err := p.counted(patient(t))
	check(t, err)
	rows, err := drain(p.rows.All(ctx))
	if err != nil || rows != min(rounds, liveRows) || counted != int64(rounds*eventsPerRound) {
		t.Errorf("after %d rounds there are %d rows, and %d events were counted: %v", rounds, rows, counted, err)
	}
	middle, end := peaks[1], peaks[2]
	t.Logf("%d rounds; peaks in each third: %+v", rounds, peaks)
	if long != "" && (end.heapMB > 1.25*middle.heapMB || end.diskMB > 1.25*middle.diskMB || end.files > 1.25*middle.files || end.goroutines > 1.25*middle.goroutines) {
		t.Error("the last third took more than 1.25 times what the middle third did")
	}
}
