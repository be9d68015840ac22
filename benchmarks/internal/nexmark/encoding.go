package nexmark

import (
	"encoding/binary"
	"errors"

	"github.com/weir/weir/serde"
)

// Both sides write their own serdes for one plain encoding, so that the queries
// compare stream processors and not JSON libraries. Fields follow in order: a
// number in 8 bytes, and text after its length in 2.
var (
	Persons serde.Serde[Person] = fields[Person]{
		func(w writer, p Person) writer {
			return w.text(p.Name).text(p.Email).text(p.City).text(p.State).text(p.Extra)
		},
		func(r reader) (Person, reader) {
			return Person{r.text(), r.text(), r.text(), r.text(), r.text()}, r.rest()
		},
	}
	Auctions serde.Serde[Auction] = fields[Auction]{
		func(w writer, a Auction) writer {
			return w.number(a.Seller).number(a.Category).number(a.Reserve).text(a.Item).text(a.Extra)
		},
		func(r reader) (Auction, reader) {
			return Auction{r.number(), r.number(), r.number(), r.text(), r.text()}, r.rest()
		},
	}
	Bids serde.Serde[Bid] = fields[Bid]{
		func(w writer, b Bid) writer { return w.number(b.Bidder).number(b.Price).text(b.Extra) },
		func(r reader) (Bid, reader) { return Bid{r.number(), r.number(), r.text()}, r.rest() },
	}
	scores serde.Serde[score] = fields[score]{
		func(w writer, s score) writer { return w.number(s.auction).number(s.points) },
		func(r reader) (score, reader) { return score{r.number(), r.number()}, r.rest() },
	}
)

type fields[T any] struct {
	write func(writer, T) writer
	read  func(reader) (T, reader)
}

func (f fields[T]) Append(dst []byte, v T) ([]byte, error) { return f.write(dst, v), nil }

func (f fields[T]) Decode(data []byte) (T, error) {
	v, rest := f.read(reader{data: data})
	if rest.short || len(rest.data) > 0 {
		return v, errors.New("the value's length is not that of its fields")
	}
	return v, nil
}

type writer []byte

func (w writer) number(n int64) writer { return binary.BigEndian.AppendUint64(w, uint64(n)) }
func (w writer) text(s string) writer {
	return append(binary.BigEndian.AppendUint16(w, uint16(len(s))), s...)
}

type reader struct {
	data  []byte
	short bool
}

func (r *reader) take(n int) (field []byte) {
	if n > len(r.data) {
		r.short = true
		return make([]byte, n)
	}
	field, r.data = r.data[:n], r.data[n:]
	return field
}

func (r *reader) number() int64 { return int64(binary.BigEndian.Uint64(r.take(8))) }
func (r *reader) text() string  { return string(r.take(int(binary.BigEndian.Uint16(r.take(2))))) }
func (r *reader) rest() reader  { return *r }
