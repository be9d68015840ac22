package main

import (
	jsonv1 "encoding/json"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"io"
	"os"
	"text/tabwriter"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// sayf writes a line for a person to standard error.
func (c *cli) sayf(format string, args ...any) { fmt.Fprintf(c.stderr, format+"\n", args...) }

// report prints v under --json. Otherwise it prints what readable writes, with its tabs aligned.
func (c *cli) report(v any, readable func(w io.Writer)) error {
	if c.json {
		return json.MarshalEncode(jsontext.NewEncoder(c.stdout, jsontext.WithIndent("  "), jsontext.AllowInvalidUTF8(true)),
			v, json.Deterministic(true), jsonv1.FormatDurationAsNano(true))
	}
	w := tabwriter.NewWriter(c.stdout, 0, 0, 2, ' ', 0)
	readable(w)
	return w.Flush()
}

// donef reports a change: v under --json, and otherwise a message.
func (c *cli) donef(v any, format string, args ...any) error {
	return c.report(v, func(io.Writer) { c.sayf(format, args...) })
}

// count returns a number with its noun, such as "1 record" or "2 records".
func count[N int | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// size returns a number of bytes, rounded for reading.
func size(bytes int64) string {
	if bytes < 1<<10 {
		return fmt.Sprintf("%d B", bytes)
	}
	unit := 1
	for bytes>>(10*unit) >= 1<<10 {
		unit++
	}
	return fmt.Sprintf("%.1f %ciB", float64(bytes)/float64(int64(1)<<(10*unit)), " KMGTPE"[unit])
}

// progress starts a bar on standard error, which is a spinner if total is
// negative. It shows on a terminal alone, and clears itself when it is closed.
func (c *cli) progress(doing string, total int64) *progressbar.ProgressBar {
	f, ok := c.stderr.(*os.File)
	if !ok || !term.IsTerminal(int(f.Fd())) || total == 0 {
		return progressbar.NewOptions64(max(total, 1), progressbar.OptionSetVisibility(false))
	}
	return progressbar.NewOptions64(total, progressbar.OptionSetWriter(f), progressbar.OptionSetDescription(doing),
		progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())
}

// while shows a spinner while work runs.
func while[T any](c *cli, doing string, work func() (T, error)) (T, error) {
	defer c.progress(doing, -1).Close()
	return work()
}
