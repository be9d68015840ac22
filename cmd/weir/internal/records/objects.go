package records

import (
	"bufio"
	"bytes"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/weir/weir/internal/display"
	"github.com/weir/weir/internal/lines"
)

// readObjects reads objects that follow one another, on one line each or on
// many, and arrays of objects. It holds one object in memory at a time.
func readObjects(text *bufio.Reader, o Options, visit func(Record) error) error {
	in := &lineCounter{r: text}
	decoder := jsontext.NewDecoder(in)
	objects := objectReader{Options: o}
	for {
		kind := decoder.PeekKind()
		line := in.skipTo(decoder.InputOffset())
		var err error
		if kind == ']' || kind == '[' && decoder.StackDepth() == 0 {
			if _, err = decoder.ReadToken(); err == nil {
				continue
			}
		}
		var object jsontext.Value
		if err == nil {
			object, err = decoder.ReadValue()
		}
		var syntax *jsontext.SyntacticError
		switch {
		case errors.As(err, &syntax):
			return in.blame(line, syntax)
		case errors.Is(err, io.EOF):
			return nil
		case errors.Is(err, lines.ErrTooLong):
			err = lines.ErrTooLong
		case err != nil:
		case kind == 'n' && o.Format == Messages:
			err = visit(Record{})
		case kind != '{':
			err = fmt.Errorf("%.40s is not a JSON object", object)
		default:
			err = objects.read(object, visit)
		}
		if err != nil {
			return &lines.Error{Line: line, Err: err}
		}
	}
}

// A lineCounter turns offsets in what was read through it into line numbers.
type lineCounter struct {
	r        io.Reader
	pending  []byte // read, from offset on
	offset   int64
	newlines int // before offset
}

func (c *lineCounter) Read(p []byte) (int, error) {
	n, err := c.r.Read(p[:min(len(p), 1<<20)])
	if c.pending = append(c.pending, p[:n]...); len(c.pending) > lines.MaxBytes {
		return 0, lines.ErrTooLong
	}
	return n, err
}

// skipTo forgets what lies before the first value at or after offset, and returns that value's line.
func (c *lineCounter) skipTo(offset int64) int {
	rest := bytes.TrimLeft(c.pending[max(offset-c.offset, 0):], " \t\r\n,")
	passed := c.pending[:len(c.pending)-len(rest)]
	c.newlines += bytes.Count(passed, []byte("\n"))
	c.pending, c.offset = rest, c.offset+int64(len(passed))
	return c.newlines + 1
}

// blame places a syntax error in the value that begins on the line start.
func (c *lineCounter) blame(start int, syntax *jsontext.SyntacticError) error {
	at := min(max(int(syntax.ByteOffset-c.offset), 0), len(c.pending))
	line := start + bytes.Count(bytes.TrimRight(c.pending[:at], " \t\r\n"), []byte("\n"))
	atFault, _, _ := bytes.Cut(c.pending[at:], []byte{'"'})
	err := invalidJSON(atFault, syntax.Err)
	if line > start {
		err = fmt.Errorf("%w, in the object that begins on line %d", err, start)
	}
	return &lines.Error{Line: line, Err: err}
}

// An objectReader makes records of plain objects.
type objectReader struct {
	Options
	splitter splitter
	noted    bool
}

func (o *objectReader) read(object []byte, visit func(Record) error) error {
	key, err := o.find(object, o.KeyField, "--key-field")
	if err != nil {
		return err
	}
	when, err := o.find(object, o.TimeField, "--time-field")
	if err != nil {
		return err
	}
	return o.emit(object, key, string(unquote(when)), visit)
}

// emit passes on an object, given the JSON of its key and the text of its time.
func (o *objectReader) emit(object, key []byte, when string, visit func(Record) error) (err error) {
	var r Record
	if !isNull(key) {
		if r.Key, err = display.ParseKey(o.Topic.Key, key, display.Plain); err != nil {
			return fmt.Errorf("the key: %w", err)
		}
	}
	if o.TimeField != "" {
		if r.Time, err = o.Times.parse(when); err != nil {
			return fmt.Errorf("field %q: %w", o.TimeField, err)
		}
		if ms := r.Time.UnixMilli(); ms < leastSeconds && o.Times.Layout == "" && o.Note != nil && !o.noted {
			o.noted = true
			o.Note(fmt.Sprintf("the time %s is read as %s: if that is wrong, add --time-format", when, r.Time.UTC().Format(time.RFC3339Nano)))
		}
	}
	if r.Value, err = display.ParseValue(o.Topic.Value, object, display.Plain); err != nil {
		return err
	}
	return visit(r)
}

// find returns the member of that name, or else the nested one that its dots lead to.
func (o *objectReader) find(object []byte, path, flag string) (json []byte, err error) {
	if path == "" {
		return nil, nil
	}
	for rest := path; ; {
		var inner []byte
		outer, after, _ := strings.Cut(rest, ".")
		err := o.splitter.split(object, func(name, value []byte) error {
			if string(name) == rest {
				json = value
			} else if string(name) == outer && value[0] == '{' {
				inner = value
			}
			return nil
		})
		if err != nil || json != nil {
			return json, err
		}
		if inner == nil {
			return nil, fmt.Errorf("the object has no field %q, which %s names: it is %.100s", path, flag, bytes.Join(bytes.Fields(object), []byte(" ")))
		}
		object, rest = inner, after
	}
}
