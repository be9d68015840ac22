package console

import (
	"cmp"
	"fmt"
	"io/fs"
	"net/http"
	"slices"

	"github.com/weir/weir/console/internal/openapi"
	"github.com/weir/weir/console/internal/page"
	"github.com/weir/weir/internal/status"
	"github.com/weir/weir/internal/wire"
)

// A route is an operation with its code. The mux, the check of a request's
// parameters and openapi.json all follow from this one list.
type route struct {
	openapi.Operation
	serve func(*Console, *call) error
}

type parameters = []openapi.Parameter

var (
	waiting = parameters{
		{Name: "fresh", Type: "boolean", Doc: "Wait until the table shows all that follows from the writes that have returned."},
		{Name: "after", Repeats: true, Doc: "Wait until it shows all that follows from the record at TOPIC:PARTITION:OFFSET."},
	}
	raw     = parameters{{Name: "raw", Type: "boolean", Doc: "Take and give the stored bytes, in base64. With index, the keys are those of its entries."}}
	ofTable = slices.Concat(waiting, raw, parameters{
		{Name: "key_format", Doc: "How keys and terms are written: text or base64 for their bytes. By default text, or JSON as rows show it."},
		{Name: "partition", Type: "integer", Repeats: true, Doc: "Read this instance's own copy of these partitions, and forward nothing."},
	})
	prefix = parameters{{Name: "prefix", Doc: "Only the keys whose bytes begin with this."}}
	ranged = slices.Concat(ofTable, prefix, parameters{
		{Name: "from", Doc: "The first key, or term."},
		{Name: "to", Doc: "The key, or term, to stop before."},
		{Name: "index", Doc: "Read through this index, in the order of its terms."},
		{Name: "term", Doc: "Only the rows that the index files under this."},
		{Name: "reverse", Type: "boolean", Doc: "Start at the end."},
	})
)

func limit(otherwise, most int) parameters {
	return parameters{{Name: "limit", Type: "integer", Doc: fmt.Sprintf("At most this many: %d by default, and up to %d.", otherwise, most)}}
}

func get(id, path, doc string, response any, serve func(*Console, *call) error, query ...parameters) route {
	timeout := parameters{{Name: "timeout", Doc: fmt.Sprintf("How long to wait for a restore, a write or another instance: %v by default, and up to %v.", defaultTimeout, maxTimeout)}}
	return route{openapi.Operation{ID: id, Method: http.MethodGet, Path: path, Doc: doc, Response: response, Parameters: slices.Concat(append(query, timeout)...)}, serve}
}

func post[In, Out any](id, path, doc string, do func(*Console, *call, In) (Out, error)) route {
	return route{openapi.Operation{ID: id, Method: http.MethodPost, Path: path, Doc: doc, Body: *new(In), Response: *new(Out)}, write(do)}
}

func asProbe(r route) route {
	r.Public, r.Unavailable = true, health{}
	return r
}

var routes = []route{
	asProbe(get("live", "/healthz", "Succeeds unless an app, a table or a copy has failed.", health{}, probe(status.Snapshot.Failures))),
	asProbe(get("ready", "/readyz", "Succeeds once all that runs here is restored.", health{}, probe(status.Snapshot.Unready))),
	get("status", "/api/status", "Every app, table and copy in this process.", status.Snapshot{}, (*Console).showStatus),
	get("app", "/api/apps/{app}", "One app, with its topology and its tasks here.", status.App{}, (*Console).showApp),

	get("tables", "/api/tables", "The tables that can be read. Each is asked for by its topic, or by its name.", tableList{}, (*Console).listTables),
	get("table", "/api/tables/{table}", "One table.", wire.Table{}, (*Console).showTable, waiting),
	get("row", "/api/tables/{table}/row", "One row, or the code no_row.", wire.Row{}, (*Console).getRow,
		parameters{{Name: "key", Required: true, Doc: "The row's key."}}, ofTable),
	get("rows", "/api/tables/{table}/rows", "A page of rows, in the order of their keys' bytes.", rowPage{}, (*Console).pageRows,
		ranged, limit(defaultPageRows, maxPageRows), parameters{{Name: "page", Doc: `The "next" of the page before.`}}),
	get("scan", "/api/tables/{table}/scan", "All rows of a range, as events: row for each, and then end or failure.", openapi.Events{}, (*Console).scanRows, ranged),
	get("watch", "/api/tables/{table}/watch", "Events: row for each present row, synced, and then put and delete, until a failure.", openapi.Events{}, (*Console).watchRows,
		ofTable, prefix, parameters{{Name: "changes_only", Type: "boolean", Doc: "Leave the present rows out."}}),

	get("topics", "/api/topics", "Every topic, with its size and settings.", wire.Topics{}, (*Console).listTopics),
	get("topic", "/api/topics/{topic}", "One topic.", wire.Topic{}, (*Console).showTopic),
	get("compaction", "/api/topics/{topic}/compaction", "Each partition's segments, and the compactor's decision. Not on Kafka.", compaction{}, (*Console).showCompaction),
	get("lastRecords", "/api/topics/{topic}/records", "The last records, oldest first.", wire.Records{}, (*Console).lastRecords, raw, limit(defaultRecords, maxPageRows)),
	get("readPartition", "/api/topics/{topic}/partitions/{partition}", "Records from an offset. There are more while next is below end, or below superseded.", wire.Stretch{}, (*Console).readPartition,
		raw, limit(defaultRecords, maxStretch), parameters{
			{Name: "offset", Type: "integer", Doc: "Where to read from. By default the start."},
			{Name: "guarded", Type: "boolean", Doc: "Fail with missed_deletes rather than pass over a tombstone that was compacted away."},
			{Name: "floor", Type: "integer", Doc: "For a guarded read, the floor of the answer before."},
		}),

	post("createTopic", "/api/topics", "Creates a topic.", (*Console).createTopic),
	post("produce", "/api/topics/{topic}/records", "Appends all the records or none. A null value is a tombstone.", (*Console).produce),
	post("compact", "/api/topics/{topic}/compact", "Compacts a topic now. Not on Kafka.", (*Console).compact),
	post("erase", "/api/topics/{topic}/erase", "Deletes keys, and removes every value that they have had from the disk. Not on Kafka.", (*Console).erase),
}

// pagePolicy lets the page load its own files and call its own routes, and no more.
const pagePolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'"

func (c *Console) newMux() *http.ServeMux {
	mux := http.NewServeMux()
	var operations []openapi.Operation
	for _, r := range routes {
		mux.Handle(r.Method+" "+r.Path, c.handler(r))
		operations = append(operations, r.Operation)
	}
	mux.HandleFunc("GET /openapi.json", func(w http.ResponseWriter, _ *http.Request) {
		if err := sendJSON(w, http.StatusOK, openapi.Describe("weir console", operations, wire.Error{})); err != nil {
			fail(w, err)
		}
	})
	if c.metrics != nil {
		mux.Handle("GET /metrics", c.metrics)
	}
	files := http.FileServerFS(page.Files)
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet && r.Method != http.MethodHead || !inPage(r.URL.Path) {
			fail(w, wire.Fail(wire.ErrNoRoute, fmt.Sprintf("there is no route %.20s %.200q: see openapi.json", r.Method, r.URL.Path)))
			return
		}
		w.Header().Set("Content-Security-Policy", pagePolicy)
		files.ServeHTTP(w, r)
	})
	return mux
}

func inPage(path string) bool {
	info, err := fs.Stat(page.Files, cmp.Or(path[1:], "index.html"))
	return err == nil && !info.IsDir()
}
