package cluster

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/weir/weir/internal/driver"
)

type transient struct{ error }

func (t transient) Unwrap() error { return t.error }

// Transient marks an error as worth another try.
func Transient(err error) error { return transient{err} }

// IsTransient reports whether an error is worth another try.
func IsTransient(err error) bool {
	_, marked := errors.AsType[transient](err)
	return marked || kerr.IsRetriable(err) || errors.Is(err, kerr.ConcurrentTransactions)
}

// Is reports whether err is any of the targets.
func Is(err error, targets ...error) bool {
	for _, target := range targets {
		if errors.Is(err, target) {
			return true
		}
	}
	return false
}

// Worse returns the error that says more: one that another try will not cure.
func Worse(a, b error) error {
	if a == nil || b != nil && IsTransient(a) && !IsTransient(b) {
		return b
	}
	return a
}

// TopicError returns the error of a code in an answer about a topic, or nil.
// permission is the one that the request needs.
func TopicError(code int16, topic, permission string) error {
	return codeError(code, "topic", topic, permission)
}

func codeError(code int16, kind, name, permission string) error {
	switch err := kerr.ErrorForCode(code); {
	case err == nil:
		return nil
	case Is(err, kerr.TopicAuthorizationFailed, kerr.GroupAuthorizationFailed, kerr.TransactionalIDAuthorizationFailed, kerr.ClusterAuthorizationFailed):
		return fmt.Errorf("%s %q: grant this Kafka user the %s permission on it: %w", kind, name, permission, err)
	default:
		return fmt.Errorf("%s %q: %w", kind, name, err)
	}
}

// Explained adds the broker's own words to an error.
func Explained(err error, message *string) error {
	if err == nil || message == nil || *message == "" {
		return err
	}
	return fmt.Errorf("%w (%s)", err, *message)
}

// Recreated is the error about a topic that is not the one it was.
func Recreated(topic, remedy string) error {
	return fmt.Errorf("topic %q was deleted and created again: %s", topic, remedy)
}

func noTopic(name string) error { return fmt.Errorf("topic %q: %w", name, driver.ErrNoTopic) }

// Unanswered is the error about a partition that a broker's answer left out.
func Unanswered(p driver.Partition) error {
	return Transient(fmt.Errorf("the broker did not answer for %v", p))
}
