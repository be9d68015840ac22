// Package catalog reads what PostgreSQL's catalog says of a table, and decides
// from it whether the table can be copied, and whether a copy is still right.
//
// Logical decoding sends no DDL, and some DDL changes rows without sending
// them. So a copy keeps a [Print] of its table, to compare with the catalog.
package catalog

import (
	"context"
	_ "embed"
	"encoding/json/v2"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/weir/weir/cdc/internal/pgtext"
)

//go:embed table.sql
var tableQuery string

// A Table is what the catalog said of a table at one moment.
type Table struct {
	Relations  []Relation      // the table, and then all its partitions
	Columns    []Column        // those that are copied
	Types      map[uint32]Type // of the columns, and those within them
	Published  *Published      // nil if the publication lacks the table
	Ancestors  []uint32        // the tables that it is a partition of
	MoneyScale int

	PrimaryKey  bool // whether it has one that is not deferrable, whatever its replica identity
	Readable    bool // its schema
	Owned       bool
	RowSecurity bool // whether policies hide rows from this user
}

// A Relation is a table or a partition.
type Relation struct {
	OID        uint32
	Name       Name
	Kind       string // pg_class.relkind
	Logged     bool
	File       uint32 // changes when the rows are rewritten or truncated
	Rows       int64  // an estimate
	Untouched  bool   // whether it is a partition that has never held a row
	Identity   string // pg_class.relreplident
	Key        []string
	Deferrable bool
}

// A Column is a column of a table.
type Column struct {
	Number    int
	Name      string
	Type      uint32
	Modifier  int32
	Generated bool
	Readable  bool
	Version   string // changes when the column is altered in any way
}

// A Type is a data type.
type Type struct {
	Base      uint32 // of a domain
	Element   uint32 // of an array
	Delimiter string // in an array of this type
	Output    string // the function that prints it
	Fields    string // of a composite
	Labels    map[uint32]string
}

// Published is how a publication sends a table.
type Published struct {
	Columns []string // nil before PostgreSQL 15, which sends all
	Filter  string
	Named   bool   // whether by name, and not among all tables or those of a schema
	Version string // changes when the publication is altered, or the table is added again
}

// ErrNoTable is wrapped by the error for a table that does not exist.
var ErrNoTable = errors.New("does not exist")

// Read describes a table as a publication sends it, or would.
func Read(ctx context.Context, conn *pgx.Conn, name Name, publication string) (*Table, error) {
	var data []byte
	err := conn.QueryRow(ctx, tableQuery, name.Schema, name.Table, publication).Scan(&data)
	if errors.Is(err, pgx.ErrNoRows) {
		return nil, missing(ctx, conn, name)
	}
	var t Table
	if err == nil {
		err = json.Unmarshal(data, &t, json.MatchCaseInsensitiveNames(true))
	}
	if err != nil {
		return nil, fmt.Errorf("reading the catalog for table %s: %w", name, err)
	}
	// PostgreSQL 15 lists generated columns as published, and does not send them.
	sendsGenerated := t.Published != nil && MajorVersion(conn) >= 18
	t.Columns = slices.DeleteFunc(t.Columns, func(c Column) bool {
		return c.Generated && !sendsGenerated || t.Published != nil && t.Published.Columns != nil && !slices.Contains(t.Published.Columns, c.Name)
	})
	return &t, nil
}

func missing(ctx context.Context, conn *pgx.Conn, name Name) error {
	var near Name
	err := conn.QueryRow(ctx, `
		SELECT n.nspname, c.relname FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
		WHERE lower(c.relname) = lower($1) AND c.relkind IN ('r', 'p') ORDER BY lower(n.nspname) <> lower($2), 1, 2 LIMIT 1`,
		name.Table, name.Schema).Scan(&near.Schema, &near.Table)
	remedy := "check its name, or leave it out"
	if err == nil {
		remedy = "did you mean " + near.String() + "?"
	}
	return fmt.Errorf("table %s %w in database %q: %s", name, ErrNoTable, conn.Config().Database, remedy)
}

// MajorVersion returns the server's version, such as 15.
func MajorVersion(conn *pgx.Conn) (major int) {
	_, _ = fmt.Sscanf(conn.PgConn().ParameterStatus("server_version"), "%d", &major) // zero is refused
	return major
}

// Root returns the table itself.
func (t *Table) Root() *Relation { return &t.Relations[0] }

// Partitioned reports whether the table's rows are in partitions.
func (t *Table) Partitioned() bool { return t.Root().Kind == "p" }

// Estimate is roughly how many rows the table has, or zero.
func (t *Table) Estimate() (rows int64) {
	for _, r := range t.Relations {
		if r.Kind == "r" {
			rows += r.Rows
		}
	}
	return rows
}

func (t *Table) column(name string) int {
	return slices.IndexFunc(t.Columns, func(c Column) bool { return c.Name == name })
}

// Encoder returns the encoder of a table that has passed Check.
func (t *Table) Encoder() *pgtext.Encoder {
	var names []string
	var types []pgtext.Type
	for _, c := range t.Columns {
		names, types = append(names, c.Name), append(types, t.resolve(c.Type))
	}
	var key []int
	for _, name := range t.Root().Key {
		key = append(key, t.column(name))
	}
	return pgtext.NewEncoder(names, types, key)
}

// kinds goes by a type's output function, which an extension's type has
// wherever it is installed.
var kinds = map[string]pgtext.Kind{
	"int2out": pgtext.Number, "int4out": pgtext.Number, "int8out": pgtext.Number, "oidout": pgtext.Number,
	"float4out": pgtext.Number, "float8out": pgtext.Number, "numeric_out": pgtext.Number,
	"boolout": pgtext.Bool, "byteaout": pgtext.Bytes, "json_out": pgtext.JSON, "jsonb_out": pgtext.JSON,
	"date_out": pgtext.Timestamp, "timestamp_out": pgtext.Timestamp, "timestamptz_out": pgtext.Timestamp,
	"timetz_out": pgtext.ZonedTime, "cash_out": pgtext.Money, "hstore_out": pgtext.Hstore,
}

func (t *Table) resolve(oid uint32) pgtext.Type {
	switch typ := t.Types[oid]; {
	case typ.Base != 0:
		return t.resolve(typ.Base)
	case typ.Element != 0:
		element := t.resolve(typ.Element)
		return pgtext.Type{Kind: pgtext.Array, Element: &element, Delimiter: (t.Types[typ.Element].Delimiter + ",")[0]}
	case kinds[typ.Output] == pgtext.Money:
		return pgtext.Type{Kind: pgtext.Money, Scale: t.MoneyScale}
	default:
		return pgtext.Type{Kind: kinds[typ.Output]}
	}
}

// CopySQL returns the statement that prints what the publication would send.
func (t *Table) CopySQL() string {
	var columns []string
	for _, c := range t.Columns {
		columns = append(columns, Quote(c.Name))
	}
	list, from := strings.Join(columns, ", "), t.Root().Name.SQL()
	filtered := t.Published != nil && t.Published.Filter != ""
	if !t.Partitioned() && !filtered && !slices.ContainsFunc(t.Columns, func(c Column) bool { return c.Generated }) {
		return fmt.Sprintf("COPY %s (%s) TO STDOUT", from, list)
	}
	if !t.Partitioned() {
		from = "ONLY " + from
	}
	if filtered {
		from += " WHERE " + t.Published.Filter // the server's own text
	}
	return fmt.Sprintf("COPY (SELECT %s FROM %s) TO STDOUT", list, from)
}
