// Package records reads users' files as records, and writes records as the
// JSON Lines that it reads.
//
// It never guesses. Where a file could mean two things, the error names the
// line, the value and the flag that settles it.
package records

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"time"
	"unicode/utf8"

	"golang.org/x/text/encoding"

	"github.com/weir/weir/internal/display"
	"github.com/weir/weir/internal/lines"
	"github.com/weir/weir/internal/schema"
)

// A Record is what one line, object or row stands for. A nil Key or Value is null.
type Record struct {
	Key, Value []byte
	Time       time.Time // zero if the input gave none
	Headers    []Header
}

// A Header is a record's header. A nil Value is null.
type Header struct {
	Name  string
	Value []byte
}

// Format is the layout of an input.
type Format int

// The formats.
const (
	Envelopes Format = iota // a line has "key", "value" and so on
	Pairs                   // a line is a key, a separator and a value
	Objects                 // plain JSON objects, one after another or in an array
	CSV                     // a header, and a row for each object
	Messages                // a line is a JSON value, or a JSON key and value, as a consumer prints them
)

// Options say how to read an input.
type Options struct {
	Format   Format
	Encoding encoding.Encoding // of input with no byte-order mark; nil for UTF-8
	Topic    schema.Topic      // how to encode keys and values; zero for text keys and JSON values

	Separator   string // of Pairs
	EmptyIsNull bool   // of Pairs: an empty value is a tombstone

	KeyField, TimeField string // of Objects and CSV
	Times               Times

	Sheet Sheet // of CSV

	// Note, if not nil, is told what is worth a look but is no error.
	Note func(string)
}

// Read passes each record of in to visit, which may keep it. A fault in the
// input, or an error from visit, comes back as a *lines.Error. CSV is read
// with the columns that [Survey] found.
func Read(in io.Reader, o Options, visit func(Record) error) error {
	text, err := open(in, o)
	if err != nil {
		return err
	}
	switch o.Format {
	case Pairs:
		return readPairs(text, o, visit)
	case Objects:
		return readObjects(text, o, visit)
	case Messages:
		return readMessages(text, o, visit)
	case CSV:
		return readCSV(text, o, visit)
	default:
		return readEnvelopes(text, o, visit)
	}
}

// Sniff tells plain JSON objects from CSV. It returns a reader of all of in.
func Sniff(in io.Reader, e encoding.Encoding) (Format, io.Reader, error) {
	var seen bytes.Buffer
	text, err := lines.Text(io.TeeReader(in, &seen), e)
	if err != nil {
		return 0, nil, err
	}
	format := CSV
	if first := firstByte(text); first == '{' || first == '[' || first == 0 {
		format = Objects
	}
	return format, io.MultiReader(&seen, in), nil
}

// firstByte returns the first byte of text that is not white space, or 0, and consumes nothing.
func firstByte(text *bufio.Reader) byte {
	for n := 1; ; n++ {
		head, err := text.Peek(n)
		if err != nil {
			return 0
		}
		if b := head[n-1]; b != ' ' && b != '\t' && b != '\r' && b != '\n' {
			return b
		}
	}
}

var errNotUTF8 = errors.New("the text is not UTF-8: save the file as UTF-8, or name its encoding, as in --encoding windows-1252")

// open decodes in, and names the kinds of file that are mistaken for text.
func open(in io.Reader, o Options) (*bufio.Reader, error) {
	text, err := lines.Text(in, o.Encoding)
	if err != nil || o.Format == Pairs {
		return text, err
	}
	switch head, _ := text.Peek(text.Buffered()); {
	case bytes.HasPrefix(head, []byte("PK\x03\x04")), bytes.HasPrefix(head, []byte("\xd0\xcf\x11\xe0")):
		err = errors.New("this is a workbook or a zip archive, not text: save the sheet as CSV")
	case bytes.IndexByte(head[:min(len(head), 2)], 0) >= 0:
		err = errors.New("this looks like UTF-16 with no byte-order mark: add --encoding utf-16le or --encoding utf-16be")
	default:
		return text, nil
	}
	return nil, &lines.Error{Line: 1, Err: err}
}

func readPairs(text *bufio.Reader, o Options, visit func(Record) error) error {
	separator := []byte(o.Separator)
	return lines.Each(text, func(_ int, line []byte) error {
		key, value, ok := bytes.Cut(line, separator)
		if !ok {
			return fmt.Errorf("there is no %q between a key and a value", o.Separator)
		}
		var r Record
		var err error
		if r.Key, err = display.TypedKey(o.Topic.Key, string(key), display.Plain); err != nil {
			return fmt.Errorf("the key: %w", err)
		}
		if len(value) > 0 || !o.EmptyIsNull {
			if r.Value, err = display.TypedKey(o.Topic.Value, string(value), display.Plain); err != nil {
				return fmt.Errorf("the value: %w", err)
			}
		}
		return visit(r)
	})
}

// invalidJSON explains an error from parsing text.
func invalidJSON(text []byte, err error) error {
	switch {
	case !utf8.Valid(text):
		return errNotUTF8
	case errors.Is(err, io.ErrUnexpectedEOF):
		return fmt.Errorf("the JSON is cut short: %w", err)
	}
	return fmt.Errorf("this is not valid JSON: %w", err)
}
