package postgres

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/zeebo/xxh3"

	"github.com/weir/weir/cdc/internal/catalog"
	"github.com/weir/weir/cdc/internal/pgtext"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/settings"
	"github.com/weir/weir/table"
)

// Config says what to copy. DSN and Tables are all that is required.
type Config struct {
	// DSN is a connection string, as a URL or as keywords. What it leaves out
	// comes from the PG environment variables and the password file.
	DSN string
	// Tables are names as in SQL: public.orders, or sales."Order Items". One
	// that is new since the last run is copied while the others keep their place.
	Tables []string

	// Slot names the replication slot, and the position that the log keeps for
	// it. The default is weir_ and a hash of the log's identity, so a log that
	// copies from several databases needs a name for each.
	Slot string
	// Publication names an existing publication to read, with its column lists
	// and row filters. weir never alters or drops it. By default weir keeps one
	// of its own, named after the slot, for which the user must own the tables.
	Publication string

	// Partitions is the number of partitions of each topic. The default is one,
	// or what an existing topic has.
	Partitions int
	// TopicSettings are settings for new topics, under Kafka's names.
	TopicSettings map[string]string

	// Resnapshot takes a new snapshot of every table at the start. It is needed
	// to go on from another server or database than before.
	Resnapshot bool
	// StopIfStale makes a lost slot or a schema change stop the copier with
	// [ErrStale]. By default it logs a warning and takes a new snapshot, which
	// costs the source a read of each table concerned.
	StopIfStale bool

	// OnSnapshot, if not nil, is told how many rows of each table have been read.
	// The total is from the server's statistics. Calls come one at a time, and hold
	// the snapshot up.
	OnSnapshot func(table.Progress)
}

// An LSN is a position in PostgreSQL's write-ahead log.
type LSN uint64

// ParseLSN reads an LSN as PostgreSQL prints it, such as 16/B374D848.
func ParseLSN(text string) (LSN, error) {
	if !lsnText.MatchString(text) {
		return 0, fmt.Errorf("%.40q is not an LSN, such as 16/B374D848", text)
	}
	lsn, err := pglogrepl.ParseLSN(text)
	return LSN(lsn), err
}

var lsnText = regexp.MustCompile(`^[[:xdigit:]]{1,8}/[[:xdigit:]]{1,8}$`)

// String returns the LSN as PostgreSQL prints it.
func (l LSN) String() string { return pglogrepl.LSN(l).String() }

// MarshalText returns what String does.
func (l LSN) MarshalText() ([]byte, error) { return []byte(l.String()), nil }

// UnmarshalText reads what [ParseLSN] does.
func (l *LSN) UnmarshalText(text []byte) (err error) {
	*l, err = ParseLSN(string(text))
	return err
}

// Topic returns the name of the topic that holds a table's copy: SCHEMA.NAME,
// without quotes. A byte that a topic's name cannot have is written as an
// underscore and two hexadecimal digits, so a space is _20.
func Topic(table string) (string, error) {
	name, err := catalog.ParseName(table)
	if err != nil {
		return "", err
	}
	return name.Topic(), settings.CheckTopicName(name.Topic())
}

// A job is a Config that has been checked and filled in, with its log.
type job struct {
	Config
	log      *core.Log
	connect  *pgx.ConnConfig
	tables   []catalog.Name
	borrowed bool // whether the publication is the user's
}

var slotName = regexp.MustCompile(`^[a-z0-9_]{1,63}$`)

func newJob(log *core.Log, c Config) (*job, error) {
	j := &job{Config: c, log: log, borrowed: c.Publication != ""}
	j.Slot = cmp.Or(c.Slot, fmt.Sprintf("weir_%016x", xxh3.HashString(log.Driver().Traits().Identity)))
	j.Publication = cmp.Or(c.Publication, j.Slot)
	if !slotName.MatchString(j.Slot) {
		return nil, fmt.Errorf("%q cannot name a slot: use up to 63 lower-case letters, digits and underscores", j.Slot)
	}
	if j.OnSnapshot == nil {
		j.OnSnapshot = func(table.Progress) {}
	}
	byTopic := map[string]catalog.Name{}
	for _, table := range c.Tables {
		topic, err := Topic(table)
		if err != nil {
			return nil, err
		}
		name, _ := catalog.ParseName(table) // Topic has parsed it
		if other, taken := byTopic[topic]; !taken {
			byTopic[topic], j.tables = name, append(j.tables, name)
		} else if other != name {
			return nil, fmt.Errorf("tables %s and %s would share the topic %q: rename one, or copy it to another log", other, name, topic)
		}
	}
	if c.DSN == "" {
		return nil, errors.New("no connection string was given, such as postgres://user@host/database")
	}
	var err error
	if j.connect, err = pgx.ParseConfig(c.DSN); err != nil {
		return nil, err
	}
	j.connect.ConnectTimeout = cmp.Or(j.connect.ConnectTimeout, connectTimeout)
	j.connect.Database = cmp.Or(j.connect.Database, j.connect.User)
	j.connect.BuildFrontend = func(r io.Reader, w io.Writer) *pgproto3.Frontend {
		return pgproto3.NewFrontend(bufio.NewReaderSize(r, readBuffer), w)
	}
	pin(j.connect.RuntimeParams, pgtext.Settings())
	pin(j.connect.RuntimeParams, sessionSettings)
	j.connect.RuntimeParams["application_name"] = cmp.Or(j.connect.RuntimeParams["application_name"], "weir")
	delete(j.connect.RuntimeParams, "replication")
	return j, nil
}
