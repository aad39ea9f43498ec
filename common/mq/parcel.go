package mq

import (
	"context"
	"errors"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/duestream/duestream/common/internal/retry"
	"github.com/duestream/duestream/common/internal/store"
)

// A parcel is a message on its way. It is done once its receipt has an outcome or an error.
type parcel struct {
	store.Outgoing
	noWait  bool
	receipt *Receipt
}

func (p *parcel) done() bool { return p.receipt.Outcome != "" || p.receipt.Err != nil }

var windows = sync.Pool{New: func() any { return new([store.MaxBatch]parcel) }}

// newParcels reuses the memory of large windows, which would else be most of what a batch allocates.
func newParcels(count int) (parcels []parcel, release func()) {
	if count < store.MaxBatch/10 {
		return make([]parcel, count), func() {}
	}
	window := windows.Get().(*[store.MaxBatch]parcel) //nolint:forcetypeassert // It holds nothing else.
	return window[:count], func() {
		clear(window[:count])
		windows.Put(window)
	}
}

// sendWindow fills in the receipts of at most store.MaxBatch messages.
func (c *Client) sendWindow(ctx context.Context, messages []Message, receipts []Receipt) {
	done := c.sendPlain(ctx, messages, receipts)
	if messages, receipts = messages[done:], receipts[done:]; len(messages) == 0 {
		return
	}
	parcels, release := newParcels(len(messages))
	defer release()
	waiting := make([]*parcel, 0, len(messages))
	router := router{client: c}
	for i := range messages {
		message, p := &messages[i], &parcels[i]
		p.noWait, p.receipt = message.NoWait, &receipts[i]
		*p.receipt = Receipt{Queue: message.Queue, Key: message.Key, Err: message.prepare(&p.Outgoing)}
		if !p.done() && message.Topic != "" {
			waiting = append(waiting, router.copies(ctx, p)...)
		} else if !p.done() {
			waiting = append(waiting, p)
		}
	}
	c.offerUntilDone(ctx, waiting)
	for i := range receipts {
		if receipts[i].Copies != nil {
			receipts[i].sumUpCopies(messages[i].Topic)
		}
	}
}

func (c *Client) offerUntilDone(ctx context.Context, waiting []*parcel) {
	backoff := retry.Backoff{Min: 2 * time.Millisecond, Max: 100 * time.Millisecond}
	for full := false; len(waiting) > 0; full = true {
		before := len(waiting)
		for _, group := range groupByQueue(waiting) {
			c.offer(ctx, group, full)
		}
		if waiting = slices.DeleteFunc(waiting, (*parcel).done); len(waiting) < before {
			backoff.Reset()
		}
		if len(waiting) > 0 {
			_ = backoff.Wait(ctx) // The next offer sees that ctx has ended.
		}
	}
}

// groupByQueue keeps the order within each queue.
func groupByQueue(parcels []*parcel) [][]*parcel {
	first := parcels[0].receipt.Queue
	if !slices.ContainsFunc(parcels, func(p *parcel) bool { return p.receipt.Queue != first }) {
		return [][]*parcel{parcels}
	}
	var groups [][]*parcel
	positions := map[string]int{}
	for _, p := range parcels {
		position, seen := positions[p.receipt.Queue]
		if !seen {
			position, groups = len(groups), append(groups, nil)
			positions[p.receipt.Queue] = position
		}
		groups[position] = append(groups[position], p)
	}
	return groups
}

// offer tries once to store parcels of one queue. Those that are left wait for room.
func (c *Client) offer(ctx context.Context, parcels []*parcel, wasFull bool) {
	name, capacity, access := parcels[0].receipt.Queue, 0, store.Existing
	// A queue is not made only to refuse its first message.
	if slices.ContainsFunc(parcels, func(p *parcel) bool { return len(p.Body) <= DefaultMaxBody }) {
		access = store.Create
	}
	err := c.store.WithQueue(ctx, name, access, func(queue *store.Queue) error {
		capacity = queue.Settings.Capacity
		if err := c.refuseOversized(ctx, queue, parcels); err != nil {
			return err
		}
		return c.spread(ctx, queue, parcels)
	})
	for _, p := range parcels {
		switch {
		case p.done():
		case errors.Is(err, store.ErrNoQueue):
			p.receipt.Err = checkBody(name, p.Body, DefaultMaxBody)
		case err != nil && wasFull && err == ctx.Err(): //nolint:errorlint // If wrapped, it may be stored.
			p.receipt.Err = errorf(ErrFull, "%w while waiting for room: %w", err, errFull(name, capacity))
		case err != nil:
			p.receipt.Err = inQueue(name, err)
		case p.noWait:
			p.receipt.Err = errFull(name, capacity)
		}
	}
}

