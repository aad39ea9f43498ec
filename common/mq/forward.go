package mq

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"

	"github.com/duestream/duestream/common/internal/store"
)

// The headers that a dead-letter route adds to a message. All but the last two tell of its latest death.
const (
	HeaderDeathReason = "due-death-reason"
	HeaderDeathQueue  = "due-death-queue"
	HeaderDeathID     = "due-death-id"
	HeaderDeathError  = "due-death-error" // if it had one
	HeaderDeathKey    = "due-death-key"   // the last key that it had, if any
	HeaderDeathCount  = "due-death-count"

	HeaderFirstDeathReason = "due-first-death-reason"
	HeaderFirstDeathQueue  = "due-first-death-queue"
)

// forward moves some messages from a shard's outbox to their targets. It may be cut short anywhere,
// or run by several reapers at once: a target takes each message once, and the outbox lets go of it
// only after that.
func (c *Client) forward(ctx context.Context, source *store.Shard) error {
	posted, readAt, err := source.ReadOutbox(ctx)
	if err != nil || len(posted) == 0 {
		return err
	}
	byQueue, router := map[string][]*store.Forwarded{}, router{client: c}
	for i := range posted {
		message := &posted[i]
		if message.Fate = store.Delivered; message.To == nil {
			message.Fate, message.Cause = store.Unroutable, "its envelope is damaged"
			continue
		}
		if err := checkForeign(&message.Message); err != nil {
			c.noteFailure(message, err)
			continue
		}
		queues := []string{message.To.Queue}
		if message.To.Topic != "" {
			queues, err = router.route(ctx, message.To.Topic)
			c.noteFailure(message, err)
		}
		for _, queue := range queues {
			byQueue[queue] = append(byQueue[queue], newForwarded(source.Queue, message, len(queues)))
		}
	}

	taken := map[*store.Shard][]*store.Forwarded{}
	for queue, messages := range byQueue {
		c.forwardTo(ctx, queue, readAt, messages, taken)
	}
	if err := source.FinishOutbox(ctx, posted); err != nil {
		return err
	}
	for shard, messages := range taken {
		messages = slices.DeleteFunc(messages, func(message *store.Forwarded) bool { return message.From.Fate != store.Delivered })
		_ = shard.ReleaseForwarded(ctx, messages) // Failing that, it forgets them in a week.
	}
	return nil
}

// forwardTo offers messages to one queue, and adds those that it has to taken.
func (c *Client) forwardTo(ctx context.Context, name, readAt string, messages []*store.Forwarded, taken map[*store.Shard][]*store.Forwarded) {
	failures := map[*store.Forwarded]error{}
	err := c.store.WithQueue(ctx, name, store.Create, func(queue *store.Queue) error {
		byShard := map[*store.Shard][]*store.Forwarded{}
		for _, message := range messages {
			if failures[message] = checkBody(name, message.Body, queue.Settings.MaxBody); failures[message] != nil {
				if err := c.confirmSettings(ctx, queue); err != nil {
					return err
				}
				continue
			}
			// Every offer of a message must reach the same shard, which alone remembers taking it.
			shard := queue.ShardOfKey(cmp.Or(message.Envelope.Key, message.From.Token()))
			byShard[shard] = append(byShard[shard], message)
		}
		for shard, group := range byShard {
			err := shard.TakeForwarded(ctx, readAt, group)
			if errors.Is(err, store.ErrStale) {
				return err
			} else if err == nil {
				taken[shard] = append(taken[shard], group...)
			}
			for _, message := range group {
				failures[message] = err
			}
		}
		return nil
	})
	for _, message := range messages {
		c.noteFailure(message.From, inQueue(name, cmp.Or(err, failures[message])))
	}
}

// noteFailure gives up on a message only if no wait could help it, and it has nothing else to wait for.
func (c *Client) noteFailure(message *store.Posted, err error) {
	switch {
	case err == nil:
	case !errors.Is(err, ErrNoRoute) && !errors.Is(err, ErrInvalid):
		c.outage.Failed("forward messages", err)
		message.Fate = store.Postponed
	case message.Fate != store.Postponed:
		message.Fate, message.Cause = store.Unroutable, errorText(err)
	}
}

// newForwarded makes the message that one of several queues gets.
func newForwarded(origin string, from *store.Posted, queues int) *store.Forwarded {
	out := store.Outgoing{Body: from.Body, Options: store.SendOptions{Replace: from.To.Replace}}
	out.Envelope = store.Envelope{Kind: from.Kind, Topic: from.To.Topic, Headers: from.Headers}
	if e := &out.Envelope; from.To.Letter {
		e.Deaths, e.Copies, e.Headers = from.Deaths+1, max(from.Copies, 1)*queues, deathHeaders(origin, from)
	} else {
		e.Key, e.Due, e.TTL, e.Dedupe, e.Retry = from.Key, from.Due, from.TTL, from.Dedupe, from.Retry
	}
	return &store.Forwarded{Outgoing: out, From: from}
}

func deathHeaders(origin string, letter *store.Posted) map[string]string {
	headers := map[string]string{}
	maps.Copy(headers, letter.Headers)
	if letter.Deaths == 0 {
		headers[HeaderFirstDeathQueue], headers[HeaderFirstDeathReason] = origin, letter.Reason
	}
	headers[HeaderDeathQueue], headers[HeaderDeathReason], headers[HeaderDeathID] = origin, letter.Reason, letter.ID
	headers[HeaderDeathCount] = strconv.Itoa(letter.Deaths + 1)
	if letter.Key != "" {
		headers[HeaderDeathKey] = letter.Key
	}
	if delete(headers, HeaderDeathError); letter.Error != "" {
		headers[HeaderDeathError] = letter.Error
	}
	return headers
}
