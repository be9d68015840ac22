package records

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/weir/weir/internal/lines"
)

// Sheet says how to read CSV.
type Sheet struct {
	Delimiter  rune     // 0 to take it from a "sep=" line, or from the header
	HeaderLine int      // the lines before it are passed over
	Decimal    rune     // '.' or ','; 0 to take it from each column's numbers
	Text       []string // the columns that stay text, whatever they hold

	types []cellType // of each column, from Survey
}

// delimiters are those that spreadsheets and databases export with.
const delimiters = ",;\t|"

const headerHint = "if the header is further down, add --header-line N; if the delimiter is not %q, add --delimiter"

// A grid is CSV with its header read.
type grid struct {
	rows    *csv.Reader
	limit   *rowLimit
	skipped int      // lines that rows never saw
	header  []string // an empty name is a column that must be empty
	line    int      // on which the last row began
}

func openGrid(text *bufio.Reader, sheet Sheet) (*grid, error) {
	sample, _ := text.Peek(text.Size())
	if bytes.IndexByte(sample, '\r') >= 0 && !bytes.Contains(unquoted(sample), []byte("\n")) {
		text = bufio.NewReaderSize(macLines{text}, text.Size())
	}
	g := &grid{limit: &rowLimit{r: text}}
	for {
		sample, _ = text.Peek(text.Size())
		first, _, _ := bytes.Cut(sample, []byte("\n"))
		named, isSep := strings.CutPrefix(strings.Trim(string(first), "\"\r"), "sep=")
		if isSep = isSep && named != ""; isSep {
			sheet.Delimiter = cmp.Or(sheet.Delimiter, []rune(named)[0])
		}
		if len(sample) == 0 || !isSep && g.skipped+1 >= sheet.HeaderLine && len(bytes.TrimSpace(first)) > 0 {
			break
		}
		if _, err := text.Discard(min(len(first)+1, len(sample))); err != nil {
			return nil, err
		}
		g.skipped++
	}
	g.rows = csv.NewReader(g.limit)
	g.rows.Comma = cmp.Or(sheet.Delimiter, sniffDelimiter(sample))
	g.rows.FieldsPerRecord, g.rows.ReuseRecord = -1, true
	// A header with a space after every delimiter was typed for the eye, and so are its rows.
	first, _, _ := strings.Cut(string(unquoted(sample)), "\n")
	delimiter := string(g.rows.Comma)
	g.rows.TrimLeadingSpace = strings.TrimSpace(delimiter) != "" && strings.Contains(first, delimiter) &&
		strings.Count(first, delimiter) == strings.Count(first, delimiter+" ")
	return g, g.readHeader()
}

// unquoted returns CSV with each quoted stretch reduced to one quote.
func unquoted(sample []byte) (out []byte) {
	for i, part := range bytes.Split(sample, []byte{'"'}) {
		if i%2 == 1 {
			part = []byte{'"'}
		}
		out = append(out, part...)
	}
	return out
}

// sniffDelimiter returns the delimiter that cuts the most rows into as many
// cells as the header. A header with none is one column, unless every later
// row has one: then it is a title, and the rows will be refused as too long.
func sniffDelimiter(sample []byte) rune {
	rows := slices.DeleteFunc(strings.Split(string(unquoted(sample)), "\n"), func(row string) bool { return strings.TrimSpace(row) == "" })
	best, bestScore := ',', 0
	for _, d := range delimiters {
		var inHeader, alike, with int
		for i, row := range rows {
			n := strings.Count(row, string(d))
			if i == 0 {
				inHeader = n
			}
			if n > 0 {
				with++
			}
			if n > 0 && n == inHeader {
				alike++
			}
		}
		score := alike<<20 + inHeader
		if score == 0 && with > len(rows)/2 {
			score = 1
		}
		if score > bestScore {
			best, bestScore = d, score
		}
	}
	return best
}

func (g *grid) readHeader() error {
	cells, err := g.read()
	if err != nil {
		return err
	}
	for _, cell := range cells {
		name := strings.TrimSpace(cell)
		if name != "" && slices.Contains(g.header, name) {
			return g.fault(fmt.Errorf("the header has two columns named %q: rename one", name))
		}
		g.header = append(g.header, name)
	}
	return nil
}

