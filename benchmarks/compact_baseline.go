package main

import (
	"bufio"
	"crypto/md5"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/weir/weir/internal/batch"
)

// An md5Map is Kafka's offset map: 24 bytes a key, which it knows by its MD5.
type md5Map []md5Entry

type md5Entry struct {
	sum  [md5.Size]byte
	next int64 // past the key's last offset; zero in a free entry
}

func (m md5Map) find(key []byte) *md5Entry {
	sum := md5.Sum(key)
	for i := int(binary.BigEndian.Uint32(sum[:])) % len(m); ; i = (i + 1) % len(m) {
		if e := &m[i]; e.next == 0 || e.sum == sum {
			e.sum = sum
			return e
		}
	}
}

// compactByMD5 maps the keys in one pass, and looks each record up in a second.
// It leaves the log alone. Like Kafka's cleaner it verifies no checksum, and
// syncs its output once.
func compactByMD5(dir, output string, keys int) error {
	files, err := filepath.Glob(filepath.Join(dir, compactTopic+"-0", "*.log"))
	if err != nil {
		return err
	}
	offsets := make(md5Map, min(compactMemory/24, 6*keys))
	err = eachBatch(files, func(_ batch.Batch, records []batch.Record) error {
		for i := range records {
			offsets.find(records[i].Key).next = records[i].Offset + 1
		}
		return nil
	})
	if err != nil {
		return err
	}
	file, err := os.Create(output)
	if err != nil {
		return err
	}
	out, kept := bufio.NewWriterSize(file, 512<<10), 0
	var filtered []byte
	err = eachBatch(files, func(b batch.Batch, records []batch.Record) (err error) {
		filtered, err = batch.Filter(filtered[:0], b, func(i int) bool { return offsets.find(records[i].Key).next == records[i].Offset+1 })
		if len(filtered) > 0 {
			kept += batch.Batch(filtered).Count()
			_, err = out.Write(filtered)
		}
		return err
	})
	if err == nil && kept != keys {
		err = fmt.Errorf("the baseline kept %d of %d keys", kept, keys)
	}
	return errors.Join(err, out.Flush(), file.Sync(), file.Close(), os.Remove(output))
}

func eachBatch(files []string, visit func(batch.Batch, []batch.Record) error) error {
	var records []batch.Record
	for _, name := range slices.Sorted(slices.Values(files)) {
		file, err := os.Open(name)
		if err != nil {
			return err
		}
		defer file.Close()
		for in := bufio.NewReaderSize(file, 512<<10); ; {
			header, err := in.Peek(batch.HeaderSize)
			if errors.Is(err, io.EOF) {
				break
			}
			size, err := batch.Size(header)
			if err != nil {
				return err
			}
			b, err := in.Peek(size)
			if err != nil {
				return err
			}
			if records, err = batch.Batch(b).AppendRecords(records[:0]); err != nil {
				return err
			}
			if err := visit(b, records); err != nil {
				return err
			}
			_, _ = in.Discard(size) // they are buffered
		}
	}
	return nil
}
