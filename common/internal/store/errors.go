package store

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"

	"github.com/redis/go-redis/v9"
)

var (
	// ErrStale means that the queue must be opened again: its settings changed, or its keys are
	// gone. The call did nothing.
	ErrStale = errors.New("the queue's settings changed")
	// ErrNoQueue means that a queue has never been used.
	ErrNoQueue = errors.New("no such queue")
	// ErrOccupied refuses a new number of shards for a queue that holds something.
	ErrOccupied = errors.New("the queue is not empty")
	// ErrUnavailable marks the faults that pass when Redis is back or has room again.
	ErrUnavailable = errors.New("Redis is unavailable") //nolint:staticcheck // Redis is a name.
)

// FormatError refuses a queue that a later release has written.
type FormatError struct{ Format string }

func (e *FormatError) Error() string {
	return fmt.Sprintf("the queue is stored in format %s, which is newer than this program: upgrade duestream", e.Format)
}

// passingFaults start the replies of a Redis that is up but cannot serve yet.
var passingFaults = []string{
	"LOADING", "BUSY ", "READONLY", "MASTERDOWN", "CLUSTERDOWN", "TRYAGAIN", "MOVED", "ASK ",
	"NOREPLICAS", "MISCONF", "max number of clients",
}

// unlessGivenUp blames the network for a deadline that was not the caller's, as that of a TLS handshake.
func unlessGivenUp(ctx context.Context, err error) error {
	if _, marked := errors.AsType[*net.OpError](err); !marked && errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		return &net.OpError{Op: "dial", Err: err}
	}
	return err
}

// classify turns an error from go-redis into one that callers can act on and users can read.
func classify(err error) error {
	if err == nil || errors.Is(err, ErrUnavailable) || errors.Is(err, ErrTooOld) {
		return err
	}
	var reply redis.Error
	if !errors.As(err, &reply) {
		var network *net.OpError
		gaveUp := errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) && !errors.As(err, &network)
		if gaveUp || errors.Is(err, redis.ErrClosed) {
			return err
		}
		return fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	text := strings.TrimPrefix(reply.Error(), "ERR ")
	switch {
	case strings.HasPrefix(text, "DUESTALE"), strings.Contains(text, "NOGROUP"), strings.HasPrefix(text, "UNBLOCKED"):
		return ErrStale
	case strings.HasPrefix(text, "DUEFORMAT "):
		return &FormatError{Format: strings.TrimPrefix(text, "DUEFORMAT ")}
	case strings.Contains(text, "OOM command not allowed"):
		return fmt.Errorf("%w: it has reached maxmemory: raise that, or let consumers drain the queues", ErrUnavailable)
	case redis.IsAuthError(err):
		return fmt.Errorf("the user name or password for Redis is wrong or missing: %w", err)
	}
	for _, prefix := range passingFaults {
		if strings.HasPrefix(text, prefix) {
			return fmt.Errorf("%w: %w", ErrUnavailable, err)
		}
	}
	return err
}
