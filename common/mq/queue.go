package mq

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/duestream/duestream/common/internal/store"
)

const (
	maxShards   = 256
	maxCapacity = 1_000_000_000
	minLease    = 100 * time.Millisecond
	maxLease    = 24 * time.Hour
)

// QueueConfig is a queue's settings. They live in Redis, so every process sees the same. A field
// that is set to zero goes back to its default.
type QueueConfig struct {
	// Capacity bounds the messages that are scheduled, ready or running. Each shard has its share,
	// and at least 1. The default is no bound.
	Capacity int
	// Lease is how long after its consumer falls silent a message is taken back. Consumers renew it
	// while a handler runs, so it does not limit how long that takes. The default is 10 seconds.
	Lease time.Duration
	// Retry is the policy for messages that have none of their own.
	Retry RetryPolicy
	// MaxBody is the largest body, in bytes. The default is 1 MiB, and the limit [MaxBodyLimit].
	MaxBody int
	// DeadRetention is how long dead letters are kept. The default is for ever.
	DeadRetention time.Duration
	// Shards is the number of parts, each of which can lie on another node of a Redis Cluster. It
	// can change only while the queue holds nothing. The default is 1.
	Shards int
}

// ConfigureQueue edits a queue's settings, and creates the queue if need be. If another client
// changes them meanwhile, edit is called again with theirs.
func (c *Client) ConfigureQueue(ctx context.Context, name string, edit func(*QueueConfig)) error {
	if err := checkQueueName(name); err != nil {
		return err
	}
	err := c.store.Configure(ctx, name, func(settings *store.Settings) (err error) {
		config := newQueueConfig(*settings)
		edit(&config)
		*settings, err = config.settings()
		return err
	})
	if errors.Is(err, store.ErrOccupied) {
		return errorf(ErrWrongState,
			"the shards of queue %q can change only while it holds nothing: no messages, dead letters or keys", name)
	}
	return inQueue(name, err)
}

// QueueConfig reads a queue's settings, or fails with [ErrNotFound] if it has never been used.
func (c *Client) QueueConfig(ctx context.Context, name string) (QueueConfig, error) {
	if err := checkQueueName(name); err != nil {
		return QueueConfig{}, err
	}
	queue, err := c.store.Open(ctx, name, store.Existing)
	if err != nil {
		return QueueConfig{}, inQueue(name, err)
	}
	return newQueueConfig(queue.Settings), nil
}

func newQueueConfig(s store.Settings) QueueConfig {
	return QueueConfig{
		Capacity: s.Capacity, Lease: duration(s.Lease), MaxBody: s.MaxBody, DeadRetention: duration(s.DeadRetention), Shards: s.Shards,
		Retry: RetryPolicy{MaxAttempts: s.MaxAttempts, BackoffMin: duration(s.BackoffMin), BackoffMax: duration(s.BackoffMax)},
	}
}

// settings fills in the defaults, and then checks the result.
func (q QueueConfig) settings() (store.Settings, error) {
	defaults := newQueueConfig(store.Defaults)
	q.Lease = cmp.Or(q.Lease, defaults.Lease)
	q.MaxBody = cmp.Or(q.MaxBody, defaults.MaxBody)
	q.Shards = cmp.Or(q.Shards, defaults.Shards)
	q.Retry.MaxAttempts = cmp.Or(q.Retry.MaxAttempts, defaults.Retry.MaxAttempts)
	q.Retry.BackoffMin = cmp.Or(q.Retry.BackoffMin, defaults.Retry.BackoffMin)
	q.Retry.BackoffMax = cmp.Or(q.Retry.BackoffMax, defaults.Retry.BackoffMax)

	settings := store.Settings{
		Shards: q.Shards, Capacity: q.Capacity, Lease: millis(q.Lease), MaxBody: q.MaxBody, DeadRetention: millis(q.DeadRetention),
		Retry: q.Retry.stored(),
	}
	return settings, cmp.Or(
		checkRange("capacity", q.Capacity, 0, maxCapacity),
		checkRange("lease", q.Lease, minLease, maxLease),
		checkRange("largest body", q.MaxBody, 1, MaxBodyLimit),
		checkRange("number of shards", q.Shards, 1, maxShards),
		checkDuration("retention of dead letters", q.DeadRetention),
		q.Retry.check(),
	)
}

func checkRange[T int | time.Duration](what string, value, low, high T) error {
	if value < low || value > high {
		return errorf(ErrInvalid, "the %s is %v, and must be from %v to %v", what, value, low, high)
	}
	return nil
}
