package batch

import (
	"encoding/binary"
	"math/bits"
)

// DefaultLimit is the size at which a [Builder] starts another batch.
const DefaultLimit = 64 << 10

// A Run is whole, uncompressed batches back to back, for one partition. Their
// offsets count from zero, until a log sets them.
type Run struct {
	Data     []byte
	Records  int
	NullKeys bool // whether any record has no key
}

// A Builder encodes records into a [Run]. The zero value is ready.
type Builder struct {
	// Limit is the size that a batch of several records stays within. Zero
	// means [DefaultLimit].
	Limit int

	run               Run
	start, count      int // of the open batch, if count is above zero
	baseTime, maxTime int64
}

// Add appends a record. It keeps no reference to its arguments.
func (b *Builder) Add(time int64, key, value []byte, headers Headers) {
	if b.count == 0 || b.full(len(key)+len(value)+len(headers)) {
		b.open(time)
	}
	b.run.Data = appendRecord(b.run.Data, int64(b.count), time-b.baseTime, key, value, headers)
	b.count++
	b.maxTime = max(b.maxTime, time)
	b.run.Records++
	b.run.NullKeys = b.run.NullKeys || key == nil
}

// Size is the number of bytes held.
func (b *Builder) Size() int { return len(b.run.Data) }

// Take returns what was added, and starts again in spare, which may be nil.
func (b *Builder) Take(spare []byte) Run {
	b.close()
	run := b.run
	b.run = Run{Data: spare[:0]}
	return run
}

// A Mark is a point in a [Builder]'s life, until its next Take.
type Mark struct{ builder Builder }

// Mark notes the present point, for [Builder.Rewind].
func (b *Builder) Mark() Mark { return Mark{*b} }

// Rewind drops the records that were added since the mark.
func (b *Builder) Rewind(m Mark) {
	data := b.run.Data[:len(m.builder.run.Data)]
	*b = m.builder
	b.run.Data = data
}

// maxOverhead bounds what a record takes beside its key, value and headers.
const maxOverhead = 32

func (b *Builder) full(payload int) bool {
	limit := b.Limit
	if limit == 0 {
		limit = DefaultLimit
	}
	return len(b.run.Data)-b.start+payload+maxOverhead > limit
}

func (b *Builder) open(time int64) {
	b.close()
	b.start, b.baseTime, b.maxTime = len(b.run.Data), time, time
	b.run.Data = append(b.run.Data, make([]byte, HeaderSize)...)
}

func (b *Builder) close() {
	if b.count == 0 {
		return
	}
	h := Batch(b.run.Data[b.start:])
	h.SetBase(int64(b.run.Records - b.count))
	be.PutUint32(h[atEpoch:], ^uint32(0))
	h[atMagic] = magic
	be.PutUint32(h[atLastDelta:], uint32(b.count-1))
	be.PutUint64(h[atBaseTime:], uint64(b.baseTime))
	be.PutUint64(h[atMaxTime:], uint64(b.maxTime))
	for i := atProducer; i < atCount; i++ {
		h[i] = 0xff // no producer, epoch or sequence
	}
	be.PutUint32(h[atCount:], uint32(b.count))
	h.seal()
	b.count = 0
}

func appendRecord(dst []byte, offsetDelta, timeDelta int64, key, value []byte, headers Headers) []byte {
	size := 1 + varintSize(timeDelta) + varintSize(offsetDelta) +
		varintSize(int64(len(key))) + len(key) + varintSize(int64(len(value))) + len(value) + max(len(headers), 1)
	dst = append(binary.AppendVarint(dst, int64(size)), 0)
	dst = binary.AppendVarint(binary.AppendVarint(dst, timeDelta), offsetDelta)
	dst = appendField(appendField(dst, key), value)
	if len(headers) == 0 {
		return append(dst, 0)
	}
	return append(dst, headers...)
}

func varintSize(v int64) int {
	return (bits.Len64(uint64(v<<1)^uint64(v>>63)|1) + 6) / 7
}
