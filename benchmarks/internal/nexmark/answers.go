package nexmark

import "time"

// These are the queries as plain loops over the first n events. Each passes the
// encoded rows of its answer to row.

// LocalItemsOf answers [LocalItems].
func LocalItemsOf(n int, row func(key, value []byte)) {
	_, auctions, _ := Counts(n)
	for i := range auctions {
		a := AuctionAt(i)
		if seller := PersonAt(int(a.Value.Seller)).Value; a.Value.Category == firstCategory && seller.isLocal() {
			row(writer{}.number(a.Key), []byte(seller.address()))
		}
	}
}

// HotItemsOf answers [HotItems].
func HotItemsOf(n int, row func(key, value []byte)) {
	bestOf(n, hop, func(bids int64, _ Bid) int64 { return bids + 1 }, row)
}

// HighestBidsOf answers [HighestBids].
func HighestBidsOf(n int, row func(key, value []byte)) {
	bestOf(n, window, func(price int64, b Bid) int64 { return max(price, b.Price) }, row)
}

func bestOf(n int, advance time.Duration, fold func(int64, Bid) int64, row func(key, value []byte)) {
	type cell struct{ start, auction int64 }
	points, step := map[cell]int64{}, advance.Milliseconds()
	_, _, bids := Counts(n)
	for i := range bids {
		b := BidAt(i)
		for start := b.Time / step * step; start > b.Time-window.Milliseconds(); start -= step {
			points[cell{start, b.Key}] = fold(points[cell{start, b.Key}], b.Value)
		}
	}
	winners := map[int64]score{}
	for c, p := range points {
		winners[c.start] = best(winners[c.start], score{c.auction, p})
	}
	for start, s := range winners {
		row(writer{}.number(start), writer{}.number(s.auction).number(s.points))
	}
}

// NewSellersOf answers [NewSellers].
func NewSellersOf(n int, row func(key, value []byte)) {
	_, auctions, _ := Counts(n)
	seen, size := map[int64]bool{}, window.Milliseconds()
	for i := range auctions {
		a := AuctionAt(i)
		if seller := PersonAt(int(a.Value.Seller)); seller.Time/size == a.Time/size && !seen[seller.Key] {
			seen[seller.Key] = true
			row(writer{}.number(seller.Key), []byte(seller.Value.Name))
		}
	}
}
