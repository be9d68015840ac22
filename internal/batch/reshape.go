package batch

import (
	"bytes"
	"fmt"
	"math"
)

// Filter appends to dst the batch with only the records for whose index keep
// is true, or nothing if there is none. The records' bytes, the batch's range
// of offsets, its delete horizon and its codec stay. The caller has verified
// the checksum, since the result gets a new one.
func Filter(dst []byte, b Batch, keep func(i int) bool) ([]byte, error) {
	data, err := b.body()
	if err != nil {
		return dst, err
	}
	start, count, maxTime := len(dst), 0, int64(math.MinInt64)
	dst = append(dst, b[:HeaderSize]...)
	for i, at := 0, 0; i < b.Count(); i++ {
		size, fields := varint(data, at)
		if fields < 0 || size < 1 || size > int64(len(data)-fields) {
			return dst[:start], fmt.Errorf("%w: record %d of %d has a wrong length", ErrDamaged, i, b.Count())
		}
		end := fields + int(size)
		if keep(i) {
			timeDelta, _ := varint(data, fields+1)
			maxTime = max(maxTime, b.baseTime()+timeDelta)
			dst = append(dst, data[at:end]...)
			count++
		}
		at = end
	}
	if count == 0 {
		return dst[:start], nil
	}
	out := Batch(dst[start:])
	be.PutUint16(out[atAttributes:], b.attributes()&^codecMask)
	be.PutUint32(out[atCount:], uint32(count))
	if b.attributes()&appendTimeBit == 0 {
		be.PutUint64(out[atMaxTime:], uint64(maxTime))
	}
	out.seal()
	if b.Codec() != None {
		return Compress(dst[:start], bytes.Clone(out), b.Codec()), nil
	}
	return dst, nil
}

// A TooLargeError says that one record alone makes a batch larger than allowed.
type TooLargeError struct {
	Key         []byte
	Size, Limit int
}

func (e *TooLargeError) Error() string {
	return fmt.Sprintf("it takes %d bytes, and max.message.bytes is %d: raise that setting, or write a smaller record", e.Size, e.Limit)
}

// Fit returns the run's batches, compressed with codec, and split so that none
// is larger than maxBatchBytes. Offsets still count from zero. Where nothing
// needs doing it returns run.Data itself, which it never changes. Its error is
// a *TooLargeError.
func Fit(run Run, maxBatchBytes int, codec Codec) (data []byte, err error) {
	limit := min(maxBatchBytes, MaxSize)
	if codec == None && fits(run.Data, limit) {
		return run.Data, nil
	}
	for rest := run.Data; len(rest) > 0 && err == nil; {
		b := Batch(rest[:builtSize(rest)])
		data, err = appendFitted(data, b, limit, codec)
		rest = rest[len(b):]
	}
	return data, err
}

// builtSize is the length of a Builder's batch, which may pass MaxSize.
func builtSize(data []byte) int { return int(be.Uint32(data[atLength:])) + atEpoch }

func fits(data []byte, limit int) bool {
	for ; len(data) > limit; data = data[builtSize(data):] {
		if builtSize(data) > limit {
			return false
		}
	}
	return true
}

// appendFitted halves a batch until its parts fit.
func appendFitted(dst []byte, b Batch, limit int, codec Codec) ([]byte, error) {
	start, size := len(dst), len(b)
	if size <= limit || codec != None && size <= MaxSize {
		dst = Compress(dst, b, codec)
		if size = len(dst) - start; size <= limit {
			return dst, nil
		}
		dst = dst[:start]
	}
	records, err := b.AppendRecords(nil)
	if err != nil {
		return nil, err
	}
	if len(records) == 1 {
		return nil, &TooLargeError{Key: bytes.Clone(records[0].Key), Size: size, Limit: limit}
	}
	for _, half := range [][]Record{records[:len(records)/2], records[len(records)/2:]} {
		builder := Builder{Limit: math.MaxInt}
		for _, r := range half {
			builder.Add(r.Time, r.Key, r.Value, r.Headers)
		}
		part := Batch(builder.Take(nil).Data)
		part.SetBase(half[0].Offset)
		if dst, err = appendFitted(dst, part, limit, codec); err != nil {
			return nil, err
		}
	}
	return dst, nil
}
