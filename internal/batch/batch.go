// Package batch reads and writes Kafka's record batch format, version 2.
//
// Both logs store and carry records in this form, so a record is encoded once,
// where it is made, and decoded once, where it is used. A batch is a 61-byte
// header and then its records, which alone may be compressed:
//
//	0 base offset   8 length   12 leader epoch   16 magic   17 CRC-32C
//	21 attributes   23 last offset delta   27 base time   35 max time
//	43 producer ID   51 producer epoch   53 base sequence   57 record count
//
// The checksum covers byte 21 onwards, so the base offset can be set late. The
// embedded log has no leaders, and guards the offset with a copy in that field.
// Nothing here is safe for concurrent use.
package batch

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
)

// HeaderSize is the length of a batch that holds no record.
const HeaderSize = 61

// MaxSize bounds a batch, before and after decompression. A larger length is
// taken as damage, before anything is allocated for it.
const MaxSize = 128 << 20

// Where each header field starts.
const (
	atLength     = 8
	atEpoch      = 12
	atMagic      = 16
	atChecksum   = 17
	atAttributes = 21
	atLastDelta  = 23
	atBaseTime   = 27
	atMaxTime    = 35
	atProducer   = 43
	atProdEpoch  = 51
	atSequence   = 53
	atCount      = 57
)

const magic = 2

// Attribute bits.
const (
	codecMask        = 0x07
	appendTimeBit    = 1 << 3
	transactionalBit = 1 << 4
	controlBit       = 1 << 5
	horizonBit       = 1 << 6
)

var (
	// ErrDamaged is wrapped by every error about bytes that are no valid batch.
	ErrDamaged = errors.New("damaged record batch")
	// ErrShort means that the bytes end before the batch does.
	ErrShort = fmt.Errorf("%w: cut short", ErrDamaged)
)

var (
	be         = binary.BigEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// A Batch is the bytes of one batch. Its accessors need the header alone.
type Batch []byte

// Size returns the length of the batch whose header starts data.
func Size(data []byte) (int, error) {
	if len(data) < HeaderSize {
		return 0, ErrShort
	}
	size := int64(int32(be.Uint32(data[atLength:]))) + atEpoch
	if size < HeaderSize || size > MaxSize {
		return 0, fmt.Errorf("%w: length %d", ErrDamaged, size)
	}
	if data[atMagic] != magic {
		return 0, fmt.Errorf("%w: format version %d, not %d", ErrDamaged, data[atMagic], magic)
	}
	return int(size), nil
}

// Cut splits the first batch off data. It does not verify the checksum.
func Cut(data []byte) (first Batch, rest []byte, err error) {
	size, err := Size(data)
	if err != nil {
		return nil, data, err
	}
	if size > len(data) {
		return nil, data, ErrShort
	}
	return data[:size:size], data[size:], nil
}

// Verify checks the batch's checksum.
func (b Batch) Verify() error {
	if be.Uint32(b[atChecksum:]) != crc32.Checksum(b[atAttributes:], castagnoli) {
		return fmt.Errorf("%w: wrong checksum", ErrDamaged)
	}
	return nil
}

// seal sets the length and the checksum.
func (b Batch) seal() {
	be.PutUint32(b[atLength:], uint32(len(b)-atEpoch))
	be.PutUint32(b[atChecksum:], crc32.Checksum(b[atAttributes:], castagnoli))
}

func (b Batch) attributes() uint16 { return be.Uint16(b[atAttributes:]) }
func (b Batch) baseTime() int64    { return int64(be.Uint64(b[atBaseTime:])) }

// Base is the offset that the batch starts at, even if that record is gone.
func (b Batch) Base() int64 { return int64(be.Uint64(b)) }

// SetBase moves the batch to another offset.
func (b Batch) SetBase(offset int64) { be.PutUint64(b, uint64(offset)) }

// Place moves the batch to an offset of the embedded log, and repeats the offset's
// low 31 bits as the leader epoch. A segment spans no more than that many.
func (b Batch) Place(offset int64) {
	b.SetBase(offset)
	be.PutUint32(b[atEpoch:], uint32(offset&math.MaxInt32))
}

// Placed reports whether the base offset agrees with the copy that Place made.
func (b Batch) Placed() bool { return be.Uint32(b[atEpoch:]) == uint32(b.Base()&math.MaxInt32) }

// Next is the offset after the batch, whatever records compaction has left.
func (b Batch) Next() int64 { return b.Base() + int64(int32(be.Uint32(b[atLastDelta:]))) + 1 }

// Count is the number of records.
func (b Batch) Count() int { return int(int32(be.Uint32(b[atCount:]))) }

// MaxTime is the latest time of any record, in Unix milliseconds.
func (b Batch) MaxTime() int64 { return int64(be.Uint64(b[atMaxTime:])) }

// Control reports whether the batch holds a transaction marker, not data.
func (b Batch) Control() bool { return b.attributes()&controlBit != 0 }

// Transactional reports whether a Kafka transaction wrote the batch.
func (b Batch) Transactional() bool { return b.attributes()&transactionalBit != 0 }

// Producer is the ID of the Kafka producer that wrote the batch, or -1.
func (b Batch) Producer() int64 { return int64(be.Uint64(b[atProducer:])) }

// Horizon is the time from which the batch's tombstones may go, if a
// compaction pass has set one.
func (b Batch) Horizon() (millis int64, ok bool) {
	return b.baseTime(), b.attributes()&horizonBit != 0
}

// SetProducer makes the batch part of a Kafka producer's transaction.
func (b Batch) SetProducer(id int64, epoch int16, sequence int32) {
	be.PutUint16(b[atAttributes:], b.attributes()|transactionalBit)
	be.PutUint64(b[atProducer:], uint64(id))
	be.PutUint16(b[atProdEpoch:], uint16(epoch))
	be.PutUint32(b[atSequence:], uint32(sequence))
	b.seal()
}
