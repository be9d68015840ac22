package batch

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/klauspost/compress/s2"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

var codecs = []Codec{None, Gzip, Snappy, LZ4, Zstd}

// sample has null and empty fields, headers, and times out of order.
func sample(n int) []Record {
	rng := rand.New(rand.NewPCG(1, uint64(n)))
	field := func() []byte {
		return [][]byte{nil, {}, []byte("short"), bytes.Repeat([]byte{byte(rng.Int())}, rng.IntN(400))}[rng.IntN(4)]
	}
	records := make([]Record, n)
	for i := range records {
		records[i] = Record{Offset: int64(i), Time: rng.Int64N(1 << 42), Key: field(), Value: field()}
		for h := range rng.IntN(3) {
			records[i].Headers = records[i].Headers.With(fmt.Sprint("h", h), field())
		}
	}
	return records
}

func build(records []Record, limit int) Run {
	b := Builder{Limit: limit}
	for _, r := range records {
		b.Add(r.Time, r.Key, r.Value, r.Headers)
	}
	return b.Take(nil)
}

func decode(t *testing.T, data []byte) (records []Record) {
	t.Helper()
	for len(data) > 0 {
		b, rest, err := Cut(data)
		if err == nil {
			err = b.Verify()
		}
		if err == nil {
			records, err = b.AppendRecords(records)
		}
		if err != nil {
			t.Fatal(err)
		}
		data = rest
	}
	return records
}

// oracle decodes with franz-go, as a consumer would.
func oracle(t *testing.T, data []byte) (records []Record) {
	t.Helper()
	fetched, _ := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{},
		&kmsg.FetchResponseTopicPartition{RecordBatches: data}, kgo.DefaultDecompressor(), nil)
	if fetched.Err != nil {
		t.Fatal(fetched.Err)
	}
	for _, r := range fetched.Records {
		record := Record{Offset: r.Offset, Time: r.Timestamp.UnixMilli(), Key: r.Key, Value: r.Value}
		for _, h := range r.Headers {
			record.Headers = record.Headers.With(h.Key, h.Value)
		}
		records = append(records, record)
	}
	return records
}

func same(t *testing.T, data []byte, want []Record) {
	t.Helper()
	if !reflect.DeepEqual(decode(t, data), want) {
		t.Error("weir decodes other records than were written")
	}
	if !reflect.DeepEqual(oracle(t, data), want) {
		t.Error("franz-go decodes other records than were written")
	}
}

func TestFitKeepsRecordsWithinTheLimit(t *testing.T) {
	records := sample(600)
	run := build(records, 0)
	for _, codec := range codecs {
		for _, limit := range []int{2000, MaxSize} {
			data, err := Fit(run, limit, codec)
			if err != nil {
				t.Fatal(err)
			}
			same(t, data, records)
			if first := Batch(data); first.Codec() != codec || codec != None && len(data) >= len(run.Data) {
				t.Errorf("codec %d: got codec %d and %d bytes of %d", codec, first.Codec(), len(data), len(run.Data))
			}
			for b := range (Run{Data: data}).Batches() {
				if len(b) > limit {
					t.Errorf("codec %d: a batch of %d bytes is over %d", codec, len(b), limit)
				}
			}
		}
	}
	if data, _ := Fit(run, DefaultLimit, None); &data[0] != &run.Data[0] {
		t.Error("a run that fits was copied")
	}
}

func TestFitNamesARecordThatIsTooLarge(t *testing.T) {
	run := build([]Record{{Key: []byte("small")}, {Key: []byte("big"), Value: make([]byte, 5000)}}, 0)
	_, err := Fit(run, 1000, None)
	if large, ok := errors.AsType[*TooLargeError](err); !ok || string(large.Key) != "big" {
		t.Errorf("got %v", err)
	}
	if _, err := Fit(run, 1000, Zstd); err != nil {
		t.Errorf("the limit is for after compression, but: %v", err)
	}
}

