// Package status says how all that runs on a log is doing, as plain values. It
// is the one source of both the metrics and the console.
//
// An app, a table or a copier adds a function to its log's [Registry], and does
// no work for it until a [Snapshot] is taken. A snapshot belongs to its taker.
// It covers this process alone, and its counts start at zero when their owner
// is opened.
package status

import "time"

// A Snapshot is all that runs on a log, at one time. Each list is in order of name.
type Snapshot struct {
	Apps   []App   `json:"apps"`
	Tables []Table `json:"tables"`
	Copies []Copy  `json:"copies"`
}

// A State is how an app, a task, a table or a copy is doing.
type State string

// The states.
const (
	Starting  State = "starting"  // it waits for its tasks, or for its source
	Restoring State = "restoring" // it loads rows, and reads of them wait
	Running   State = "running"
	Failed    State = "failed" // it has stopped, and is listed until it is closed
)

// Health is a state, with its cause.
type Health struct {
	State   State  `json:"state"`
	Failure string `json:"failure,omitempty"`
}

// HealthOf is Failed if there is a failure, and otherwise the state given.
func HealthOf(state State, failure error) Health {
	if failure != nil {
		return Health{Failed, failure.Error()}
	}
	return Health{State: state}
}

// An App is a running topology. It is Running once each of its active tasks is.
type App struct {
	Name string `json:"name"`
	Health
	Topology    Topology `json:"topology"`
	DeadLetters string   `json:"dead_letters,omitempty"` // a topic
	Counters    Counters `json:"counters"`               // of all tasks, those that have left too
	Rebalances  int64    `json:"rebalances"`             // assignments that changed its tasks here
	Tasks       []Task   `json:"tasks"`                  // those here, by part and partition
}

// Counters count committed records.
type Counters struct {
	Processed    int64 `json:"processed"` // read from inputs and repartitions, and handled
	Written      int64 `json:"written"`   // to outputs and repartitions
	Null         int64 `json:"null"`      // skipped for having no value
	Late         int64 `json:"late"`
	Skipped      int64 `json:"skipped"`       // bad
	DeadLettered int64 `json:"dead_lettered"` // those of the skipped that were kept
	Restored     int64 `json:"restored"`      // replayed from changelogs
}

// Add adds other counts.
func (c *Counters) Add(o Counters) {
	c.Processed += o.Processed
	c.Written += o.Written
	c.Null += o.Null
	c.Late += o.Late
	c.Skipped += o.Skipped
	c.DeadLettered += o.DeadLettered
	c.Restored += o.Restored
}

// A Topology is an app's graph. It is shared between snapshots, and must not be changed.
type Topology struct {
	Parts []Part `json:"parts"`
	Nodes []Node `json:"nodes"` // each after those that lead to it
	Edges []Edge `json:"edges"`
}

// A Part is nodes that run together, as one task for each partition.
type Part struct {
	ID         int `json:"id"` // from 1
	Partitions int `json:"partitions"`
}

// A Node is one step.
type Node struct {
	ID     int      `json:"id"`   // from 1
	Part   int      `json:"part"` // zero for a global table
	Kind   string   `json:"kind"` // the DSL's word for it
	Name   string   `json:"name,omitempty"`
	Site   string   `json:"site,omitempty"`   // the file and line that added it
	Reads  string   `json:"reads,omitempty"`  // a topic
	Writes string   `json:"writes,omitempty"` // a topic
	Tables []string `json:"tables,omitempty"` // the names of those that it keeps
}

// An Edge leads from one node to another.
type Edge struct {
	From int      `json:"from"`
	To   int      `json:"to"`
	Kind EdgeKind `json:"kind"`
}

// An EdgeKind is what travels along an edge.
type EdgeKind string

// The kinds of edge.
const (
	Records     EdgeKind = "records"     // within a task
	Lookup      EdgeKind = "lookup"      // To looks at the rows of From
	Repartition EdgeKind = "repartition" // through the topic that From writes
)

// A Task is one partition of one part.
type Task struct {
	ID        string   `json:"id"`
	Part      int      `json:"part"`
	Partition int      `json:"partition"`
	Role      Role     `json:"role"`
	State     State    `json:"state"`
	Counters  Counters `json:"counters"` // since it came here
	Inputs    []Input  `json:"inputs"`   // none for a standby, or before the task has first run
}

// A Role is why a task is here.
type Role string

// The roles.
const (
	Active  Role = "active"
	Standby Role = "standby" // it only keeps the task's tables warm
)

// An Input is what a task has committed of one partition.
type Input struct {
	Topic     string `json:"topic"`
	Partition int    `json:"partition"`
	Position  int64  `json:"position"` // the next offset
	End       int64  `json:"end"`
	// Lag is End less Position. Offsets have gaps, so there may be fewer records.
	Lag       int64     `json:"lag"`
	EventTime time.Time `json:"event_time,omitzero"` // zero before the first record
}

// Reach moves the end, unless it is known to be further.
func (in *Input) Reach(end int64) {
	in.End = max(in.End, end, in.Position)
	in.Lag = in.End - in.Position
}

// A Table is rows in the local store.
type Table struct {
	Name  string    `json:"name"`
	App   string    `json:"app,omitempty"`
	Topic string    `json:"topic"` // its changelog
	Kind  TableKind `json:"kind"`
	Health
	Partitions []Partition `json:"partitions"` // those here, in order
}

// A TableKind is who keeps a table.
type TableKind string

// The kinds of table.
const (
	Written  TableKind = "table"    // ordinary code writes it
	Derived  TableKind = "derived"  // an app's tasks write it
	Followed TableKind = "follower" // a copy of a topic, as a global table is too
)

// A Partition is the local copy of one partition of a table.
type Partition struct {
	Partition int   `json:"partition"`
	Standby   bool  `json:"standby,omitempty"`
	Position  int64 `json:"position"` // the next offset in the changelog
	// Rows, and the Bytes of their keys and values, are as last counted. A large
	// table is counted less often, and Counted is false before the first time.
	Counted bool  `json:"counted"`
	Rows    int64 `json:"rows"`
	Bytes   int64 `json:"bytes"`
	// A hit is a read of a row that was answered from memory.
	CacheHits   int64   `json:"cache_hits"`
	CacheMisses int64   `json:"cache_misses"`
	Restore     Restore `json:"restore"`
}

// A Restore is how far the latest restore has got, in offsets.
type Restore struct {
	Active bool  `json:"active"`
	Done   int64 `json:"done"`
	Total  int64 `json:"total"`
}

// Share is how much is done, from 0 to 1.
func (r Restore) Share() float64 {
	switch {
	case r.Total > 0:
		return float64(r.Done) / float64(r.Total)
	case r.Active:
		return 0
	}
	return 1
}

// A Copy is tables that are kept equal to those of a database. It is Restoring
// during a snapshot.
type Copy struct {
	Name string `json:"name"` // of its replication slot
	Health
	Topics   []string `json:"topics"`
	Position string   `json:"position,omitempty"` // in the source's own notation
	// LagBytes is the source's log that it has yet to pass, as last heard.
	LagBytes int64 `json:"lag_bytes"`
	// Lag is how long the copy has been behind: zero if it is caught up.
	Lag time.Duration `json:"lag_ns"`
}
