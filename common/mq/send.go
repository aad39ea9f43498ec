package mq

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/duestream/duestream/common/internal/store"
)

// Outcome is what a send did.
type Outcome string

const (
	// Created means that the message was stored.
	Created Outcome = store.Created
	// Duplicate means that nothing was stored, as another message has the key.
	Duplicate Outcome = store.Duplicate
	// Replaced means that the message was stored in place of the one that had the key.
	Replaced Outcome = store.Replaced
)

// Receipt is the result of sending one message.
type Receipt struct {
	// ID and DueAt are those of the message that now has the key, if the outcome is [Duplicate].
	ID         string
	Queue, Key string
	Outcome    Outcome
	DueAt      time.Time
	// Err says why the message was not accepted, in which case there is no ID or Outcome.
	Err error
	// Copies has a receipt for each queue, if the message went to a topic. The message itself then
	// has no ID or Queue, and has the outcome of its first copy that is no duplicate.
	Copies []Receipt
}

// Send stores a message. If its queue is full, Send waits for room until ctx ends, unless the
// message has NoWait. A duplicate is an outcome, not an error.
func (c *Client) Send(ctx context.Context, message Message) (Receipt, error) {
	messages, receipts := []Message{message}, make([]Receipt, 1)
	ctx, sending := c.telemetry.startSend(ctx, messages)
	sending.stamp.apply(messages)
	c.sendWindow(ctx, messages, receipts)
	sending.end(ctx, receipts, receipts[0].Err)
	return receipts[0], receipts[0].Err
}

// SendBatch sends messages in order, to any queues, and returns a receipt for each. It is not
// atomic: if the error is not nil, it wraps the first failure, and the receipts tell which failed.
func (c *Client) SendBatch(ctx context.Context, messages []Message) (receipts []Receipt, err error) {
	receipts = make([]Receipt, len(messages))
	ctx, sending := c.telemetry.startSend(ctx, messages)
	defer func() { sending.end(ctx, receipts, err) }()
	var first, outage error
	failed := 0
	for start := 0; start < len(messages); start += store.MaxBatch {
		end := min(start+store.MaxBatch, len(messages))
		if outage == nil {
			c.sendWindow(ctx, sending.stamped(messages[start:end]), receipts[start:end])
		}
		for i := start; i < end; i++ {
			if receipts[i].Outcome != "" {
				continue
			}
			if receipts[i].Err == nil {
				receipts[i] = Receipt{Queue: messages[i].Queue, Key: messages[i].Key, Err: outage}
			}
			if failed++; first == nil {
				first = fmt.Errorf("message %d: %w", i, receipts[i].Err)
			}
		}
		// If none got through, each further window would wait for the same timeouts.
		if outage == nil && !slices.ContainsFunc(receipts[start:end], func(r Receipt) bool { return !errors.Is(r.Err, ErrUnavailable) }) {
			outage = fmt.Errorf("not sent, after an earlier failure: %w", receipts[start].Err)
		}
	}
	if failed > 0 {
		return receipts, fmt.Errorf("%d of %d messages failed; %w", failed, len(messages), first)
	}
	return receipts, nil
}
