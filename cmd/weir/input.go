package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"

	"github.com/weir/weir/cmd/weir/internal/records"
)

// An input is a file or a pipe.
type input struct {
	name string
	pipe io.Reader         // if it can be read only once
	file *io.SectionReader // otherwise; what is appended meanwhile is left out
	own  []*os.File
	temp string // a file to remove once it is closed
}

// openInput opens a path, or standard input for "" or "-".
func (c *cli) openInput(path string) (*input, error) {
	in := &input{name: "standard input", pipe: c.stdin}
	if path != "" && path != "-" {
		f, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		in = &input{name: path, pipe: f, own: []*os.File{f}}
	}
	if f, ok := in.pipe.(*os.File); ok {
		info, err := f.Stat()
		at, seekErr := f.Seek(0, io.SeekCurrent)
		if err == nil && seekErr == nil && info.Mode().IsRegular() && info.Size() > 0 {
			in.pipe, in.file = nil, io.NewSectionReader(f, at, info.Size()-at)
		}
	}
	return in, nil
}

// spool turns a pipe into a temporary file.
func (in *input) spool() error {
	f, err := os.CreateTemp("", "weir-input-")
	if err != nil {
		return err
	}
	in.own = append(in.own, f)
	// With no name, the copy goes when the process does, however that ends.
	if os.Remove(f.Name()) != nil { // Windows removes no file that is open in this way
		in.temp = f.Name()
	}
	n, err := io.Copy(f, in.pipe)
	in.pipe, in.file = nil, io.NewSectionReader(f, 0, n)
	return err
}

// read passes the input to use, from its start if it is a file.
func (c *cli) read(in *input, doing string, use func(io.Reader) error) error {
	if in.file == nil {
		return use(in.pipe)
	}
	bar := c.progress(doing, in.file.Size())
	defer bar.Close()
	return use(io.TeeReader(io.NewSectionReader(in.file, 0, in.file.Size()), bar))
}

func (in *input) close() {
	for _, f := range in.own {
		_ = f.Close() // It was only read.
	}
	if in.temp != "" {
		_ = os.Remove(in.temp)
	}
}

// inputFlags say how to read records from an input.
type inputFlags struct {
	records.Options
	format, encoding, zone, delimiter, decimal string
}

var formats = map[string]records.Format{"records": records.Envelopes, "jsonl": records.Objects, "json": records.Objects, "csv": records.CSV, "tsv": records.CSV}

func (f *inputFlags) add(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVarP(&f.Separator, "key-separator", "K", "", "read lines of a key, `SEP` and a value; \\t is a tab")
	flags.BoolVarP(&f.EmptyIsNull, "empty-is-null", "Z", false, "with -K, an empty value is a tombstone")
	flags.StringVar(&f.format, "format", "", "the `FORMAT`: records, or plain objects as jsonl, json, csv or tsv")
	flags.StringVar(&f.encoding, "encoding", "", encodingHelp)
	flags.StringVar(&f.KeyField, "key-field", "", "read plain objects, with the key in the field `NAME`")
	flags.StringVar(&f.TimeField, "time-field", "", "read plain objects, with the time in the field `NAME`")
	flags.StringVar(&f.Times.Layout, "time-format", "", "unix, unix-ms, unix-us, unix-ns, or a Go `LAYOUT` such as \"2/1/2006 15:04\"")
	flags.StringVar(&f.zone, "time-zone", "UTC", "the `ZONE` of times that name none, such as Europe/Paris or Local")
	flags.StringVar(&f.delimiter, "delimiter", "", "CSV: the `CHARACTER` between cells (default from the header)")
	flags.StringVar(&f.decimal, "decimal", "", "CSV: the decimal `MARK`, a point or a comma (default from the numbers)")
	flags.IntVar(&f.Sheet.HeaderLine, "header-line", 0, "CSV: the `LINE` of the header, if a title comes first")
	flags.StringArrayVar(&f.Sheet.Text, "text", nil, "CSV: keep a `COLUMN` as text, even if it holds numbers (repeatable)")
	for _, plain := range []string{"format", "key-field", "time-field"} {
		cmd.MarkFlagsMutuallyExclusive("key-separator", plain)
	}
}

