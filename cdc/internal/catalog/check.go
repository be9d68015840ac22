package catalog

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Check says what must change before the table can be copied by user.
func (t *Table) Check(user string) error {
	root := t.Root()
	if root.Kind != "r" && root.Kind != "p" {
		return fmt.Errorf("%s is not a table, so PostgreSQL sends no changes for it: copy the tables that it is made from", root.Name)
	}
	var problems []error
	for _, r := range t.Relations {
		problems = append(problems, t.checkRelation(&r))
		if problems[0] != nil {
			break // its partitions would only repeat it
		}
	}
	for _, name := range root.Key {
		if t.column(name) < 0 {
			problems = append(problems, fmt.Errorf("table %s: the key's column %s is generated or not published, so it is not sent: publish it, or use a REPLICA IDENTITY index on other columns", root.Name, Quote(name)))
		}
	}
	if !t.Readable {
		problems = append(problems, fmt.Errorf("table %s cannot be read: run GRANT USAGE ON SCHEMA %s TO %s", root.Name, Quote(root.Name.Schema), Quote(user)))
	}
	if slices.ContainsFunc(t.Columns, func(c Column) bool { return !c.Readable }) {
		problems = append(problems, fmt.Errorf("table %s cannot be read: run GRANT SELECT ON %s TO %s", root.Name, root.Name, Quote(user)))
	}
	if t.RowSecurity {
		problems = append(problems, fmt.Errorf("table %s has row security, which would hide rows from the snapshot: run ALTER ROLE %s BYPASSRLS", root.Name, Quote(user)))
	}
	return errors.Join(problems...)
}

func (t *Table) checkRelation(r *Relation) error {
	root, what := t.Root(), "table "+r.Name.String()
	if r.OID != root.OID {
		what = fmt.Sprintf("partition %s of table %s", r.Name, root.Name)
	}
	switch {
	case r.Kind == "f":
		return fmt.Errorf("%s is a foreign table, so PostgreSQL sends no changes for it: detach it", what)
	case !r.Logged:
		return fmt.Errorf("%s is unlogged, so PostgreSQL sends no changes for it: run ALTER TABLE %s SET LOGGED", what, r.Name)
	case r.Identity == "n":
		return fmt.Errorf("%s has REPLICA IDENTITY NOTHING, so its own updates and deletes would fail once it is published: run ALTER TABLE %s REPLICA IDENTITY DEFAULT", what, r.Name)
	case len(r.Key) == 0 && r.Identity == "i":
		return fmt.Errorf("%s has lost the index of its replica identity, so its own updates and deletes would fail once it is published: run ALTER TABLE %s REPLICA IDENTITY DEFAULT", what, r.Name)
	case len(r.Key) == 0:
		return fmt.Errorf("%s has no primary key: add one, or run ALTER TABLE %s REPLICA IDENTITY USING INDEX with a unique index on columns that are NOT NULL", what, r.Name)
	case r.Deferrable:
		return fmt.Errorf("%s has a DEFERRABLE primary key, which does not tell rows apart within a transaction: make it NOT DEFERRABLE, or use REPLICA IDENTITY USING INDEX", what)
	case !slices.Equal(slices.Sorted(slices.Values(r.Key)), slices.Sorted(slices.Values(root.Key))):
		return fmt.Errorf("%s has the replica identity (%s), and the table has (%s): give both the same", what, strings.Join(r.Key, ", "), strings.Join(root.Key, ", "))
	}
	return nil
}

// BreaksWrites reports whether publishing the table makes the application's
// own updates and deletes fail.
func (t *Table) BreaksWrites() bool {
	return slices.ContainsFunc(t.Relations, func(r Relation) bool {
		return r.Kind == "r" && r.Identity != "f" && (r.Identity == "n" || len(r.Key) == 0 || r.Deferrable)
	})
}
