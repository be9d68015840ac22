package ledger

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/commit"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/serde"
)

// ErrStale refuses a change that was decided on rows that have changed since.
var ErrStale = errors.New("the aggregate has changed")

// A Change is what a command has decided.
type Change struct {
	ID                              string
	Seen                            int64 // the version that it was decided on, or zero
	Command, Correlation, Causation string
	Headers                         batch.Headers

	Events [][]byte
	Folded // after the events, if there are any
}

// Folded is what some events leave.
type Folded struct {
	Alive  bool
	State  []byte
	Claims []Claim
}

// A Claim is a value that one aggregate at a time may have.
type Claim struct{ Name, Value string }

// key holds a hash, since a key outlives an erasure in its tombstone.
func (c Claim) key() string {
	sum := sha256.Sum256([]byte(c.Value))
	return "claim/" + c.Name + "/" + hex.EncodeToString(sum[:])
}

// A Taken refuses a claim.
type Taken struct {
	Claim
	Holder string
}

func (e *Taken) Error() string {
	return fmt.Sprintf("%s %.100q belongs to aggregate %q", e.Name, e.Value, e.Holder)
}

// A Tx is a transaction on the tables. Its first error sticks, and fails it.
type Tx struct{ *commit.Tx }

func (tx Tx) err() error { return tx.Fail(nil) }

func (tx Tx) get[T any](table int, s serde.Serde[T], key []byte) (T, bool) {
	row, ok, err := tx.Get(table, key)
	v, ok, err := decode(s, row, ok, err)
	_ = tx.Fail(err)
	return v, ok
}

func (tx Tx) put[T any](table int, s serde.Serde[T], key []byte, v T) {
	value, err := s.Append(make([]byte, 0, 256), v)
	if tx.Fail(err) == nil {
		_ = tx.Put(table, key, value)
	}
}

func (tx Tx) delete(table int, key []byte) { _ = tx.Delete(table, key) }

func (tx Tx) fact(key []byte) (string, bool) { return tx.get(facts, serde.String(), key) }

func (tx Tx) setFact(key []byte, value string) { _ = tx.Put(facts, key, []byte(value)) }

func (tx Tx) floor() int64 {
	text, ok := tx.fact(floorKey)
	floor, err := strconv.ParseInt(text, 10, 64)
	if ok && err != nil {
		_ = tx.Fail(fmt.Errorf("the highest ended version is damaged: %w", err))
	}
	return floor
}

// Apply makes a change.
func (l *Ledger) Apply(t *commit.Tx, c *Change) (Outcome, error) {
	tx := Tx{t}
	head, alive := tx.get(states, Heads, []byte(c.ID))
	repeated := false
	if c.Command != "" {
		_, repeated = tx.get(commands, outcomes, commandKey(c.ID, c.Command))
	}
	if head.Version != c.Seen || repeated {
		return Outcome{}, tx.Fail(ErrStale)
	}
	outcome := Outcome{Version: head.Version}
	if len(c.Events) > 0 {
		if !alive {
			head = tx.begin(c.ID)
		}
		outcome = Outcome{head.Version + int64(len(c.Events)), len(c.Events), !c.Alive}
		entry := Entry{
			ID: c.ID, First: head.First, Fold: l.Setup.Fold, Time: tx.Time,
			Command: c.Command, Correlation: c.Correlation, Causation: c.Causation,
		}
		tx.Headers = c.Headers
		for _, entry.Event = range c.Events {
			head.Version++
			entry.Version, entry.Ends = head.Version, outcome.Ended && head.Version == outcome.Version
			tx.put(events, Entries, eventKey(c.ID, entry.Version), entry)
		}
		tx.Headers, head.Fold = nil, l.Setup.Fold
		tx.settle(c.ID, head, alive, c.Folded)
	}
	if c.Command != "" {
		tx.put(commands, outcomes, commandKey(c.ID, c.Command), outcome)
	}
	return outcome, tx.err()
}

// begin returns the head of a life that has no event yet.
func (tx Tx) begin(id string) Head {
	if _, ok := tx.fact(erasingKey(id)); ok {
		_ = tx.Fail(errors.New("it is being erased: wait for Erase, or call it again if it failed"))
	}
	floor := tx.floor()
	return Head{Version: floor, First: floor + 1}
}

// settle stores a head with a new state, or ends its life. The head comes with
// the claims that it has held so far.
func (tx Tx) settle(id string, head Head, stored bool, f Folded) {
	var claims []string
	for _, c := range f.Claims {
		key := c.key()
		if claims = append(claims, key); slices.Contains(head.Claims, key) {
			continue
		}
		if holder, taken := tx.fact([]byte(key)); taken {
			_ = tx.Fail(&Taken{c, holder})
		}
		tx.setFact([]byte(key), id)
	}
	for _, key := range head.Claims {
		if !slices.Contains(claims, key) {
			tx.delete(facts, []byte(key))
		}
	}
	if f.Alive {
		head.State, head.Claims = f.State, claims
		tx.put(states, Heads, []byte(id), head)
		return
	}
	if stored {
		tx.delete(states, []byte(id))
	}
	if head.Version > tx.floor() {
		tx.setFact(floorKey, strconv.FormatInt(head.Version, 10))
	}
}

// Confirm changes nothing, but commits, which only the true writer can. That
// proves that what was read before it was not stale.
func (l *Ledger) Confirm(tx *commit.Tx) error {
	tx.SetCursor(driver.Cursor{
		Name: ownCursors + "confirmed", Partition: driver.Partition{Topic: l.States().Name},
		Position: driver.Position{Offset: driver.Oldest},
	})
	return nil
}
