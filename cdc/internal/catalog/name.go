package catalog

import (
	"fmt"
	"regexp"
	"strings"
)

// A Name names a table, as the catalog spells it.
type Name struct {
	Schema string `json:"schema"`
	Table  string `json:"table"`
}

const identifier = `("(?:[^"\x00]|"")+"|[^".\x00]+)`

var qualified = regexp.MustCompile(`^(?:` + identifier + `\.)?` + identifier + `$`)

// ParseName reads a name as SQL does: what is not in double quotes is folded to
// lower case. The schema is public unless given.
func ParseName(text string) (Name, error) {
	m := qualified.FindStringSubmatch(text)
	if m == nil {
		return Name{}, fmt.Errorf(`%q is not a table's name: write SCHEMA.NAME, with double quotes as in SQL, such as public."Order Items"`, text)
	}
	if m[1] == "" {
		m[1] = "public"
	}
	return Name{unquote(m[1]), unquote(m[2])}, nil
}

func unquote(id string) string {
	if id[0] == '"' {
		return strings.ReplaceAll(id[1:len(id)-1], `""`, `"`)
	}
	return strings.Map(func(r rune) rune {
		if 'A' <= r && r <= 'Z' {
			return r + 'a' - 'A'
		}
		return r
	}, id)
}

// Quote returns an identifier for SQL.
func Quote(id string) string { return `"` + strings.ReplaceAll(id, `"`, `""`) + `"` }

// SQL returns the name for a statement.
func (n Name) SQL() string { return Quote(n.Schema) + "." + Quote(n.Table) }

var plain = regexp.MustCompile(`^[a-z_][a-z0-9_]*$`)

// String returns the name as ParseName reads it.
func (n Name) String() string {
	show := func(id string) string {
		if plain.MatchString(id) {
			return id
		}
		return Quote(id)
	}
	return show(n.Schema) + "." + show(n.Table)
}

// Topic returns SCHEMA.NAME, in which each byte that a topic's name cannot have
// is an underscore and two hexadecimal digits.
func (n Name) Topic() string {
	var topic []byte
	for _, c := range []byte(n.Schema + "." + n.Table) {
		if 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '.' || c == '_' || c == '-' {
			topic = append(topic, c)
		} else {
			topic = fmt.Appendf(topic, "_%02X", c)
		}
	}
	return string(topic)
}
