package changelog

import (
	"context"
	"errors"
	"fmt"

	"github.com/weir/weir/changelog/internal/embedded"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/vfs"
)

// BackedUp is what [Log.Backup] has written.
type BackedUp struct {
	Topics   int   `json:"topics"`
	Segments int   `json:"segments"`
	Records  int64 `json:"records"`
	Bytes    int64 `json:"bytes"`
}

// Backup writes an embedded log to a new or empty folder, as of one commit:
// every topic, record and cursor, at the same offsets. Writes and compaction go
// on meanwhile, and the log may be a [ReadOnly] one beside its writer.
//
// To restore, [Open] the folder or a copy of it. Tables are rebuilt from their
// changelogs, and apps go on exactly from that commit.
//
// The backup is durable when it returns, and every checksum has been verified.
// One that failed leaves the folder empty, and one that was killed does not open.
func (l *Log) Backup(ctx context.Context, dir string) (BackedUp, error) {
	d, ok := core.As[*embedded.Log](l.core())
	switch {
	case !ok:
		return BackedUp{}, fmt.Errorf("%w: Backup needs an embedded log: on Kafka the brokers keep replicas, and Copy writes topics to a folder", errors.ErrUnsupported)
	case dir == "":
		return BackedUp{}, errors.New("a backup needs the name of a folder")
	}
	b, err := d.Backup(ctx, vfs.OS, dir)
	if err != nil {
		return BackedUp{}, fmt.Errorf("backing up to %s: %w", dir, err)
	}
	return BackedUp(b), nil
}
