// Package lines reads text files as people save them: gzipped or not, in UTF-8
// or UTF-16, with or without a byte-order mark, with LF or CRLF, and with or
// without a last newline.
//
// It waits for no more input than it needs, so it suits a pipe that stays open.
package lines

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/gzip"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxBytes limits a line, so that a file with no newline cannot exhaust memory.
const MaxBytes = 64 << 20

// bufferBytes is what a pipe holds.
const bufferBytes = 64 << 10

// ErrTooLong reports a line of more than MaxBytes.
var ErrTooLong = fmt.Errorf("it is longer than the limit of %d MiB", MaxBytes>>20)

// An Error is a fault in one line of the input.
type Error struct {
	Line int // from 1
	Err  error
}

func (e *Error) Error() string { return fmt.Sprintf("line %d: %v", e.Line, e.Err) }
func (e *Error) Unwrap() error { return e.Err }

// Text returns r's content, decompressed and with no byte-order mark. UTF-16
// with a mark becomes UTF-8. So does unmarked input in the encoding e; with a
// nil e it passes through unchanged, valid or not.
func Text(r io.Reader, e encoding.Encoding) (*bufio.Reader, error) {
	in := bufio.NewReaderSize(r, bufferBytes)
	if starts(in, "\x1f\x8b") {
		unzipped, err := gzip.NewReader(in)
		if err != nil {
			return nil, fmt.Errorf("the gzip header is damaged: %w", err)
		}
		in = bufio.NewReaderSize(gzipReader{unzipped}, bufferBytes)
	}
	switch {
	case starts(in, "\xef\xbb\xbf"):
		_, err := in.Discard(3)
		return in, err
	case starts(in, "\xff\xfe"), starts(in, "\xfe\xff"):
		e = unicode.UTF16(unicode.LittleEndian, unicode.ExpectBOM)
	case e == nil:
		return in, nil
	}
	return bufio.NewReaderSize(transform.NewReader(in, e.NewDecoder()), bufferBytes), nil
}

// starts reports whether in begins with prefix, looking no further than the first difference.
func starts(in *bufio.Reader, prefix string) bool {
	for n := 1; n <= len(prefix); n++ {
		if head, _ := in.Peek(n); string(head) != prefix[:n] {
			return false
		}
	}
	return true
}

// gzipReader says that its errors are about the compression, not the content.
type gzipReader struct{ r io.Reader }

func (g gzipReader) Read(p []byte) (int, error) {
	n, err := g.r.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = fmt.Errorf("the gzip data is damaged or cut short: %w", err)
	}
	return n, err
}

var errCarriageReturns = errors.New("the lines end in a carriage return alone: save the file with LF or CRLF")

// Each calls visit with every line of text that is not blank, and its number.
// The line has no ending, and is valid during the call. An error from reading
// or from visit ends it, and comes back as an *Error.
func Each(text *bufio.Reader, visit func(number int, line []byte) error) error {
	var long []byte
	for number := 1; ; number++ {
		line, err := text.ReadSlice('\n')
		if errors.Is(err, bufio.ErrBufferFull) {
			for long = append(long[:0], line...); errors.Is(err, bufio.ErrBufferFull); long = append(long, line...) {
				if line, err = text.ReadSlice('\n'); len(long)+len(line) > MaxBytes {
					return &Error{number, ErrTooLong}
				}
			}
			line = long
		}
		if err != nil && !errors.Is(err, io.EOF) {
			return &Error{number, err}
		}
		line = bytes.TrimSuffix(bytes.TrimSuffix(line, []byte("\n")), []byte("\r"))
		// Files that were joined end to end keep their byte-order marks.
		line = bytes.TrimPrefix(line, []byte("\xef\xbb\xbf"))
		if number == 1 && err != nil && bytes.IndexByte(bytes.TrimSpace(line), '\r') >= 0 {
			return &Error{number, errCarriageReturns}
		}
		if len(bytes.TrimLeft(line, " \t\r")) > 0 {
			if err := visit(number, line); err != nil {
				return &Error{number, err}
			}
		}
		if err != nil {
			return nil
		}
	}
}
