package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/weir/weir/stream"
)

// serveScore is the scoring service. Like a real one it is slow, and now and then busy.
func serveScore(w http.ResponseWriter, r *http.Request) {
	var c Case
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, 1<<16)).Decode(&c); err != nil || c.Payment.Cents <= 0 {
		http.Error(w, "this is no payment", http.StatusBadRequest)
		return
	}
	if time.Sleep(20 * time.Millisecond); rand.IntN(50) == 0 {
		http.Error(w, "busy", http.StatusServiceUnavailable)
		return
	}
	score := 10*(c.Recent-1) + c.Payment.Cents/1000
	if c.Merchant.Risky {
		score += 40
	}
	fmt.Fprintln(w, min(score, 100))
}

// A scorer is a client of the service.
type scorer struct {
	url    string
	client *http.Client
}

func newScorer(url string) scorer {
	return scorer{url, &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 32}}}
}

// score changes nothing at the service, so it is safe to repeat.
func (s scorer) score(ctx context.Context, _ string, c Case) (Case, error) {
	body, err := json.Marshal(c)
	if err != nil {
		return c, stream.Permanent(err)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.url, bytes.NewReader(body))
	if err != nil {
		return c, stream.Permanent(err)
	}
	response, err := s.client.Do(request)
	if err != nil {
		return c, fmt.Errorf("%w: %w", stream.ErrUnavailable, err)
	}
	defer response.Body.Close()
	switch response.StatusCode {
	case http.StatusOK:
		err = json.NewDecoder(response.Body).Decode(&c.Score)
	case http.StatusBadRequest: // the payment is at fault, and becomes a dead letter
		err = stream.Permanent(fmt.Errorf("the scorer refuses payment %q", c.Payment.ID))
	default: // the service is, and the payment waits for it
		err = fmt.Errorf("%w: the scorer answers %s", stream.ErrUnavailable, response.Status)
	}
	return c, err
}
