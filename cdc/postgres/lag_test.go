package postgres

import (
	"testing"
	"time"
)

func TestLagCountsFromTheOldestSightingNotReached(t *testing.T) {
	at := func(seconds int64) time.Time { return time.Unix(seconds, 0) }
	l := lag{latest: sighting{at: at(0)}}
	expect := func(position LSN, now, wantBytes, wantSeconds int64) {
		t.Helper()
		if _, bytes, since := l.behind(position, at(now)); bytes != wantBytes || since != time.Duration(wantSeconds)*time.Second {
			t.Errorf("at %d after %d s: %d bytes and %v behind, want %d and %d s", position, now, bytes, since, wantBytes, wantSeconds)
		}
	}
	expect(0, 3, 0, 3) // a snapshot
	l.see(sighting{100, at(5)}, 50)
	l.see(sighting{300, at(10)}, 50)
	expect(50, 11, 250, 6)
	expect(100, 12, 200, 2)
	expect(300, 13, 0, 0)
	expect(300, 70, 0, 60) // the source is out of reach
}
