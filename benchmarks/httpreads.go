package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"time"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/console"
	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/stream"
)

const (
	httpClients = 8
	// The app is given loadRecords every loadGap, while either side is timed.
	loadRecords, loadGap = 10_000, 50 * time.Millisecond
)

// runHTTPReads times reads of random rows beside requests to a handler that does
// nothing, through the same server and connections.
func runHTTPReads(ctx context.Context, e env) (results []result, err error) {
	_, err = withLog(e, func(log *changelog.Log) (sample, error) {
		keys, requests := e.scaled(100_000), e.scaled(50_000)
		// Every key has a row from the start.
		err := fillTopic(ctx, log, eventsTopic, keys, func(i int, r *batch.Record) {
			r.Key, r.Value, r.Time = appendEventKey(r.Key[:0], i), make([]byte, 8), eventsStart
		})
		if err != nil {
			return sample{}, err
		}
		b := stream.NewBuilder("reads")
		b.Stream(eventsTopic, serde.String(), serde.Int64()).GroupByKey().Count("counts")
		app, err := b.Start(ctx, log)
		if err != nil {
			return sample{}, err
		}
		handler, err := console.New(log)
		if err = errors.Join(err, app.CatchUp(ctx)); err != nil {
			return sample{}, err
		}
		mux := http.NewServeMux()
		mux.Handle("/weir/", handler)
		mux.HandleFunc("/empty/", func(http.ResponseWriter, *http.Request) {})
		server := httptest.NewServer(mux)
		defer server.Close()
		server.Client().Transport.(*http.Transport).MaxIdleConnsPerHost = httpClients

		loading, stop := context.WithCancel(ctx)
		loaded, started := make(chan error, 1), time.Now()
		go func() { loaded <- keepLoading(loading, log, keys, e.scaled(loadRecords)) }()
		runs, err := e.interleave(5,
			func() (sample, error) { return timeRequests(server, "/empty", keys, requests) },
			func() (sample, error) { return timeRequests(server, "/weir", keys, requests) })
		stop()
		if err = errors.Join(err, <-loaded); err != nil {
			return sample{}, err
		}
		empty, reads := runs[0].median().Took.Seconds(), runs[1].median().Took.Seconds()
		results = append(results, atLeast("http-reads", 100*empty/reads, 50,
			"%% of an empty handler: %.0f against %.0f requests a second, while the app processes %.0f records a second",
			float64(requests)/reads, float64(requests)/empty, float64(app.Stats().Processed-int64(keys))/time.Since(started).Seconds()))
		return sample{}, app.Close()
	})
	return results, err
}

// keepLoading appends events at a steady rate, until ctx ends.
func keepLoading(ctx context.Context, log *changelog.Log, keys, atOnce int) error {
	ev, records := events{keys: keys}, make([]changelog.Record, atOnce)
	for n, tick := 0, time.Tick(loadGap); ctx.Err() == nil; <-tick {
		for i := range records {
			records[i] = changelog.Record{Topic: eventsTopic, Key: appendEventKey(records[i].Key[:0], ev.key(n)), Value: make([]byte, 8)}
			n++
		}
		if err := log.Append(context.WithoutCancel(ctx), records...); err != nil {
			return err
		}
	}
	return nil
}

// timeRequests asks for n rows under a prefix, and checks those that the console sends.
func timeRequests(server *httptest.Server, prefix string, keys, n int) (sample, error) {
	ask := func(key []byte) error {
		response, err := server.Client().Get(server.URL + prefix + "/api/tables/counts/row?key=" + string(key))
		if err != nil {
			return err
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		if err == nil && (response.StatusCode != http.StatusOK || prefix == "/weir" && !bytes.Contains(body, append(key, `","value":`...))) {
			err = fmt.Errorf("%s gives %s: %s", key, response.Status, body)
		}
		return err
	}
	return timed(func() error {
		var clients sync.WaitGroup
		errs := make([]error, httpClients)
		for c := range errs {
			clients.Go(func() {
				for i := c; i < n && errs[c] == nil; i += httpClients {
					errs[c] = ask(appendEventKey(nil, events{keys: keys}.key(-i)))
				}
			})
		}
		clients.Wait()
		return errors.Join(errs...)
	})
}
