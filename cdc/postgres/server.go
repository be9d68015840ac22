package postgres

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/weir/weir/cdc/internal/catalog"
	"github.com/weir/weir/internal/driver"
)

const (
	connectTimeout = 30 * time.Second
	// minVersion is the oldest PostgreSQL that has every setting used here.
	minVersion = 14
)

// The SQLSTATE codes that are told apart.
const (
	codeUndefined = "42704" // no such slot
	codeNotReady  = "55000" // the slot has lost its WAL
	codeInUse     = "55006" // another process holds the slot
)

// sessionSettings keep a role's or a database's defaults from cutting a
// snapshot short, or from hiding rows.
var sessionSettings = map[string]string{
	"statement_timeout":                   "0",
	"lock_timeout":                        "0",
	"idle_in_transaction_session_timeout": "0",
	"idle_session_timeout":                "0",
	"row_security":                        "off",
	"synchronous_commit":                  "local",
	"standard_conforming_strings":         "on",
	"jit":                                 "off", // compiling the catalog query would take a second each time
}

// pin sets parameters, in place of any other spelling of their names.
func pin(params, settings map[string]string) {
	for name, value := range settings {
		maps.DeleteFunc(params, func(other, _ string) bool { return strings.EqualFold(other, name) })
		params[name] = value
	}
}

// dial opens an ordinary connection.
func (j *job) dial(ctx context.Context) (*pgx.Conn, error) {
	conn, err := pgx.ConnectConfig(ctx, j.connect)
	if code(err) == codeUndefined {
		return nil, fmt.Errorf("%w: weir needs PostgreSQL %d or later, with no connection pool in between", err, minVersion)
	}
	return conn, err
}

// hangUp closes a connection, without waiting long for a server that is gone.
func hangUp(conn interface{ Close(context.Context) error }) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = conn.Close(ctx) // the socket is closed either way
}

// An origin says whose WAL a position is in.
type origin struct {
	System   string `json:"system"`
	Database uint32 `json:"database"`
	Timeline int32  `json:"timeline"`
}

// A server is what a session learns of the server when it starts.
type server struct {
	origin
	user          string
	flushed       LSN
	senderTimeout time.Duration
}

// checkServer says what must change before the server can be copied from.
func (j *job) checkServer(ctx context.Context, conn *pgx.Conn) (s server, err error) {
	var level string
	var standby, replicates bool
	var senders, timeout int64
	err = conn.QueryRow(ctx, `
		SELECT current_setting('wal_level'), pg_is_in_recovery(), current_setting('max_wal_senders')::int8,
			(SELECT setting::int8 FROM pg_settings WHERE name = 'wal_sender_timeout'),
			(SELECT oid FROM pg_database WHERE datname = current_database()), rolname,
			rolsuper OR rolreplication OR EXISTS (SELECT FROM pg_roles WHERE rolname = 'rds_replication' AND pg_has_role(oid, 'USAGE'))
		FROM pg_roles WHERE rolname = current_user`).Scan(&level, &standby, &senders, &timeout, &s.Database, &s.user, &replicates)
	if err != nil {
		return s, err
	}
	s.senderTimeout = time.Duration(timeout) * time.Millisecond
	var problems []error
	if level != "logical" {
		problems = append(problems, fmt.Errorf("the server has wal_level=%s: run ALTER SYSTEM SET wal_level = logical, and restart it", level))
	}
	if senders == 0 {
		problems = append(problems, errors.New("the server has max_wal_senders=0: run ALTER SYSTEM SET max_wal_senders = 10, and restart it"))
	}
	if standby {
		problems = append(problems, errors.New("the server is a standby: connect to the primary"))
	}
	if !replicates {
		problems = append(problems, fmt.Errorf("the user may not replicate: run ALTER ROLE %s REPLICATION", catalog.Quote(s.user)))
	}
	return s, errors.Join(problems...)
}

// A slot is what the server says of a replication slot.
type slot struct {
	confirmed    LSN
	active, lost bool
	fits         bool // whether it is a pgoutput slot in this database
}

// readSlot returns nil if there is none.
func (j *job) readSlot(ctx context.Context, conn *pgx.Conn) (*slot, error) {
	var s slot
	err := conn.QueryRow(ctx, `
		SELECT coalesce(confirmed_flush_lsn - '0/0', 0), active,
			coalesce(wal_status = 'lost' OR to_jsonb(s) ->> 'invalidation_reason' IS NOT NULL, false),
			coalesce(plugin = 'pgoutput' AND database = current_database(), false)
		FROM pg_replication_slots s WHERE slot_name = $1`, j.Slot).Scan((*uint64)(&s.confirmed), &s.active, &s.lost, &s.fits)
	if errors.Is(err, pgx.ErrNoRows) {
		return nil, nil
	}
	return &s, err
}

// gap says why the slot cannot go on from a position, or returns the empty string.
func (s *slot) gap(position LSN) string {
	switch {
	case s == nil:
		return "the replication slot is gone"
	case s.lost:
		return "the server has removed WAL that the replication slot needed (see max_slot_wal_keep_size)"
	case s.confirmed > position:
		// The server would start at the slot's position without a word.
		return fmt.Sprintf("the replication slot is at %s, past the copy's %s: it was created again or read by another, or the log is from a backup", s.confirmed, position)
	}
	return ""
}

// present returns a position that is past every commit so far, and that the
// stream is sure to reach.
func present(ctx context.Context, conn *pgx.Conn) (lsn LSN, err error) {
	// Only flushed WAL is sent. If some is not, an empty message makes this
	// statement's own commit flush it.
	err = conn.QueryRow(ctx, `
		SELECT CASE WHEN pg_current_wal_insert_lsn() = pg_current_wal_flush_lsn() THEN pg_current_wal_flush_lsn()
			ELSE pg_logical_emit_message(true, 'weir', '') END - '0/0'`).Scan((*uint64)(&lsn))
	return lsn, err
}

func code(err error) string {
	if e, ok := errors.AsType[*pgconn.PgError](err); ok {
		return e.Code
	}
	return ""
}

// errAgain is wrapped by an error after which a new session will do better.
var errAgain = errors.New("starting again")

// passing reports whether err may pass with time.
func passing(err error) bool {
	if c := code(err); len(c) == 5 {
		// Connections, rollbacks, resources, and an operator's intervention.
		return slices.Contains([]string{"08", "40", "53", "57"}, c[:2]) || c == codeInUse
	}
	_, network := errors.AsType[*net.OpError](err)
	_, connecting := errors.AsType[*pgconn.ConnectError](err)
	return network || connecting || pgconn.SafeToRetry(err) || pgconn.Timeout(err) ||
		slices.ContainsFunc([]error{errAgain, io.EOF, io.ErrUnexpectedEOF, os.ErrDeadlineExceeded, pgconn.ErrConnClosed, driver.ErrAborted, driver.ErrUnknown},
			func(target error) bool { return errors.Is(err, target) })
}
