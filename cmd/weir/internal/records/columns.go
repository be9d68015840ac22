package records

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/weir/weir/internal/lines"
)

// cellType is the JSON type of a whole column. Were it chosen cell by cell, a
// column of postcodes would be numbers in some rows and strings in others.
type cellType uint8

const (
	textCells   cellType = 0
	pointNumber cellType = 1 << iota // 1,234.5
	commaNumber                      // 1.234,5
	boolCells
)

// A number has no leading zero, which marks a code, and no plain space, which
// marks a telephone number.
var (
	pointPattern = regexp.MustCompile(`^[-−]?(0|[1-9]\d*|[1-9]\d{0,2}([,'’\x{A0}\x{202F}]\d{3})+)(\.\d+)?([eE][-+]?\d{1,3})?$`)
	commaPattern = regexp.MustCompile(`^[-−]?(0|[1-9]\d*|[1-9]\d{0,2}([.'’\x{A0}\x{202F}]\d{3})+)(,\d+)?([eE][-+]?\d{1,3})?$`)
	fromPoint    = strings.NewReplacer(",", "", "'", "", "’", "", "\u00a0", "", "\u202f", "", "−", "-")
	fromComma    = strings.NewReplacer(".", "", ",", ".", "'", "", "’", "", "\u00a0", "", "\u202f", "", "−", "-")
)

// signFirst rewrites the negative amounts of accounting, (5.25) and 5.25-. With
// no mark in it, such a cell is as likely a footnote or a code, and is left.
func signFirst(cell string) string {
	switch last := len(cell) - 1; {
	case !strings.ContainsAny(cell, ".,"):
	case cell[0] == '(' && cell[last] == ')':
		return "-" + cell[1:last]
	case cell[last] == '-':
		return "-" + cell[:last]
	}
	return cell
}

// typesOf returns every type that a cell, trimmed and not empty, could have.
func typesOf(cell string) (types cellType) {
	if cell[0] != '0' && strings.Trim(cell, "0123456789") == "" {
		return pointNumber | commaNumber
	}
	if strings.EqualFold(cell, "true") || strings.EqualFold(cell, "false") {
		return boolCells
	}
	if cell = signFirst(cell); pointPattern.MatchString(cell) {
		types |= pointNumber
	}
	if commaPattern.MatchString(cell) {
		types |= commaNumber
	}
	return types
}

// evidence is what one column's cells have shown.
type evidence struct {
	possible       cellType
	numbers, cells int
	marked         sighting // the first cell with a point or a comma
	unlike         sighting // the first cell that is no number, or none like those above it
}

type sighting struct {
	line int
	cell string
}

func (e *evidence) add(line int, cell string) {
	if cell = strings.TrimSpace(cell); cell == "" {
		return
	}
	types := typesOf(cell)
	e.cells++
	e.possible &= types
	if types&(pointNumber|commaNumber) != 0 {
		e.numbers++
	}
	if e.marked.line == 0 && strings.ContainsAny(cell, ".,") {
		e.marked = sighting{line, strings.Clone(cell)}
	}
	if e.unlike.line == 0 && e.possible&(pointNumber|commaNumber) == 0 {
		e.unlike = sighting{line, strings.Clone(cell)}
	}
}

// verdict returns the column's type, unless its numbers read differently under each decimal mark.
func (e *evidence) verdict(name string, delimiter rune) (cellType, error) {
	switch {
	case e.cells == 0:
		return pointNumber, nil // all null
	case e.possible != pointNumber|commaNumber:
		return e.possible, nil
	case e.marked.line == 0, delimiter == ',' && strings.Contains(e.marked.cell, "."):
		return pointNumber, nil
	}
	return 0, &lines.Error{Line: e.marked.line, Err: fmt.Errorf("in column %q, %s could be %s or %s: add --decimal . or --decimal , to say which mark is the decimal one, or --text %q",
		name, e.marked.cell, fromPoint.Replace(e.marked.cell), fromComma.Replace(e.marked.cell), name)}
}

// Survey reads CSV through, to find each column's type. It returns the options with which to [Read] it.
func Survey(in io.Reader, o Options) (Options, error) {
	text, err := open(in, o)
	if err != nil {
		return o, err
	}
	g, err := openGrid(text, o.Sheet)
	if err != nil {
		return o, err
	}
	if _, _, err := g.keyAndTime(o); err != nil {
		return o, err
	}
	ruledOut := map[rune]cellType{'.': commaNumber, ',': pointNumber}[o.Sheet.Decimal]
	columns := slices.Repeat([]evidence{{possible: (pointNumber | commaNumber | boolCells) &^ ruledOut}}, len(g.header))
	o.Sheet.types = make([]cellType, len(columns))
	kept := map[int]bool{}
	for _, name := range o.Sheet.Text {
		i, err := g.column(name, "--text")
		if err != nil {
			return o, err
		}
		kept[i] = true
	}
	err = g.each(func(cells []string) error {
		for i, cell := range cells {
			columns[i].add(g.line, cell)
		}
		return nil
	})
	if err != nil {
		return o, err
	}
	for i, e := range columns {
		name := g.header[i]
		if kept[i] {
			continue
		}
		if o.Sheet.types[i], err = e.verdict(name, g.rows.Comma); err != nil {
			return o, err
		}
		if o.Sheet.types[i] == textCells && 2*e.numbers >= e.cells && o.Note != nil {
			o.Note(fmt.Sprintf("column %q is read as text, not numbers, because line %d has %.40q", name, e.unlike.line, e.unlike.cell))
		}
	}
	return o, nil
}

func (g *grid) keyAndTime(o Options) (key, when int, err error) {
	if key, err = g.column(o.KeyField, "--key-field"); err == nil {
		when, err = g.column(o.TimeField, "--time-field")
	}
	return key, when, err
}

func readCSV(text *bufio.Reader, o Options, visit func(Record) error) error {
	g, err := openGrid(text, o.Sheet)
	if err != nil {
		return err
	}
	keyAt, timeAt, err := g.keyAndTime(o)
	if err != nil {
		return err
	}
	if len(o.Sheet.types) != len(g.header) {
		return g.fault(errors.New("the header has changed since the file was checked"))
	}
	objects := objectReader{Options: o}
	var object []byte
	return g.each(func(cells []string) error {
		var key []byte
		var when string
		object = append(object[:0], '{')
		for i, cell := range cells {
			if g.header[i] == "" {
				continue
			}
			if len(object) > 1 {
				object = append(object, ',')
			}
			object = append(quote(object, g.header[i]), ':')
			start := len(object)
			object = appendCell(object, o.Sheet.types[i], cell)
			if i == keyAt && filled(cell) {
				key = object[start:]
			}
			if i == timeAt {
				when = string(unquote(object[start:]))
			}
		}
		return objects.emit(append(object, '}'), key, when, visit)
	})
}

func appendCell(dst []byte, t cellType, cell string) []byte {
	trimmed := strings.TrimSpace(cell)
	switch {
	case t == textCells:
		return quote(dst, cell)
	case trimmed == "":
		return append(dst, "null"...)
	case t == boolCells:
		return append(dst, strings.ToLower(trimmed)...)
	case t == commaNumber:
		return append(dst, fromComma.Replace(signFirst(trimmed))...)
	}
	return append(dst, fromPoint.Replace(signFirst(trimmed))...)
}
