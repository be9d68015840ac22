package console_test

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/console"
)

// No parameter is the server's fault, and every answer is JSON.
func FuzzParameters(f *testing.F) {
	routes := []string{"tables/orders/row", "tables/orders/rows", "topics/shop-in/records", "topics/shop-in/partitions/0"}
	for route, query := range []string{"key=YQ==&key_format=base64&fresh=true", "index=by-country&term=NO&limit=1&reverse=true&page=61", "limit=2", "offset=-1"} {
		f.Add(uint8(route), query)
	}
	ctx, log := context.Background(), must(changelog.OpenMemory())
	defer log.Close()
	check(log.CreateTopic(ctx, "shop-in", changelog.TopicConfig{Partitions: 2}))
	check(log.Append(ctx, changelog.Record{Topic: "shop-in", Key: []byte("a"), Value: []byte(`{"Country":"NO"}`)}))
	handler := must(console.New(log))
	check(must(newShop("shop").Start(ctx, log)).CatchUp(ctx))
	f.Fuzz(func(t *testing.T, route uint8, query string) {
		if strings.Contains(query, "after") {
			t.Skip("it may ask to wait for a record that never comes")
		}
		request, answer := httptest.NewRequest("GET", "http://localhost/api/"+routes[int(route)%len(routes)], nil), httptest.NewRecorder()
		request.URL.RawQuery = query
		handler.ServeHTTP(answer, request)
		if answer.Code == http.StatusInternalServerError || !json.Valid(answer.Body.Bytes()) {
			t.Fatalf("%d %s", answer.Code, answer.Body)
		}
	})
}
