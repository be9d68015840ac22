package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/weir/weir/cdc/internal/catalog"
)

// ownComment marks a publication that weir made, and so may alter and drop.
const ownComment = "Made by weir, which alters it as its tables change."

// A publication is what the server says of one.
type publication struct {
	own, complete, viaRoot bool
	members                []catalog.Name
}

// readPublication returns nil if there is none.
func (j *job) readPublication(ctx context.Context, conn *pgx.Conn) (*publication, error) {
	var p publication
	err := conn.QueryRow(ctx, `
		SELECT obj_description(p.oid, 'pg_publication') IS NOT DISTINCT FROM $2,
			pubinsert AND pubupdate AND pubdelete AND pubtruncate, pubviaroot,
			(SELECT json_agg(json_build_object('schema', n.nspname, 'table', c.relname))
			FROM pg_publication_rel r JOIN pg_class c ON c.oid = r.prrelid JOIN pg_namespace n ON n.oid = c.relnamespace
			WHERE r.prpubid = p.oid)
		FROM pg_publication p WHERE pubname = $1`, j.Publication, ownComment).Scan(&p.own, &p.complete, &p.viaRoot, &p.members)
	if errors.Is(err, pgx.ErrNoRows) {
		return nil, nil
	}
	return &p, err
}

// readTables describes the tables, and says what must change in any of them.
// With an error, some may be nil.
func (j *job) readTables(ctx context.Context, conn *pgx.Conn) ([]*catalog.Table, error) {
	tables := make([]*catalog.Table, len(j.tables))
	byOID := map[uint32]catalog.Name{}
	var problems []error
	for i, name := range j.tables {
		t, err := catalog.Read(ctx, conn, name, j.Publication)
		if err == nil {
			tables[i], byOID[t.Root().OID], err = t, name, t.Check(j.connect.User)
		} else if !errors.Is(err, catalog.ErrNoTable) {
			return nil, err
		}
		problems = append(problems, err)
	}
	for _, t := range tables {
		for i := 0; t != nil && i < len(t.Ancestors); i++ {
			if whole, ok := byOID[t.Ancestors[i]]; ok {
				problems = append(problems, fmt.Errorf("table %s is a partition of %s, whose copy has its rows: leave one of them out", t.Root().Name, whole))
			}
		}
	}
	return tables, errors.Join(problems...)
}

// checkPublication says why the publication, which may be nil, cannot be made
// to send the tables.
func (j *job) checkPublication(p *publication, tables []*catalog.Table) error {
	name := catalog.Quote(j.Publication)
	switch {
	case p == nil && j.borrowed:
		return fmt.Errorf("publication %s does not exist: run CREATE PUBLICATION %s FOR TABLE ... WITH (publish_via_partition_root), or name none", name, name)
	case p != nil && !j.borrowed && !p.own:
		return fmt.Errorf("publication %s exists, and weir did not make it: give it as the publication to read, or choose another slot name", name)
	case p != nil && !p.complete:
		return fmt.Errorf("publication %s leaves some changes out: run ALTER PUBLICATION %s SET (publish = 'insert, update, delete, truncate')", name, name)
	}
	var problems []error
	for _, t := range tables {
		switch table := t.Root().Name; {
		case p != nil && !p.viaRoot && t.Partitioned():
			problems = append(problems, fmt.Errorf("table %s is partitioned: run ALTER PUBLICATION %s SET (publish_via_partition_root)", table, name))
		case t.Published != nil:
		case j.borrowed:
			problems = append(problems, fmt.Errorf("table %s is not published: run ALTER PUBLICATION %s ADD TABLE %s", table, name, table))
		case t.Partitioned() && !t.PrimaryKey:
			problems = append(problems, fmt.Errorf("table %s has no primary key, and a new partition would not inherit its replica identity, so updates would fail once it is published: add one, or create a publication, and name that", table))
		case !t.Owned:
			problems = append(problems, fmt.Errorf("only its owner can publish table %s: connect as the owner, or have the owner create a publication, and name that", table))
		}
	}
	return errors.Join(problems...)
}

// publish makes weir's own publication, which may be nil, hold just the tables.
func (j *job) publish(ctx context.Context, conn *pgx.Conn, p *publication) error {
	name := catalog.Quote(j.Publication)
	var sql []string
	if p == nil {
		p = &publication{}
		sql = append(sql, "CREATE PUBLICATION "+name+" WITH (publish_via_partition_root = true)",
			"COMMENT ON PUBLICATION "+name+" IS '"+ownComment+"'")
	}
	for _, table := range p.members {
		if !slices.Contains(j.tables, table) {
			sql = append(sql, "ALTER PUBLICATION "+name+" DROP TABLE ONLY "+table.SQL())
		}
	}
	for _, table := range j.tables {
		if !slices.Contains(p.members, table) {
			// ONLY leaves out tables that inherit from it, whose keys are unchecked.
			sql = append(sql, "ALTER PUBLICATION "+name+" ADD TABLE ONLY "+table.SQL())
		}
	}
	if len(sql) == 0 {
		return nil
	}
	if _, err := conn.Exec(ctx, strings.Join(sql, "; ")); err != nil {
		return fmt.Errorf("setting up publication %s, for which the user needs CREATE on the database: %w", name, err)
	}
	return nil
}

// withdraw takes the tables that have lost their replica identity out of weir's
// own publication, where they would make the application's updates fail.
func (j *job) withdraw(ctx context.Context, conn *pgx.Conn, tables []*catalog.Table) (err error) {
	for _, t := range tables {
		if t != nil && t.Published != nil && t.BreaksWrites() {
			_, failure := conn.Exec(ctx, "ALTER PUBLICATION "+catalog.Quote(j.Publication)+" DROP TABLE ONLY "+t.Root().Name.SQL())
			err = errors.Join(err, failure)
		}
	}
	return err
}
