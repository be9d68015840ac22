package main

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// history yields the changes of a repository, or of a file that lists them.
func history(ctx context.Context, path string) iter.Seq2[change, error] {
	return func(yield func(change, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		more := true
		emit := func(c change) bool {
			more = yield(c, nil)
			return more
		}
		info, err := os.Stat(path)
		if err == nil && info.IsDir() {
			err = readRepository(ctx, path, emit)
		} else if err == nil {
			err = readLines(path, emit)
		}
		if err != nil && more {
			yield(change{}, err)
		}
	}
}

// hashDigits is how much of a blob's hash is kept.
const hashDigits = 12

// readRepository follows first parents from the root commit, so that the changes
// add up to the tree of HEAD.
func readRepository(ctx context.Context, dir string, emit func(change) bool) error {
	git := exec.CommandContext(ctx, "git", "log", "--first-parent", "--diff-merges=first-parent", "--reverse", "--root",
		"--no-renames", "--no-relative", "--no-show-signature", "--raw", "--no-abbrev", "-z", "--format=%ct", "HEAD")
	var complaint bytes.Buffer
	git.Dir, git.Stderr = dir, &complaint
	pipe, err := git.StdoutPipe()
	if err == nil {
		err = git.Start()
	}
	if err != nil {
		return err
	}
	var when time.Time
	for fields := bufio.NewReader(pipe); ; {
		field, err := fields.ReadString(0)
		if err != nil {
			break
		}
		words := strings.Fields(strings.TrimSuffix(field, "\x00")) // a time, or ":mode mode hash hash status"
		if len(words) == 1 {
			seconds, _ := strconv.ParseInt(words[0], 10, 64)
			when = time.Unix(seconds, 0)
		} else if len(words) == 5 {
			path, _ := fields.ReadString(0)
			c := change{Key: strings.TrimSuffix(path, "\x00"), Time: when, Tombstone: words[4] == "D"}
			if !c.Tombstone {
				c.Value.Blob = words[3][:hashDigits]
			}
			if !emit(c) {
				pipe.Close()
				break
			}
		}
	}
	if err := git.Wait(); err != nil {
		return fmt.Errorf("git log: %w: %s", err, bytes.TrimSpace(complaint.Bytes()))
	}
	return nil
}

// readLines reads lines such as {"key":"a.go","value":{"blob":"3b9646c1f877"},"time":1312242084000},
// where a null value is a deletion.
func readLines(path string, emit func(change) bool) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	var text io.Reader = file
	if strings.EqualFold(".gz", path[max(len(path)-3, 0):]) {
		if text, err = gzip.NewReader(file); err != nil {
			return err
		}
	}
	lines := bufio.NewScanner(transform.NewReader(text, unicode.BOMOverride(encoding.UTF8Validator)))
	number := 1
	for ; lines.Scan(); number++ {
		if len(bytes.TrimSpace(lines.Bytes())) == 0 {
			continue
		}
		c, err := parseLine(lines.Bytes())
		if err != nil {
			return fmt.Errorf("line %d: %w", number, errors.Join(lines.Err(), err))
		}
		if !emit(c) {
			return nil
		}
	}
	if err := lines.Err(); err != nil {
		return fmt.Errorf("line %d: %w", number, err)
	}
	return nil
}

func parseLine(line []byte) (c change, err error) {
	var fields struct {
		Key   string
		Value json.RawMessage
		Time  int64
	}
	if err := json.Unmarshal(line, &fields); err != nil {
		return c, err
	}
	if fields.Key == "" || fields.Value == nil {
		return c, errors.New(`a change needs a "key" and a "value"`)
	}
	c = change{Key: fields.Key, Time: time.UnixMilli(fields.Time), Tombstone: string(fields.Value) == "null"}
	err = json.Unmarshal(fields.Value, &c.Value)
	return c, err
}
