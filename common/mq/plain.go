package mq

import (
	"context"
	"errors"
	"maps"

	"github.com/duestream/duestream/common/internal/store"
)

// sendPlain is the short way for plain messages to one queue. It fills in the first receipts, and
// returns how many: at anything out of the ordinary it leaves the rest, unsent, to go as parcels.
func (c *Client) sendPlain(ctx context.Context, messages []Message, receipts []Receipt) (done int) {
	plain, largest := asPlain(messages)
	if plain == nil || largest > DefaultMaxBody {
		return 0
	}
	name := messages[0].Queue
	fail := func(end int, err error) {
		for ; done < end; done++ {
			receipts[done] = Receipt{Queue: name, Err: inQueue(name, err)}
		}
	}
	queue, err := c.store.Queue(ctx, name, store.Create)
	if err != nil {
		fail(len(plain), err)
	}
	if err != nil || largest > queue.Settings.MaxBody {
		return done
	}
	for left, index := len(queue.Shards), c.firstShard(); done < len(plain); left, index = left-1, index+1 {
		end := done + (len(plain)-done+left-1)/left
		results, err := queue.Shards[index%len(queue.Shards)].Append(ctx, plain[done:end])
		for _, sent := range results {
			if sent.Outcome == store.Full {
				return done
			}
			receipts[done].Queue = name
			receipts[done].accept(sent)
			done++
		}
		if errors.Is(err, store.ErrStale) || errors.Is(err, store.ErrNodeDown) {
			return done
		}
		fail(end, err)
	}
	return done
}

// asPlain returns nil unless all the messages are valid, plain and for one queue.
func asPlain(messages []Message) (plain []store.Plain, largestBody int) {
	var labels store.Labels
	for i := range messages {
		m := &messages[i]
		if m.Queue != messages[0].Queue || m.Topic != "" || m.Key != "" || m.When != (When{}) || m.TTL != 0 || m.DedupeFor != 0 || m.OnConflict != Keep {
			return nil, 0
		}
		if i == 0 || !sameLabels(m, &messages[i-1]) {
			var out store.Outgoing
			if m.prepare(&out) != nil {
				return nil, 0
			}
			labels = out.Envelope.Labels()
		}
		if plain == nil {
			plain = make([]store.Plain, len(messages))
		}
		plain[i], largestBody = store.Plain{Labels: labels, Body: m.Body}, max(largestBody, len(m.Body))
	}
	return plain, largestBody
}

func sameLabels(a, b *Message) bool {
	return a.Kind == b.Kind && a.Retry == b.Retry && (len(a.Headers)+len(b.Headers) == 0 || maps.Equal(a.Headers, b.Headers))
}
