package lines

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func read(r io.Reader) (got string, err error) {
	text, err := Text(r, nil)
	if err == nil {
		err = Each(text, func(number int, line []byte) error {
			got += fmt.Sprintf("%d=%s ", number, line)
			return nil
		})
	}
	return got, err
}

func zipped(text string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return b.String()
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	long := strings.Repeat("x", 3*bufferBytes)
	clean := "Zoë\n \n" + long + "\n"
	little, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	big, _ := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(clean)
	for i, form := range []string{clean, "\ufeff" + clean, strings.ReplaceAll(clean, "\n", "\r\n"), strings.TrimSpace(clean), little, big, zipped(little)} {
		if got, err := read(strings.NewReader(form)); err != nil || got != "1=Zoë 3="+long+" " {
			t.Errorf("form %d: got %.40q, %v", i, got, err)
		}
	}
}

func TestACutGzipFileIsAnError(t *testing.T) {
	whole := zipped("a\nb\n")
	if _, err := read(strings.NewReader(whole[:len(whole)-4])); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("got %v", err)
	}
}

func TestALineHasALimit(t *testing.T) {
	_, err := read(io.MultiReader(strings.NewReader("a\n"), bytes.NewReader(make([]byte, MaxBytes+1))))
	if !errors.Is(err, ErrTooLong) || !strings.HasPrefix(err.Error(), "line 2") {
		t.Errorf("got %v", err)
	}
}

func TestLinesThatEndInACarriageReturnAreNotTakenForOne(t *testing.T) {
	if got, err := read(strings.NewReader("a:1\rb:2\r")); got != "" || !errors.Is(err, errCarriageReturns) {
		t.Errorf("got %q, %v", got, err)
	}
}
