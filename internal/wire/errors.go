package wire

import (
	"context"
	"errors"
	"net/http"

	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/view"
)

// The failures that are the console's own.
var (
	ErrBadRequest   = errors.New("bad request")
	ErrUnauthorized = errors.New("unauthorized")
	ErrForbidden    = errors.New("forbidden")
	ErrNoRoute      = errors.New("no such route")
	ErrNoTable      = errors.New("no such table")
	ErrNoRow        = errors.New("no such row")
	ErrConflict     = errors.New("conflict")
	ErrBusy         = errors.New("busy")
	ErrTimeout      = errors.New("timed out")
)

// kinds gives each failure that callers tell apart a code. The first match counts.
var kinds = []struct {
	err    error
	code   string
	status int
}{
	{ErrTimeout, "timeout", http.StatusServiceUnavailable},
	{view.ErrElsewhere, "elsewhere", http.StatusServiceUnavailable},
	{ErrBadRequest, "bad_request", http.StatusBadRequest},
	{ErrUnauthorized, "unauthorized", http.StatusUnauthorized},
	{ErrForbidden, "forbidden", http.StatusForbidden},
	{ErrNoRoute, "no_route", http.StatusNotFound},
	{ErrNoTable, "no_table", http.StatusNotFound},
	{ErrNoRow, "no_row", http.StatusNotFound},
	{ErrConflict, "conflict", http.StatusConflict},
	{ErrBusy, "busy", http.StatusTooManyRequests},
	{driver.ErrNoTopic, "no_topic", http.StatusNotFound},
	{driver.ErrTopicExists, "topic_exists", http.StatusConflict},
	{driver.ErrNullKey, "null_key", http.StatusBadRequest},
	{driver.ErrTooLarge, "too_large", http.StatusRequestEntityTooLarge},
	{driver.ErrOutOfRange, "out_of_range", http.StatusConflict},
	{driver.ErrMissedDeletes, "missed_deletes", http.StatusConflict},
	{driver.ErrUnknown, "unknown_outcome", http.StatusInternalServerError},
	{driver.ErrClosed, "closed", http.StatusServiceUnavailable},
	{store.ErrBehind, "behind", http.StatusConflict},
	{store.ErrErased, "erased", http.StatusConflict},
	{errors.ErrUnsupported, "unsupported", http.StatusNotImplemented},
	{context.Canceled, "canceled", http.StatusServiceUnavailable},
}

// An Error is the body of every response that fails. It matches the error that
// its code stands for.
type Error struct {
	Message string `json:"error"`
	Code    string `json:"code"`
}

// Fail returns an error of a kind, with a message of its own.
func Fail(kind error, message string) *Error {
	e, _ := ErrorOf(kind)
	e.Message = message
	return e
}

// ErrorOf returns what is sent for err, and with which status.
func ErrorOf(err error) (*Error, int) {
	for _, k := range kinds {
		if errors.Is(err, k.err) {
			return &Error{err.Error(), k.code}, k.status
		}
	}
	return &Error{err.Error(), "failed"}, http.StatusInternalServerError
}

func (e *Error) Error() string { return e.Message }

func (e *Error) Unwrap() error {
	for _, k := range kinds {
		if k.code == e.Code {
			return k.err
		}
	}
	return nil
}