// read returns the next row that has anything in it, or nil at the end.
func (g *grid) read() ([]string, error) {
	for {
		g.limit.bytes = 0
		cells, err := g.rows.Read()
		var bad *csv.ParseError
		switch {
		case errors.As(err, &bad):
			g.line = g.skipped + bad.StartLine
			return nil, g.fault(fmt.Errorf(`%w: a cell with a quote in it is written in quotes, with that quote doubled, as in "5"" disk"`, bad.Err))
		case errors.Is(err, io.EOF):
			return nil, nil
		case err != nil:
			g.line++
			return nil, g.fault(err)
		}
		line, _ := g.rows.FieldPos(0)
		g.line = g.skipped + line
		if slices.ContainsFunc(cells, func(cell string) bool { return !utf8.ValidString(cell) }) {
			return nil, g.fault(errNotUTF8)
		}
		if slices.ContainsFunc(cells, filled) {
			return cells, nil
		}
	}
}

// filled reports whether a cell holds more than white space, or the mark with which DOS ends a file.
func filled(cell string) bool { return strings.TrimSpace(cell) != "" && cell != "\x1a" }

// each calls visit with every row below the header, as long as the header.
func (g *grid) each(visit func(cells []string) error) error {
	for {
		cells, err := g.read()
		if cells == nil {
			return err
		}
		// Files that were joined end to end repeat their header.
		if len(cells) > 1 && slices.EqualFunc(cells, g.header, func(cell, name string) bool { return strings.Trim(cell, " \ufeff") == name }) {
			continue
		}
		if err = g.checkShape(cells); err == nil {
			err = visit(append(cells, make([]string, max(len(g.header)-len(cells), 0))...)[:len(g.header)])
		}
		if err != nil {
			return g.fault(err)
		}
	}
}

func (g *grid) checkShape(cells []string) error {
	for i, cell := range cells {
		if (i >= len(g.header) || g.header[i] == "") && filled(cell) {
			return fmt.Errorf("cell %d, %.40q, has no name in the header: name the column, or quote a cell that holds the delimiter; "+headerHint, i+1, cell, g.rows.Comma)
		}
	}
	if len(cells) < len(g.header) && slices.ContainsFunc(g.header[len(cells):], filled) {
		return fmt.Errorf("the row has %d of the header's %d cells: complete it, or remove it if it is a note; "+headerHint, len(cells), len(g.header), g.rows.Comma)
	}
	return nil
}

// column returns the index of the column that a flag names, or -1 for no name.
func (g *grid) column(name, flag string) (int, error) {
	if name == "" || g.header == nil {
		return -1, nil
	}
	if i := slices.Index(g.header, name); i >= 0 {
		return i, nil
	}
	if i := slices.IndexFunc(g.header, func(other string) bool { return strings.EqualFold(other, name) }); i >= 0 {
		return i, nil
	}
	return 0, g.fault(fmt.Errorf("the header has no column %q, which %s names: it has %.300s; "+headerHint, name, flag, fmt.Sprintf("%q", g.header), g.rows.Comma))
}

func (g *grid) fault(err error) error { return &lines.Error{Line: g.line, Err: err} }

// rowLimit stops a quote that is never closed from reading a whole file into memory.
type rowLimit struct {
	r     io.Reader
	bytes int
}

func (l *rowLimit) Read(p []byte) (int, error) {
	n, err := l.r.Read(p)
	if l.bytes += n; l.bytes > lines.MaxBytes {
		return 0, fmt.Errorf("a quote is not closed, or %w", lines.ErrTooLong)
	}
	return n, err
}

// macLines reads text whose lines end in CR alone, as Excel's "CSV (Macintosh)" does.
type macLines struct{ r io.Reader }

func (m macLines) Read(p []byte) (int, error) {
	n, err := m.r.Read(p)
	for i, b := range p[:n] {
		if b == '\r' {
			p[i] = '\n'
		}
	}
	return n, err
}
