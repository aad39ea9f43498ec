package reap

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/duestream/duestream/common/internal/errkind"
	"github.com/duestream/duestream/common/internal/limit"
	"github.com/duestream/duestream/common/internal/send"
	"github.com/duestream/duestream/common/internal/store"
)

// forward moves some messages from a shard's outbox to their targets. It may be cut short anywhere,
// or run by several reapers at once: a target takes each message once, and the outbox lets go of it
// only after that.
func (r *Reaper) forward(ctx context.Context, source *store.Shard) error {
	posted, readAt, err := source.ReadOutbox(ctx)
	if err != nil || len(posted) == 0 {
		return err
	}
	byQueue, router := map[string][]*store.Forwarded{}, send.NewRouter(r.Store)
	for i := range posted {
		message := &posted[i]
		message.Fate = store.Delivered
		if message.To == nil {
			message.Fate, message.Cause = store.Unroutable, "its envelope is damaged"
			continue
		}
		if err := message.CheckForeign(); err != nil {
			r.noteFailure(message, err)
			continue
		}
		queues := []string{message.To.Queue}
		if message.To.Topic != "" {
			queues, err = router.Route(ctx, message.To.Topic)
			r.noteFailure(message, err)
		}
		for _, queue := range queues {
			byQueue[queue] = append(byQueue[queue], newForwarded(source.Queue, message, len(queues)))
		}
	}

	taken := map[*store.Shard][]*store.Forwarded{}
	for queue, messages := range byQueue {
		r.forwardTo(ctx, queue, readAt, messages, taken)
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
func (r *Reaper) forwardTo(ctx context.Context, name, readAt string, messages []*store.Forwarded, taken map[*store.Shard][]*store.Forwarded) {
	failures := map[*store.Forwarded]error{}
	err := r.Store.WithQueue(ctx, name, store.Create, func(queue *store.Queue) error {
		byShard := map[*store.Shard][]*store.Forwarded{}
		for _, message := range messages {
			failures[message] = limit.Body(name, message.Body, queue.Settings.MaxBody)
			if failures[message] != nil {
				if err := r.Store.ConfirmSettings(ctx, queue); err != nil {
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
		r.noteFailure(message.From, store.InQueue(name, cmp.Or(err, failures[message])))
	}
}

// noteFailure gives up on a message only if no wait could help it, and it has nothing else to wait for.
func (r *Reaper) noteFailure(message *store.Posted, err error) {
	switch {
	case err == nil:
	case !errors.Is(err, errkind.ErrNoRoute) && !errors.Is(err, errkind.ErrInvalid):
		r.Outage.Failed("forward messages", err)
		message.Fate = store.Postponed
	case message.Fate != store.Postponed:
		message.Fate, message.Cause = store.Unroutable, limit.ErrorText(err)
	}
}
