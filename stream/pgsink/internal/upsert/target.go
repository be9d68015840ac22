// Package upsert writes many changes to a SQL table with two statements.
//
// Each column travels as one array of text, which the server casts. Arrays of the
// columns' own types would not do for a column that is an array itself, or of a
// type that pgx does not know.
package upsert

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// A Target is a SQL table, with the statements that write it.
type Target struct {
	Name string // with its schema, as SQL spells it

	columns        []column // the key's come first
	keys           int
	upsert, delete string
}

type column struct {
	name string // quoted
	oid  uint32
	// cast is the type with no length and no domain. A cast to those would cut a
	// long value short, where an assignment refuses it.
	cast string
}

const describeTypes = `
	SELECT format('%I.%I', n.nspname, c.relname),
		ARRAY(SELECT format_type(t, -1) FROM unnest($2::oid[]) WITH ORDINALITY AS u(t, i) ORDER BY i)
	FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
	WHERE c.oid = $1::text::regclass`

// Describe looks up a table's columns, and checks that it can be written.
func Describe(ctx context.Context, tx pgx.Tx, table pgx.Identifier, keys, values []string) (*Target, error) {
	t := &Target{keys: len(keys)}
	for _, name := range slices.Concat(keys, values) {
		t.columns = append(t.columns, column{name: pgx.Identifier{name}.Sanitize()})
	}
	// The server describes a domain by its base type.
	described, err := tx.Conn().PgConn().Prepare(ctx, "", "SELECT "+list(t.columns, ", ", named)+" FROM "+table.Sanitize(), nil)
	if err != nil {
		return nil, err
	}
	var oids []uint32
	for _, field := range described.Fields {
		oids = append(oids, field.DataTypeOID)
	}
	var casts []string
	if err := tx.QueryRow(ctx, describeTypes, table.Sanitize(), oids).Scan(&t.Name, &casts); err != nil {
		return nil, err
	}
	for i := range t.columns {
		t.columns[i].oid, t.columns[i].cast = oids[i], casts[i]
	}
	t.compose()
	return t, t.check(ctx, tx)
}

func (t *Target) compose() {
	keys, values := t.columns[:t.keys], t.columns[t.keys:]
	action := "NOTHING"
	if len(values) > 0 {
		action = "UPDATE SET " + list(values, ", ", func(_ int, c column) string { return c.name + " = excluded." + c.name })
	}
	t.upsert = fmt.Sprintf("INSERT INTO %s AS t (%s) OVERRIDING SYSTEM VALUE SELECT %s FROM %s ON CONFLICT (%s) DO %s",
		t.Name, list(t.columns, ", ", named), list(t.columns, ", ", cell), unnest(t.columns), list(keys, ", ", named), action)
	t.delete = fmt.Sprintf("DELETE FROM %s AS t USING %s WHERE %s",
		t.Name, unnest(keys), list(keys, " AND ", func(i int, c column) string { return "t." + c.name + " = " + cell(i, c) }))
}

// check plans both statements, which finds a missing index or privilege before
// there is a row to write.
func (t *Target) check(ctx context.Context, tx pgx.Tx) error {
	none := slices.Repeat([]any{[]string{}}, len(t.columns))
	_, err := tx.Exec(ctx, "EXPLAIN "+t.upsert, none...)
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && refusal.Code == "42P10" {
		return fmt.Errorf("it needs a primary key or a unique index on just (%s): %w", list(t.columns[:t.keys], ", ", named), err)
	}
	if err == nil {
		_, err = tx.Exec(ctx, "EXPLAIN "+t.delete, none[:t.keys]...)
	}
	return err
}

func list(columns []column, separator string, item func(int, column) string) string {
	items := make([]string, len(columns))
	for i, c := range columns {
		items[i] = item(i, c)
	}
	return strings.Join(items, separator)
}

func named(_ int, c column) string { return c.name }
func cell(i int, c column) string  { return fmt.Sprintf("u.c%d::%s", i, c.cast) }

// unnest turns the parameters into rows. In a select list it streams them, where
// in FROM it would store them first.
func unnest(columns []column) string {
	return "(SELECT " + list(columns, ", ", func(i int, _ column) string { return fmt.Sprintf("unnest($%d::text[]) AS c%d", i+1, i) }) + ") AS u"
}
