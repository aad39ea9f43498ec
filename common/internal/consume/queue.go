package consume

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/duestream/duestream/common/internal/retry"
	"github.com/duestream/duestream/common/internal/store"
)

// A queueReader is the fetcher's view of one queue.
type queueReader struct {
	name     string
	queue    *store.Queue // nil until it is first opened
	stale    atomic.Bool
	reopenAt time.Time
	backoff  retry.Backoff
	turn     int         // the shard that was read last
	tokensAt time.Time   // when the rate limit next has any
	notified atomic.Bool // it is in the fetcher's channel

	// These are the scheduler's.
	order    int
	weight   float64
	progress float64 // messages read, over the weight
	awake    bool
	position int // among those awake

	mu     sync.Mutex     // lets hints read shards, which only the fetcher writes
	shards []*shardReader // never shrinks, though the queue may come to have fewer shards
}

func (q *queueReader) update(s *consumer, queue *store.Queue) {
	if queue == q.queue {
		return
	}
	q.queue, q.tokensAt = queue, time.Time{}
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, shard := range queue.Shards[min(len(q.shards), len(queue.Shards)):] {
		q.shards = append(q.shards, newShardReader(s, shard, queue.Settings.Heartbeat()))
	}
	for _, shard := range q.shards {
		shard.setHeartbeat(queue.Settings.Heartbeat())
		shard.hinted.Store(true)
		shard.hinting = false
	}
}

// next returns the shard whose turn it is, of those that may have something ready. If there is
// none, it returns when to look again.
func (q *queueReader) next(now time.Time) (*shardReader, time.Time) {
	latest := now.Add(longestPoll)
	if q.queue == nil || q.queue.Settings.Paused {
		return nil, latest
	}
	if now.Before(q.tokensAt) {
		return nil, q.tokensAt
	}
	for step := range q.queue.Shards {
		switch shard := q.shards[(q.turn+1+step)%len(q.queue.Shards)]; {
		case shard.stalled.Load() && shard.backedUp():
			latest = earlier(latest, now.Add(pollInterval/10))
		case shard.hinted.Load() || !now.Before(shard.readAt):
			return shard, latest
		default:
			latest = earlier(latest, shard.readAt)
		}
	}
	return nil, latest
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

// read reads up to count entries from a shard, as far as the rate limit allows, and notes when to
// read it next. It returns the time by Redis's clock if any of them may expire.
func (q *queueReader) read(ctx context.Context, shard *shardReader, count int, block, poll time.Duration) (entries []store.Entry, now int64, err error) {
	limited := q.queue.Settings.RateCount > 0
	shard.hinted.Store(false)
	shard.readAt = time.Time{}
	if limited {
		count, err = q.takeTokens(ctx, count)
		if count == 0 {
			return nil, 0, err
		}
	}
	q.turn = shard.shard.Index
	entries, now, err = shard.read(ctx, q.queue, count, block)
	if err != nil || len(entries) == count {
		return entries, now, err
	}
	if block == 0 {
		shard.readAt = time.Now().Add(poll)
	}
	if limited {
		_, _ = q.takeTokens(ctx, len(entries)-count) // Tokens that are not given back only slow the queue.
	}
	return entries, now, nil
}

// takeTokens looks again within the poll interval, since another replica may give some back.
func (q *queueReader) takeTokens(ctx context.Context, count int) (int, error) {
	taken, wait, err := q.queue.TakeTokens(ctx, count)
	q.tokensAt = time.Now().Add(min(wait, pollInterval))
	return taken, err
}