// check turns the flags' text into options.
func (f *inputFlags) check() (err error) {
	tabs := strings.NewReplacer(`\t`, "\t")
	f.Separator = tabs.Replace(f.Separator)
	delimiter := []rune(tabs.Replace(f.delimiter))
	_, known := formats[f.format]
	switch {
	case f.format != "" && !known:
		return usagef("--format is records, jsonl, json, csv or tsv, not %q", f.format)
	case f.format == "records" && f.KeyField+f.TimeField != "":
		return usagef("--key-field and --time-field are for plain objects, not --format records")
	case f.EmptyIsNull && f.Separator == "":
		return usagef(`-Z goes with -K: in JSON Lines, a tombstone is "value":null`)
	case f.Times.Layout != "" && f.TimeField == "":
		return usagef("--time-format goes with --time-field")
	case len(delimiter) > 1:
		return usagef("--delimiter is one character")
	case f.decimal != "" && f.decimal != "." && f.decimal != ",":
		return usagef("--decimal is . or ,")
	}
	if len(delimiter) > 0 {
		f.Sheet.Delimiter = delimiter[0]
	}
	if f.decimal != "" {
		f.Sheet.Decimal = rune(f.decimal[0])
	}
	if f.Times.Zone, err = time.LoadLocation(f.zone); err != nil {
		return usagef("--time-zone: %w", err)
	}
	f.Encoding, err = encodingNamed(f.encoding)
	return err
}

const encodingHelp = "the `NAME` of the text encoding, such as windows-1252 (default UTF-8, or UTF-16 with a byte-order mark)"

// encodingNamed reads --encoding. It returns nil for UTF-8.
func encodingNamed(name string) (encoding.Encoding, error) {
	if name == "" || strings.EqualFold(strings.ReplaceAll(name, "-", ""), "utf8") {
		return nil, nil
	}
	e, err := htmlindex.Get(name)
	if err != nil {
		return nil, usagef("--encoding %q is not known: use a name such as windows-1252, shift_jis or utf-16le", name)
	}
	return e, nil
}

// options returns how to read in. That may take a look at its start or, for CSV, at all of it.
func (c *cli) options(f *inputFlags, in *input) (o records.Options, err error) {
	o = f.Options
	extension := filepath.Ext(strings.TrimSuffix(strings.ToLower(in.name), ".gz"))
	switch {
	case f.Separator != "":
		o.Format = records.Pairs
	case f.format != "":
		o.Format = formats[f.format]
	case extension == ".csv" || extension == ".tsv" || cmp.Or(f.delimiter, f.decimal) != "" || f.Sheet.HeaderLine > 0 || f.Sheet.Text != nil:
		o.Format = records.CSV
	case f.KeyField+f.TimeField == "":
		o.Format = records.Envelopes
	case extension == ".json" || extension == ".jsonl" || extension == ".ndjson":
		o.Format = records.Objects
	case in.file != nil:
		o.Format, _, err = records.Sniff(io.NewSectionReader(in.file, 0, in.file.Size()), o.Encoding)
	default:
		o.Format, in.pipe, err = records.Sniff(in.pipe, o.Encoding)
	}
	if err != nil || o.Format != records.CSV {
		return o, err
	}
	if in.file == nil {
		if err := in.spool(); err != nil {
			return o, errors.Join(fmt.Errorf("CSV from a pipe is copied to %s, to find its columns' types", os.TempDir()), err)
		}
	}
	err = c.read(in, "Reading columns", func(r io.Reader) (err error) {
		o, err = records.Survey(r, o)
		return err
	})
	return o, err
}
