package eventsource

import (
	"errors"
	"fmt"

	"github.com/weir/weir/eventsource/internal/ledger"
)

// The errors that callers tell apart, with errors.Is. Those of package changelog
// come through too: after [changelog.ErrUnknown], try again with the same [CommandID].
var (
	// ErrNotFound means that an aggregate has not begun, or has ended.
	ErrNotFound = errors.New("not found")
	// ErrInvalid refuses an ID or a command that is malformed, or past a limit.
	ErrInvalid = errors.New("invalid")
	// ErrHistoryDropped refuses a rebuild that needs events which are gone.
	ErrHistoryDropped = ledger.ErrHistoryDropped
)

// A ConflictError refuses an append that expected another version. Either may be [NoVersion].
type ConflictError struct {
	Expected, Actual int64
}

func (e *ConflictError) Error() string {
	describe := func(version int64) string {
		if version == NoVersion {
			return "no aggregate"
		}
		return fmt.Sprint("version ", version)
	}
	return fmt.Sprintf("expected %s, and found %s", describe(e.Expected), describe(e.Actual))
}

// A UniqueError refuses a state with a [Unique] value that another aggregate holds.
type UniqueError struct {
	Name, Value string
	Holder      string // the other aggregate's ID
}

func (e *UniqueError) Error() string {
	return fmt.Sprintf("%s %.100q belongs to aggregate %q", e.Name, e.Value, e.Holder)
}

// A NotWriterError refuses a command on a replica that does not write.
type NotWriterError struct {
	Address string // what the writer gave to [Advertise]
}

func (e *NotWriterError) Error() string {
	if e.Address == "" {
		return "another replica is the writer: give each the option Advertise, to learn which"
	}
	return "the writer is the replica at " + e.Address + ": send commands there"
}

// public lets errors.As find the exported form of an internal error.
func public(err error) error {
	if taken, ok := errors.AsType[*ledger.Taken](err); ok {
		return alias{err, &UniqueError{taken.Name, taken.Value, taken.Holder}}
	}
	return err
}

// An alias reads as one error, and unwraps to another.
type alias struct {
	error
	as error
}

func (a alias) Unwrap() error { return a.as }
