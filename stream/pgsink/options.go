package pgsink

import "github.com/jackc/pgx/v5"

// An Option configures [NewTable] or [Func].
type Option func(*config)

type config struct{ schema string }

func configure(options []Option) (c config) {
	for _, option := range options {
		if option != nil {
			option(&c)
		}
	}
	return c
}

func (c config) qualify(table string) pgx.Identifier {
	if c.schema == "" {
		return pgx.Identifier{table}
	}
	return pgx.Identifier{c.schema, table}
}

// Schema names the schema of weir_sinks, and of a [Table]'s SQL table, so that a
// dump of it holds the rows together with their positions. By default the search
// path finds both, and weir_sinks is created in its first schema.
func Schema(name string) Option { return func(c *config) { c.schema = name } }
