// Package formats numbers the forms in which weir stores things, and refuses
// those that it does not know. docs/format.md lists them.
//
// A version rises with any change that older code would misread. Its reader
// checks it before reading anything else of the thing, and before changing any.
package formats

import (
	"encoding/json"
	"errors"
	"fmt"
)

// The versions that this weir writes, which are the highest that it reads.
const (
	Log         = 1 // an embedded log's folder, and so a backup: its journal and segments
	State       = 1 // the folder of the local store
	Table       = 1 // a table's description and rows, those of aggregates included
	Topology    = 1 // an app's description, and what its steps keep and send
	AppCursor   = 1 // the data in an app's cursors
	KafkaCursor = 1 // a cursor's record on Kafka
	Postgres    = 1 // the data in the cursors of a PostgreSQL copier
	Sink        = 1 // a sink's rows in the SQL table weir_sinks
)

// ErrNewer is wrapped by every refusal here.
var ErrNewer = errors.New("upgrade weir")

// Check refuses a thing whose version is above the known one.
func Check(thing string, version, known int) error {
	if version > known {
		return fmt.Errorf("%s has format %d, and this version of weir reads up to %d: %w", thing, version, known, ErrNewer)
	}
	return nil
}

// CheckJSON is [Check] for an object with its version in the member "format".
// It looks at no other member, since a newer format may have changed them all.
// Damage is for the decoding that follows to report.
func CheckJSON(thing string, data []byte, known int) error {
	var head struct {
		Version int `json:"format"`
	}
	_ = json.Unmarshal(data, &head)
	return Check(thing, head.Version, known)
}
