package main

import (
	"context"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// call returns a request's status, which is zero if there was no answer, and the body.
func call(ctx context.Context, client *http.Client, address, request, body string) (int, string) {
	method, path, _ := strings.Cut(request, " ")
	r, err := http.NewRequestWithContext(ctx, method, "http://"+address+path, strings.NewReader(body))
	if err != nil {
		return 0, err.Error()
	}
	response, err := client.Do(r)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err != nil {
		return 0, err.Error()
	}
	return response.StatusCode, string(answer)
}

func TestBank(t *testing.T) {
	ctx, stop := context.WithTimeout(t.Context(), 2*time.Minute)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	ended := make(chan error, 1)
	go func() { ended <- (&bank{dir: t.TempDir(), name: "bank"}).run(ctx, listener) }()
	defer func() {
		stop()
		must(t, <-ended)
	}()
	for _, step := range []struct {
		request, body string
		status        int
		answer        string
		eventually    bool
	}{
		{"PUT /accounts/ann", `{"email":"ann@example.com"}`, 200, `"Version":1`, false},
		{"PUT /accounts/ann", `{"email":"other@example.com"}`, 409, "expected no aggregate", false},
		{"PUT /accounts/bob", `{"email":"Ann@example.com"}`, 409, `belongs to aggregate "ann"`, false},
		{"PUT /accounts/bob", `{"email":"bob@example.com"}`, 200, "", false},
		{"PUT /accounts/ann/deposits/d", `{"cents":500}`, 200, `"Repeated":false`, false},
		{"PUT /accounts/ann/deposits/d", `{"cents":500}`, 200, `"Repeated":true`, false},
		{"PUT /accounts/ann/deposits/e", `{"cents":-5}`, 400, "cents must be", false},
		{"PUT /accounts/ann/deposits/e", `{"cents":`, 400, "the body", false},
		{"PUT /accounts/a%2Fb/deposits/e", `{"cents":5}`, 400, "id must be", false},
		{"PUT /accounts/eve/deposits/e", `{"cents":5}`, 404, "", false},
		{"PUT /accounts/ann/transfers/1", `{"to":"bob","cents":501}`, 409, "too little", false},
		{"PUT /accounts/ann/transfers/1", `{"to":"bob","cents":200}`, 200, "", false},
		{"GET /accounts/ann/transfers/1", "", 200, `"to":"bob","cents":200`, false},
		{"GET /accounts/ann/transfers/1", "", 200, "settled", true},
		{"PUT /accounts/ann/transfers/2", `{"to":"eve","cents":300}`, 200, "", false},
		{"GET /accounts/ann/transfers/2", "", 200, "refunded", true},
		{"GET /accounts/ann", "", 200, `"cents":300,"pending":0`, false},
		{"GET /accounts/eve", "", 404, "", false},
		{"DELETE /accounts/bob", "", 409, "still has money", false},
		{"PUT /accounts/bob/transfers/1", `{"to":"ann","cents":200}`, 200, "", false},
		{"DELETE /accounts/bob", "", 200, `"Ended":true`, true},
		{"GET /accounts/bob/history", "", 200, `"type":"closed"`, false},
		{"PUT /accounts/rob", `{"email":"bob@example.com"}`, 200, "", false},
	} {
		for {
			status, answer := call(ctx, http.DefaultClient, listener.Addr().String(), step.request, step.body)
			if status == step.status && strings.Contains(answer, step.answer) {
				break
			}
			if !step.eventually || ctx.Err() != nil {
				t.Fatalf("%s: got %d %s, want %d with %s", step.request, status, answer, step.status, step.answer)
			}
		}
	}
}
