// Package nexmark has the events of an online auction, as the Nexmark benchmark
// models them, and its queries 3, 5, 7 and 8.
package nexmark

import (
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
)

// Of each 50 events, the first is a person, the next three are auctions, and the
// rest are bids. Ten happen in each millisecond.
const (
	cycle           = 50
	auctionsInCycle = 3
	bidsInCycle     = cycle - 1 - auctionsInCycle
	eventsInMilli   = 10
	start           = 1_700_000_000_000
	activePersons   = 1000
	activeAuctions  = 100
	hotEvery        = 100 // one ID in so many is hot, while it is among the newest
	personPadding   = 140 // bytes, for about 200 in all
	auctionPadding  = 450 // for 500
	bidPadding      = 80  // for 100
	firstCategory   = 10
	categories      = 5
)

// A Person is keyed by its ID.
type Person struct{ Name, Email, City, State, Extra string }

// An Auction is keyed by its ID.
type Auction struct {
	Seller, Category, Reserve int64
	Item, Extra               string
}

// A Bid is keyed by its auction's ID.
type Bid struct {
	Bidder, Price int64
	Extra         string
}

// An Event is a record of one of the three topics.
type Event[V any] struct {
	Key, Time int64
	Value     V
}

// Counts returns how many of the first n events are of each kind.
func Counts(n int) (persons, auctions, bids int) {
	cycles := max(1, n/cycle)
	return cycles, cycles * auctionsInCycle, cycles * bidsInCycle
}

var (
	cities  = []string{"Phoenix", "Fresno", "Boise", "Bend", "Tacoma", "Laramie"}
	states  = []string{"AZ", "CA", "ID", "OR", "WA", "WY"}
	padding = strings.Repeat("lorem ipsum ", 50)
)

// PersonAt returns the i-th person.
func PersonAt(i int) Event[Person] {
	event := i * cycle
	d, name := diceOf(event), "person "+strconv.Itoa(i)
	home := d.below(len(states))
	return Event[Person]{int64(i), timeOf(event), Person{name, strconv.Itoa(i) + "@example.com", cities[home], states[home], padding[:personPadding]}}
}

// AuctionAt returns the i-th auction. Three in four have a hot seller.
func AuctionAt(i int) Event[Auction] {
	event := i/auctionsInCycle*cycle + 1 + i%auctionsInCycle
	d := diceOf(event)
	return Event[Auction]{int64(i), timeOf(event), Auction{
		Seller: d.recent(event/cycle, activePersons, 4), Category: firstCategory + d.below(categories), Reserve: d.price(),
		Item: "item " + strconv.Itoa(i), Extra: padding[:auctionPadding],
	}}
}

// BidAt returns the i-th bid. One in two is for a hot auction.
func BidAt(i int) Event[Bid] {
	event := i/bidsInCycle*cycle + 1 + auctionsInCycle + i%bidsInCycle
	d := diceOf(event)
	auction := d.recent((event/cycle+1)*auctionsInCycle-1, activeAuctions, 2)
	return Event[Bid]{auction, timeOf(event), Bid{d.recent(event/cycle, activePersons, 4), d.price(), padding[:bidPadding]}}
}

func timeOf(event int) int64 { return start + int64(event/eventsInMilli) }

// dice give one event's random numbers, so that it can be made alone.
type dice struct{ rand.PCG }

func diceOf(event int) (d dice) {
	d.Seed(uint64(event)*0x9e3779b97f4a7c15, uint64(event))
	return d
}

func (d *dice) below(n int) int64 { return int64(d.Uint64() % uint64(n)) }

// price is spread evenly over six orders of magnitude.
func (d *dice) price() int64 { return int64(100 * math.Pow(10, float64(d.below(6_000_000))/1e6)) }

// recent returns one of the latest active IDs once in so many times, and otherwise the hot one.
func (d *dice) recent(newest, active, times int) int64 {
	if d.below(times) > 0 {
		return int64(newest / hotEvery * hotEvery)
	}
	return int64(newest) - d.below(min(active, newest+1))
}
