package records

import (
	"bufio"
	"bytes"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"

	"github.com/weir/weir/internal/lines"
)

// readMessages reads lines of a JSON value, or of a key, a tab and a value. An
// array of values, or values that are spread over lines, have no keys.
func readMessages(text *bufio.Reader, o Options, visit func(Record) error) error {
	if isSpread(text) {
		return readObjects(text, o, visit)
	}
	var input bytes.Buffer
	var decoder jsontext.Decoder
	return lines.Each(text, func(_ int, line []byte) error {
		if len(bytes.Trim(line, "\x1a \t")) == 0 { // the end of a DOS file
			return nil
		}
		// kcat prints a null as NULL, or as nothing.
		line = bytes.TrimSuffix(bytes.TrimPrefix(line, []byte("NULL\t")), []byte("\tNULL"))
		input.Reset()
		input.Write(line)
		decoder.Reset(&input, jsontext.AllowDuplicateNames(true))
		var r Record
		for {
			start := decoder.InputOffset()
			value, err := decoder.ReadValue()
			switch {
			case errors.Is(err, io.EOF):
				return visit(r)
			case err != nil && r.Value == nil:
				return invalidJSON(line, err)
			case r.Key != nil || r.Value != nil && !startsWithTab(line[start:]):
				return fmt.Errorf("%.20q follows the JSON: a line is a value, or a key, a tab and a value", bytes.TrimSpace(line[start:]))
			case err != nil:
				return invalidJSON(line, err)
			}
			r.Key, r.Value = r.Value, bytes.Clone(value)
		}
	})
}

func startsWithTab(rest []byte) bool {
	return bytes.HasPrefix(bytes.TrimLeft(rest, " "), []byte("\t"))
}

// isSpread reports whether text begins with an array, or with a line that holds
// an opening brace alone.
func isSpread(text *bufio.Reader) bool {
	opened := false
	for n := 1; ; n++ {
		head, err := text.Peek(n)
		if err != nil {
			return false
		}
		switch b := head[n-1]; {
		case b == '[' && !opened, opened && (b == '\n' || b == '\r'):
			return true
		case b == '{' && !opened:
			opened = true
		case b != ' ' && b != '\t' && b != '\r' && b != '\n':
			return false
		}
	}
}
