package mq

import (
	"errors"
	"fmt"

	"github.com/duestream/duestream/common/internal/store"
)

// The kinds of error that a call can return. Test for them with [errors.Is].
var (
	// ErrInvalid means that an argument is wrong. Nothing was changed.
	ErrInvalid = errors.New("invalid argument")
	// ErrTooLarge means that a body, a key or the headers are past their limit. It is also [ErrInvalid].
	ErrTooLarge = fmt.Errorf("%w: too large", ErrInvalid)
	// ErrFull means that a queue is at its capacity.
	ErrFull = errors.New("queue is full")
	// ErrNotFound means that there is no such queue or message.
	ErrNotFound = errors.New("not found")
	// ErrNoRoute means that no queue is bound to a topic. It is also [ErrNotFound].
	ErrNoRoute = fmt.Errorf("%w: no route", ErrNotFound)
	// ErrWrongState means that the message or the queue is not in a state that allows the change.
	ErrWrongState = errors.New("wrong state")
	// ErrUnavailable means that Redis is away or out of memory. If it was the reply that got lost,
	// the change was made; a key makes it safe to send again.
	ErrUnavailable = store.ErrUnavailable
)

// Why a handler's context ended, as [context.Cause] gives it. At the handler's timeout the cause is
// [context.DeadlineExceeded].
var (
	// ErrCancelled means that the message was cancelled. The handler's result will be ignored.
	ErrCancelled = errors.New("the message was cancelled")
	// ErrLeaseLost means that this consumer no longer holds the message. The result will be ignored.
	ErrLeaseLost = errors.New("the lease on the message was lost")
	// ErrShutdown means that the consumer's grace time is over. Unless the handler returns nil at
	// once, the message is handed back without spending an attempt.
	ErrShutdown = errors.New("the consumer is shutting down")
)

// kindError has one of the kinds above without repeating its words.
type kindError struct{ kind, text error }

func (e *kindError) Error() string   { return e.text.Error() }
func (e *kindError) Unwrap() []error { return []error{e.kind, e.text} }

func errorf(kind error, format string, args ...any) error {
	return &kindError{kind: kind, text: fmt.Errorf(format, args...)}
}
