package batch

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// A Codec is a way to compress a batch's records, under Kafka's number for it.
type Codec int

// The codecs.
const (
	None Codec = iota
	Gzip
	Snappy
	LZ4
	Zstd
)

var errExpands = fmt.Errorf("it expands to more than %d bytes", MaxSize)

// Codec is how the batch's records are compressed.
func (b Batch) Codec() Codec { return Codec(b.attributes() & codecMask) }

// Compress appends to dst an uncompressed batch with its records compressed.
// One that would not shrink, or is compressed already, is appended as it is.
func Compress(dst []byte, b Batch, codec Codec) []byte {
	start := len(dst)
	if codec != None && b.Codec() == None {
		dst = compress(append(dst, b[:HeaderSize]...), b[HeaderSize:], codec)
		if out := Batch(dst[start:]); len(out) < len(b) {
			be.PutUint16(out[atAttributes:], b.attributes()|uint16(codec))
			out.seal()
			return dst
		}
	}
	return append(dst[:start], b...)
}

// body returns the batch's records, decompressed.
func (b Batch) body() ([]byte, error) {
	if b.Codec() == None {
		return b[HeaderSize:], nil
	}
	data, err := decompress(b[HeaderSize:], b.Codec())
	if err != nil {
		return nil, fmt.Errorf("%w: codec %d: %w", ErrDamaged, b.Codec(), err)
	}
	return data, nil
}

// Coders are costly to make. With these options none has a goroutine, and
// neither making one nor writing to memory can fail.
var (
	gzipWriters = sync.Pool{New: func() any { return gzip.NewWriter(nil) }}
	gzipReaders = sync.Pool{New: func() any { return new(gzip.Reader) }}
	lz4Readers  = sync.Pool{New: func() any { return lz4.NewReader(nil) }}
	lz4Writers  = sync.Pool{New: func() any {
		w := lz4.NewWriter(nil)
		_ = w.Apply(lz4.BlockSizeOption(lz4.Block64Kb), lz4.ChecksumOption(false))
		return w
	}}
	zstdWriters = sync.Pool{New: func() any {
		w, _ := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithEncoderCRC(false), zstd.WithWindowSize(1<<20))
		return w
	}}
	zstdReaders = sync.Pool{New: func() any {
		r, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(MaxSize))
		return r
	}}
)

func compress(dst, data []byte, codec Codec) []byte {
	switch codec {
	case Gzip:
		return deflate(&gzipWriters, dst, data)
	case LZ4:
		return deflate(&lz4Writers, dst, data)
	case Snappy:
		return appendXerial(dst, data)
	default:
		w := zstdWriters.Get().(*zstd.Encoder)
		defer zstdWriters.Put(w)
		return w.EncodeAll(data, dst)
	}
}

func deflate(pool *sync.Pool, dst, data []byte) []byte {
	w := pool.Get().(interface {
		io.WriteCloser
		Reset(io.Writer)
	})
	defer pool.Put(w)
	out := bytes.NewBuffer(dst)
	w.Reset(out)
	_, _ = w.Write(data)
	_ = w.Close()
	return out.Bytes()
}

func decompress(data []byte, codec Codec) ([]byte, error) {
	switch codec {
	case Gzip:
		r := gzipReaders.Get().(*gzip.Reader)
		defer gzipReaders.Put(r)
		if err := r.Reset(bytes.NewReader(data)); err != nil {
			return nil, err
		}
		return inflate(r, len(data))
	case LZ4:
		r := lz4Readers.Get().(*lz4.Reader)
		defer lz4Readers.Put(r)
		r.Reset(bytes.NewReader(data))
		return inflate(r, len(data))
	case Snappy:
		return readXerial(data)
	case Zstd:
		r := zstdReaders.Get().(*zstd.Decoder)
		defer zstdReaders.Put(r)
		return r.DecodeAll(data, nil)
	}
	return nil, errors.New("no such codec")
}

func inflate(r io.Reader, compressed int) ([]byte, error) {
	out := bytes.NewBuffer(make([]byte, 0, min(4*compressed+bytes.MinRead, MaxSize)))
	n, err := out.ReadFrom(io.LimitReader(r, MaxSize+1))
	if n > MaxSize {
		return nil, errExpands
	}
	return out.Bytes(), err
}

// Java frames Snappy as xerial does: a signature and two version numbers, and
// then blocks, each after its length. Other clients write one bare block.
const (
	xerialSignature = "\x82SNAPPY\x00"
	xerialHeader    = xerialSignature + "\x00\x00\x00\x01\x00\x00\x00\x01"
	xerialBlock     = 32 << 10
)

func appendXerial(dst, data []byte) []byte {
	dst = append(dst, xerialHeader...)
	for block := range slices.Chunk(data, xerialBlock) {
		dst = slices.Grow(dst, 4+s2.MaxEncodedLen(len(block)))
		encoded := s2.EncodeSnappy(dst[len(dst)+4:cap(dst)], block)
		dst = append(be.AppendUint32(dst, uint32(len(encoded))), encoded...)
	}
	return dst
}

func readXerial(data []byte) (out []byte, err error) {
	if len(data) < len(xerialHeader) || !bytes.HasPrefix(data, []byte(xerialSignature)) {
		return appendSnappyBlock(nil, data)
	}
	for data = data[len(xerialHeader):]; len(data) > 0 && err == nil; {
		if len(data) < 4 || int64(be.Uint32(data)) > int64(len(data)-4) {
			return nil, io.ErrUnexpectedEOF
		}
		end := 4 + int(be.Uint32(data))
		out, err = appendSnappyBlock(out, data[4:end])
		data = data[end:]
	}
	return out, err
}

func appendSnappyBlock(dst, block []byte) ([]byte, error) {
	n, err := s2.DecodedLen(block)
	if err != nil {
		return nil, err
	}
	if n > MaxSize-len(dst) {
		return nil, errExpands
	}
	start := len(dst)
	dst = slices.Grow(dst, n)[:start+n]
	_, err = s2.Decode(dst[start:], block)
	return dst, err
}
