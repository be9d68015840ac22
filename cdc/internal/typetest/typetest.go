// Package typetest holds a table with every common column type, and the rows
// that a copy of it should have, however it is made.
package typetest

import (
	"fmt"
	"strings"
)

// Table is the table's name, and its copy's.
const Table = "public.all_types"

// A Column has three values: a usual one in row 1, an awkward one in row 2, and
// NULL in row 3.
type Column struct {
	Name, Type string
	SQL        [2]string // as text for a string literal
	JSON       [2]string // as a copy has them
}

func column(name, typ, usual, usualJSON, awkward, awkwardJSON string) Column {
	return Column{name, typ, [2]string{usual, awkward}, [2]string{usualJSON, awkwardJSON}}
}

// Columns follow the key, which is id.
var Columns = []Column{
	column("c_bool", "boolean", "t", "true", "f", "false"),
	column("c_int2", "smallint", "1", "1", "-32768", "-32768"),
	column("c_int4", "integer", "2", "2", "2147483647", "2147483647"),
	column("c_int8", "bigint", "3", "3", "9007199254740993", "9007199254740993"),
	column("c_float4", "real", "1.5", "1.5", "NaN", `"NaN"`),
	column("c_float8", "double precision", "0.30000000000000004", "0.30000000000000004", "-Infinity", `"-Infinity"`),
	column("c_decimal", "numeric(30,2)", "1.5", "1.50", "-1234567890123456789012345678.9", "-1234567890123456789012345678.90"),
	column("c_numeric", "numeric", "0.000001000", "0.000001000", "NaN", `"NaN"`),
	column("c_money", "money", "1234.5", "1234.50", "-0.07", "-0.07"),
	column("c_text", "text", "plain", `"plain"`, "é\t\"\\N\n<\x01", `"é\t\"\\N\n<\u0001"`),
	column("c_varchar", "varchar(9)", "NULL", `"NULL"`, "", `""`),
	column("c_char", "char(3)", "abc", `"abc"`, "a", `"a  "`),
	column("c_bytea", "bytea", `\x00ff`, `"AP8="`, "", `""`),
	column("c_date", "date", "2024-01-02", `"2024-01-02"`, "0044-03-15 BC", `"-0043-03-15"`),
	column("c_time", "time", "03:04:05.5", `"03:04:05.5"`, "00:00", `"00:00:00"`),
	column("c_timetz", "timetz", "03:04:05+00", `"03:04:05Z"`, "01:00:00.25+05:30", `"19:30:00.25Z"`),
	column("c_timestamp", "timestamp", "2024-01-02 03:04:05.123456", `"2024-01-02T03:04:05.123456"`, "infinity", `"infinity"`),
	column("c_timestamptz", "timestamptz", "2024-01-02 08:34:05.5+05:30", `"2024-01-02T03:04:05.5Z"`, "12345-01-01 00:00+00", `"+12345-01-01T00:00:00Z"`),
	column("c_interval", "interval", "1 day 02:00", `"P1DT2H"`, "-14 months 0.5 seconds", `"P-1Y-2MT0.5S"`),
	column("c_uuid", "uuid", "A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11", `"a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"`, "00000000000000000000000000000000", `"00000000-0000-0000-0000-000000000000"`),
	column("c_json", "json", `{"b": 1,  "a": [1.0]}`, `{"b":1,"a":[1.0]}`, `"a b"`, `"a b"`),
	column("c_jsonb", "jsonb", `{"b": 1, "a": 1.0}`, `{"a":1.0,"b":1}`, "12345678901234567890", "12345678901234567890"),
	column("c_inet", "inet", "192.0.2.1", `"192.0.2.1"`, "2001:db8::/32", `"2001:db8::/32"`),
	column("c_bit", "bit varying(8)", "101", `"101"`, "0", `"0"`),
	column("c_range", "int4range", "[1,3]", `"[1,4)"`, "empty", `"empty"`),
	column("c_enum", "mood", "glad", `"glad"`, "so so", `"so so"`),
	column("c_domain", "amount", "5", "5", "0", "0"),
	column("c_ints", "integer[]", "{1,NULL}", "[1,null]", "[0:1][1:1]={{1},{2}}", "[[1],[2]]"),
	column("c_texts", "text[]", `{a,NULL,"NULL","b \"c\""}`, `["a",null,"NULL","b \"c\""]`, "{}", "[]"),
	column("c_stamps", "timestamptz[]", `{"2024-01-02 03:04:05+00"}`, `["2024-01-02T03:04:05Z"]`, "{-infinity}", `["-infinity"]`),
}

// Create returns the statements that create the table, empty.
func Create() string {
	sql := "CREATE TYPE mood AS ENUM ('glad', 'so so'); CREATE DOMAIN amount AS integer; CREATE TABLE " + Table + " (id integer PRIMARY KEY"
	for _, c := range Columns {
		sql += ", " + c.Name + " " + c.Type
	}
	return sql + ")"
}

// Insert returns the statements that insert the three rows.
func Insert() (sql string) {
	for row := range 2 {
		sql += fmt.Sprintf("INSERT INTO %s VALUES (%d", Table, row+1)
		for _, c := range Columns {
			sql += ", '" + strings.ReplaceAll(c.SQL[row], "'", "''") + "'"
		}
		sql += "); "
	}
	return sql + "INSERT INTO " + Table + " VALUES (3)"
}

// Rows returns what a copy should hold, in the order of the keys.
func Rows() (rows []string) {
	for i := range 3 {
		row := fmt.Sprintf(`{"id":%d`, i+1)
		for _, c := range Columns {
			row += fmt.Sprintf(",%q:%s", c.Name, append(c.JSON[:], "null")[i])
		}
		rows = append(rows, row+"}")
	}
	return rows
}
