package postgres

import (
	"bufio"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/weir/weir/cdc/internal/catalog"
	"github.com/weir/weir/cdc/internal/pgoutput"
)

// readBuffer is large enough that a snapshot or a backlog costs few system calls.
const readBuffer = 256 << 10

// A link is a replication connection.
type link struct {
	conn   *pgconn.PgConn
	buffer *bufio.Reader
	// silence, once streaming, is how long the server may leave pings unanswered.
	silence time.Duration

	socket net.Conn // set once streaming; one goroutine reads it, and any may write

	mu        sync.Mutex // guards writes to the socket, and confirmed
	confirmed LSN
}

func (j *job) openLink(ctx context.Context) (l *link, err error) {
	l = &link{}
	config := j.connect.Config.Copy()
	config.RuntimeParams["replication"] = "database"
	config.BuildFrontend = func(r io.Reader, w io.Writer) *pgproto3.Frontend {
		l.buffer = bufio.NewReaderSize(watchedReader{l, r}, readBuffer)
		return pgproto3.NewFrontend(l.buffer, w)
	}
	if l.conn, err = pgconn.ConnectConfig(ctx, config); err != nil {
		return nil, fmt.Errorf("opening a replication connection: %w", err)
	}
	return l, nil
}

// A watchedReader notices a server that has vanished without closing the connection.
type watchedReader struct {
	link *link
	io.Reader
}

func (r watchedReader) Read(p []byte) (int, error) {
	if l := r.link; l.socket != nil {
		_ = l.socket.SetReadDeadline(time.Now().Add(l.silence)) // a closed socket fails the read too
	}
	return r.Reader.Read(p)
}

// createSlot returns the position from which the slot streams, and the name of
// a snapshot of that same moment, which lasts until the link's next command.
// It waits for the transactions that are writing to end.
func (l *link) createSlot(ctx context.Context, name string, temporary bool) (at LSN, snapshot string, err error) {
	options := pglogrepl.CreateReplicationSlotOptions{Temporary: temporary, SnapshotAction: "EXPORT_SNAPSHOT", Mode: pglogrepl.LogicalReplication}
	made, err := pglogrepl.CreateReplicationSlot(ctx, l.conn, catalog.Quote(name), "pgoutput", options)
	if code(err) == "53400" {
		// With no %w, since waiting will not free one.
		return 0, "", fmt.Errorf("the server has no free replication slot (%s): drop one that is unused, or raise max_replication_slots", err.Error())
	}
	if err != nil {
		return 0, "", fmt.Errorf("creating replication slot %q: %w", name, err)
	}
	at, err = ParseLSN(made.ConsistentPoint)
	return at, made.SnapshotName, err
}

// start starts the stream. The connection is then read with receive alone.
func (l *link) start(ctx context.Context, slot, publication string, from LSN, silence time.Duration) error {
	names := "publication_names '" + strings.ReplaceAll(catalog.Quote(publication), "'", "''") + "'"
	options := pglogrepl.StartReplicationOptions{Mode: pglogrepl.LogicalReplication, PluginArgs: []string{"proto_version '1'", names}}
	if err := pglogrepl.StartReplication(ctx, l.conn, catalog.Quote(slot), pglogrepl.LSN(from), options); err != nil {
		return fmt.Errorf("reading replication slot %q: %w", slot, err)
	}
	l.socket, l.silence, l.confirmed = l.conn.Conn(), silence, from
	return nil
}

// receive returns the next message of the stream, valid until the next.
func (l *link) receive() ([]byte, error) {
	for {
		message, err := l.conn.Frontend().Receive()
		switch m := message.(type) {
		case nil:
			return nil, err
		case *pgproto3.CopyData:
			if len(m.Data) == 0 {
				return nil, pgoutput.ErrMalformed
			}
			return m.Data, nil
		case *pgproto3.ErrorResponse:
			return nil, pgconn.ErrorResponseToPgError(m)
		case *pgproto3.NoticeResponse:
			// From version 18, this is all that is said of changes that were dropped
			// because their publication could not be loaded.
			if m.Code == codeNotReady {
				return nil, pgconn.ErrorResponseToPgError((*pgproto3.ErrorResponse)(m))
			}
		case *pgproto3.CopyDone, *pgproto3.CommandComplete:
			return nil, fmt.Errorf("the server ended the stream: %w", io.EOF)
		}
	}
}

// idle reports whether all that has arrived has been received.
func (l *link) idle() bool { return l.conn.Frontend().ReadBufferLen() == 0 && l.buffer.Buffered() == 0 }

// confirm tells the server that it may forget all below a position, or below
// the last one if that is higher. A ping asks it for a keepalive in return.
// Any goroutine may call it.
func (l *link) confirm(durable LSN, ping bool) error {
	const postgresEpoch = 946684800_000000 // in Unix microseconds
	l.mu.Lock()
	defer l.mu.Unlock()
	l.confirmed = max(l.confirmed, durable)
	status := []byte{pglogrepl.StandbyStatusUpdateByteID}
	for range 3 { // written, flushed and applied
		status = binary.BigEndian.AppendUint64(status, uint64(l.confirmed))
	}
	status = append(binary.BigEndian.AppendUint64(status, uint64(time.Now().UnixMicro()-postgresEpoch)), 0)
	if ping {
		status[len(status)-1] = 1
	}
	message, err := (&pgproto3.CopyData{Data: status}).Encode(nil)
	if err == nil {
		_, err = l.socket.Write(message)
	}
	return err
}
