package send

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/duestream/duestream/common/internal/errkind"
	"github.com/duestream/duestream/common/internal/store"
	"github.com/duestream/duestream/common/internal/store/conn"
)

// spread sends each message to the shard of its key. One without a key may go to any shard, and so
// tries each in turn while they are full or down.
func (s *Sender) spread(ctx context.Context, queue *store.Queue, messages []*Message) error {
	shards := len(queue.Shards)
	if shards == 1 {
		return deliver(ctx, queue.Shards[0], messages)
	}
	start := s.firstShard()
	down := map[int]bool{}
	for turn := range shards {
		byShard := make([][]*Message, shards)
		for i, m := range messages {
			index := (start + turn + i) % shards
			if key := m.Envelope.Key; key != "" {
				index = queue.ShardOfKey(key).Index
			}
			if !m.done() && (turn == 0 || m.Envelope.Key == "") {
				byShard[index] = append(byShard[index], m)
			}
		}
		if !slices.ContainsFunc(byShard, func(group []*Message) bool { return group != nil }) {
			break
		}
		for index, group := range byShard {
			err := deliver(ctx, queue.Shards[index], group)
			if err != nil && !errors.Is(err, errkind.ErrUnavailable) {
				return err
			}
			// The other shards may be on nodes that are up. After any fault but this, it may be stored.
			unsent := errors.Is(err, conn.ErrNodeDown)
			if unsent {
				down[index] = true
			}
			for _, m := range group {
				if err != nil && !m.done() && (!unsent || m.Envelope.Key != "" || len(down) == shards) {
					m.Err = store.InQueue(queue.Name, err)
				}
			}
		}
	}
	return nil
}

// firstShard is where to start with messages that may go to any, modulo the number of shards.
func (s *Sender) firstShard() int { return int(s.nextShard.Add(1) % math.MaxInt16) }

// deliver sends the messages that are not done yet to one shard.
func deliver(ctx context.Context, shard *store.Shard, messages []*Message) error {
	if slices.ContainsFunc(messages, (*Message).done) {
		messages = slices.DeleteFunc(slices.Clone(messages), (*Message).done)
	}
	outgoing := make([]*store.Outgoing, len(messages))
	for i, m := range messages {
		outgoing[i] = &m.Outgoing
	}
	results, err := shard.Send(ctx, outgoing)
	for i, sent := range results {
		if sent.Outcome != store.Full {
			messages[i].Sent = sent
		}
	}
	return err
}
