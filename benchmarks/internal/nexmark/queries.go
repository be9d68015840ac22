package nexmark

import (
	"time"

	"github.com/weir/weir/serde"
	"github.com/weir/weir/stream"
)

const (
	window = 10 * time.Second
	hop    = window / 5
)

var (
	number, text = serde.Int64(), serde.String()
	numberKeys   = stream.KeySerde(number)
	numberValues = stream.ValueSerde(number)
	textValues   = stream.ValueSerde(text)
)

// LocalItems is query 3: who sells in category 10, from Oregon, Idaho or California?
func LocalItems(b *stream.Builder, prefix, _ string) {
	locals := b.Stream(prefix+"persons", number, Persons).
		Filter(func(_ int64, p Person) bool { return p.isLocal() }).
		MapValues(func(_ int64, p Person) string { return p.address() }).
		ToTable("locals", numberKeys, textValues)
	b.Stream(prefix+"auctions", number, Auctions).
		Filter(func(_ int64, a Auction) bool { return a.Category == firstCategory }).
		MapValues(func(_ int64, a Auction) int64 { return a.Seller }).
		ToTable("sellers", numberKeys, numberValues).
		JoinForeign("result", locals,
			func(_, seller int64) (int64, bool) { return seller, true },
			func(_ int64, local string) string { return local }, numberKeys, textValues)
}

func (p Person) isLocal() bool   { return p.State == "OR" || p.State == "ID" || p.State == "CA" }
func (p Person) address() string { return p.Name + ", " + p.City + ", " + p.State }

// HotItems is query 5: which auction has the most bids, in each hopping window?
func HotItems(b *stream.Builder, prefix, _ string) {
	bestOfEachWindow(b.Stream(prefix+"bids", number, Bids).GroupByKey().
		Window(stream.Hopping(window, hop)).Count("counts", numberKeys, numberValues))
}

// HighestBids is query 7: which auction has the highest bid, in each tumbling window?
func HighestBids(b *stream.Builder, prefix, _ string) {
	bestOfEachWindow(b.Stream(prefix+"bids", number, Bids).
		MapValues(func(_ int64, bid Bid) int64 { return bid.Price }).GroupByKey().
		Window(stream.Tumbling(window)).Reduce("prices", func(a, b int64) int64 { return max(a, b) }, numberKeys, numberValues))
}

type score struct{ auction, points int64 }

func best(a, b score) score {
	if a.points > b.points || a.points == b.points && a.auction < b.auction {
		return a
	}
	return b
}

// bestOfEachWindow relies on points that only grow. Coalesce does what the record
// cache does for Kafka Streams.
func bestOfEachWindow(points stream.Table[stream.Windowed[int64], int64]) {
	points.Coalesce().ToStream().
		Map(func(w stream.Windowed[int64], n int64) (int64, score) { return w.Start.UnixMilli(), score{w.Key, n} }).
		GroupByKey().Reduce("result", best, numberKeys, stream.ValueSerde(scores))
}

// NewSellers is query 8: who opens an auction in the window in which they joined?
// Kafka Streams needs the long grace, or it drops records after the repartition.
func NewSellers(b *stream.Builder, prefix, out string) {
	windows := stream.Tumbling(window).Grace(time.Hour)
	joined := b.Stream(prefix+"persons", number, Persons).
		MapValues(func(_ int64, p Person) string { return p.Name }).GroupByKey().
		Window(windows).Reduce("joined", func(first, _ string) string { return first }, numberKeys, textValues)
	selling := b.Stream(prefix+"auctions", number, Auctions).
		Map(func(id int64, a Auction) (int64, int64) { return a.Seller, id }).GroupByKey().
		Window(windows).Count("selling", numberKeys, numberValues)
	joined.Join("active", selling, func(name string, _ int64) string { return name }, textValues).
		Coalesce().ToStream().
		SelectKey(func(w stream.Windowed[int64], _ string) int64 { return w.Key }).
		To(out, number, text)
}
