package console_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/console"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/table"
)

func Example() {
	ctx, log, mux := context.Background(), must(changelog.OpenMemory()), http.NewServeMux()
	defer log.Close()
	server := httptest.NewServer(mux)
	defer server.Close()
	url := server.URL + "/weir"

	handler, err := console.New(log)
	if err != nil {
		panic(err)
	}
	mux.Handle("/weir/", handler)

	local := must(table.Open(ctx, log, "profiles", serde.String(), serde.String()))
	check(local.Put(ctx, "user_123", "Away"))

	client, err := console.Dial(url)
	if err != nil {
		panic(err)
	}
	defer client.Close()
	profiles, err := client.View(ctx, "profiles", serde.String(), serde.String())
	if err != nil {
		panic(err)
	}
	status, ok, err := profiles.Get(ctx, "user_123")

	fmt.Println(status, ok, err)
	// Output: Away true <nil>
}

func ExampleAdvertise() {
	log, mux := must(changelog.OpenMemory()), http.NewServeMux()
	defer log.Close()

	handler, err := console.New(log,
		console.Advertise("http://"+os.Getenv("POD_IP")+":8080/weir"),
		console.Token(os.Getenv("WEIR_TOKEN")))

	check(err)
	mux.Handle("/weir/", handler)
}