func errFull(queue string, capacity int) error {
	return errorf(ErrFull, "queue %q is full (capacity %d): raise it with duectl set --capacity, or add consumers", queue, capacity)
}

// refuseOversized first makes sure that the limit it knows has not been raised.
func (c *Client) refuseOversized(ctx context.Context, queue *store.Queue, parcels []*parcel) error {
	confirmed := false
	for _, p := range parcels {
		tooLarge := checkBody(queue.Name, p.Body, queue.Settings.MaxBody)
		if tooLarge == nil || p.done() {
			continue
		}
		if !confirmed {
			if err := c.confirmSettings(ctx, queue); err != nil {
				return err
			}
			confirmed = true
		}
		p.receipt.Err = tooLarge
	}
	return nil
}

// confirmSettings fails with store.ErrStale if the queue's settings have changed.
func (c *Client) confirmSettings(ctx context.Context, queue *store.Queue) error {
	current, err := c.store.Open(ctx, queue.Name, store.Create)
	if err == nil && current != queue {
		return store.ErrStale
	}
	return err
}

// spread sends each parcel to the shard of its key. One without a key may go to any shard, and so
// tries each in turn while they are full or down.
func (c *Client) spread(ctx context.Context, queue *store.Queue, parcels []*parcel) error {
	shards := len(queue.Shards)
	if shards == 1 {
		return deliver(ctx, queue.Shards[0], parcels)
	}
	start := c.firstShard()
	down := map[int]bool{}
	for turn := range shards {
		byShard := make([][]*parcel, shards)
		for i, p := range parcels {
			index := (start + turn + i) % shards
			if key := p.Envelope.Key; key != "" {
				index = queue.ShardOfKey(key).Index
			}
			if !p.done() && (turn == 0 || p.Envelope.Key == "") {
				byShard[index] = append(byShard[index], p)
			}
		}
		if !slices.ContainsFunc(byShard, func(group []*parcel) bool { return group != nil }) {
			break
		}
		for index, group := range byShard {
			err := deliver(ctx, queue.Shards[index], group)
			if err != nil && !errors.Is(err, ErrUnavailable) {
				return err
			}
			// The other shards may be on nodes that are up. After any fault but this, it may be stored.
			unsent := errors.Is(err, store.ErrNodeDown)
			if unsent {
				down[index] = true
			}
			for _, p := range group {
				if err != nil && !p.done() && (!unsent || p.Envelope.Key != "" || len(down) == shards) {
					p.receipt.Err = inQueue(queue.Name, err)
				}
			}
		}
	}
	return nil
}

// firstShard is where to start with messages that may go to any, modulo the number of shards.
func (c *Client) firstShard() int { return int(c.nextShard.Add(1) % math.MaxInt16) }

// deliver sends the parcels that are not done yet to one shard, and fills in their receipts.
func deliver(ctx context.Context, shard *store.Shard, parcels []*parcel) error {
	if slices.ContainsFunc(parcels, (*parcel).done) {
		parcels = slices.DeleteFunc(slices.Clone(parcels), (*parcel).done)
	}
	messages := make([]*store.Outgoing, len(parcels))
	for i, p := range parcels {
		messages[i] = &p.Outgoing
	}
	results, err := shard.Send(ctx, messages)
	for i, sent := range results {
		if sent.Outcome != store.Full {
			parcels[i].receipt.accept(sent)
		}
	}
	return err
}

func (r *Receipt) accept(sent store.Sent) {
	r.ID, r.Outcome, r.DueAt = sent.ID, Outcome(sent.Outcome), instant(sent.Due)
}