func TestFilterKeepsOffsetsAndCodec(t *testing.T) {
	records := sample(300)
	want := slices.DeleteFunc(slices.Clone(records), func(r Record) bool { return r.Offset%3 != 1 })
	latest := slices.MaxFunc(want, func(a, b Record) int { return int(a.Time - b.Time) }).Time
	for _, codec := range codecs {
		b := Batch(Compress(nil, build(records, MaxSize).Data, codec))
		data, err := Filter(nil, b, func(i int) bool { return i%3 == 1 })
		if err != nil {
			t.Fatal(err)
		}
		same(t, data, want)
		if got := Batch(data); got.Base() != 0 || got.Next() != 300 || got.Codec() != codec || got.MaxTime() != latest {
			t.Errorf("codec %d: wrong header %x", codec, data[:HeaderSize])
		}
		if data, err := Filter(nil, b, func(int) bool { return false }); err != nil || len(data) > 0 {
			t.Errorf("codec %d: keeping nothing gave %d bytes, %v", codec, len(data), err)
		}
	}
}

func TestFilterKeepsADeleteHorizon(t *testing.T) {
	records := sample(3)
	b := Batch(build(records, MaxSize).Data)
	be.PutUint16(b[atAttributes:], horizonBit)
	data, _ := Filter(nil, b, func(i int) bool { return i == 2 })
	if horizon, ok := Batch(data).Horizon(); !ok || horizon != records[0].Time {
		t.Errorf("got horizon %d, %v", horizon, ok)
	}
	same(t, data, records[2:])
}

func withBody(header Batch, codec Codec, body []byte) Batch {
	b := append(slices.Clone(header[:HeaderSize]), body...)
	be.PutUint16(b[atAttributes:], uint16(codec))
	b.seal()
	return b
}

func TestWhatFranzGoCompressesIsRead(t *testing.T) {
	records := sample(300)
	plain := Batch(build(records, MaxSize).Data)
	for _, codec := range []kgo.CompressionCodec{kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()} {
		compressor, err := kgo.DefaultCompressor(codec)
		if err != nil {
			t.Fatal(err)
		}
		body, number := compressor.Compress(new(bytes.Buffer), plain[HeaderSize:])
		same(t, withBody(plain, Codec(number), body), records)
	}
}

func TestExpansionIsBounded(t *testing.T) {
	header := Batch(build(sample(1), 0).Data)
	for codec, body := range map[Codec][]byte{
		Snappy: append(binary.AppendUvarint(nil, MaxSize+1), s2.EncodeSnappy(nil, []byte("x"))[1:]...),
		Zstd:   binary.LittleEndian.AppendUint32([]byte("\x28\xb5\x2f\xfd\xa0"), MaxSize+1), // a frame's header, with its size
		7:      nil,
	} {
		if _, err := withBody(header, codec, body).AppendRecords(nil); !errors.Is(err, ErrDamaged) {
			t.Errorf("codec %d: got %v", codec, err)
		}
	}
}

func TestRewindDropsLaterRecords(t *testing.T) {
	records := sample(50)
	b := Builder{Limit: 1000}
	for _, r := range records {
		mark := b.Mark()
		b.Add(1, []byte("dropped"), make([]byte, 700), nil)
		b.Rewind(mark)
		b.Add(r.Time, r.Key, r.Value, r.Headers)
	}
	same(t, b.Take(nil).Data, records)
}

func FuzzDecode(f *testing.F) {
	for _, codec := range codecs {
		f.Add(Compress(nil, build(sample(8), 0).Data, codec))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		b, _, err := Cut(data)
		if err != nil {
			return
		}
		records, err := b.AppendRecords(nil)
		filtered, filterErr := Filter(nil, b, func(int) bool { return true })
		switch {
		case err != nil && !errors.Is(err, ErrDamaged):
			t.Fatalf("the error is not ErrDamaged: %v", err)
		case err == nil && (filterErr != nil || !reflect.DeepEqual(decode(t, filtered), records)):
			t.Fatalf("keeping every record changed the batch: %v", filterErr)
		}
	})
}
