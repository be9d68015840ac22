package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/serde"
)

var shops = []Merchant{{Name: "Corner Bakery"}, {Name: "City Trams"}, {Name: "Book Barn"}, {Name: "Gift Cards 24h", Risky: true}}

// A till makes payments up.
type till struct {
	payments *changelog.TypedTopic[string, Payment]
}

func openTill(ctx context.Context, log *changelog.Log) (till, error) {
	merchants, err := changelog.OpenTopic(ctx, log, "merchants", serde.String(), serde.JSON[Merchant]())
	for i := 0; err == nil && i < len(shops); i++ {
		err = merchants.Put(ctx, fmt.Sprint("shop-", i), shops[i])
	}
	if err != nil {
		return till{}, err
	}
	payments, err := changelog.OpenTopic(ctx, log, "payments", serde.String(), serde.JSON[Payment]())
	return till{payments}, err
}

// ring takes payments until ctx ends. One in fifty is large, and some are of a stolen card.
func (t till) ring(ctx context.Context) error {
	for n, tick := 0, time.Tick(20*time.Millisecond); ctx.Err() == nil; n++ {
		p := Payment{fmt.Sprintf("%016x", rand.Uint64()), fmt.Sprint("card-", rand.IntN(100_000)), 100 + rand.Int64N(9000)}
		switch n % 50 {
		case 10:
			p.Cents *= 1000
		case 30:
			p.Card = "card-stolen"
		}
		if err := t.payments.Put(context.WithoutCancel(ctx), fmt.Sprint("shop-", rand.IntN(len(shops))), p); err != nil {
			return err
		}
		<-tick
	}
	return nil
}
