package mq

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/duestream/duestream/common/internal/retry"
	"github.com/duestream/duestream/common/internal/store"
)

// A feed is the fetcher's view of one queue.
type feed struct {
	name     string
	queue    *store.Queue // nil until it is first opened
	stale    atomic.Bool
	reopenAt time.Time
	backoff  retry.Backoff
	turn     int         // the source that was read last
	tokensAt time.Time   // when the rate limit next has any
	roused   atomic.Bool // it is in the fetcher's channel

	// These are the rota's.
	order    int
	weight   float64
	progress float64 // messages read, over the weight
	awake    bool
	position int // among those awake

	mu      sync.Mutex // lets hints read sources, which only the fetcher writes
	sources []*source  // never shrinks, though the queue may come to have fewer shards
}

func (feed *feed) update(s *session, queue *store.Queue) {
	if queue == feed.queue {
		return
	}
	feed.queue, feed.tokensAt = queue, time.Time{}
	feed.mu.Lock()
	defer feed.mu.Unlock()
	for _, shard := range queue.Shards[min(len(feed.sources), len(queue.Shards)):] {
		feed.sources = append(feed.sources, newSource(s, shard, queue.Settings.Heartbeat()))
	}
	for _, source := range feed.sources {
		source.setHeartbeat(queue.Settings.Heartbeat())
		source.hinted.Store(true)
		source.hinting = false
	}
}

// next returns the source whose turn it is, of those that may have something ready. If there is
// none, it returns when to look again.
func (feed *feed) next(now time.Time) (*source, time.Time) {
	latest := now.Add(longestPoll)
	if feed.queue == nil || feed.queue.Settings.Paused {
		return nil, latest
	}
	if now.Before(feed.tokensAt) {
		return nil, feed.tokensAt
	}
	for step := range feed.queue.Shards {
		switch source := feed.sources[(feed.turn+1+step)%len(feed.queue.Shards)]; {
		case source.stalled.Load() && source.backedUp():
			latest = earlier(latest, now.Add(pollInterval/10))
		case source.hinted.Load() || !now.Before(source.readAt):
			return source, latest
		default:
			latest = earlier(latest, source.readAt)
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

// read reads up to count entries from a source, as far as the rate limit allows, and notes when to
// read it next. It returns the time by Redis's clock if any of them may expire.
func (feed *feed) read(ctx context.Context, source *source, count int, block, poll time.Duration) (entries []store.Entry, now int64, err error) {
	limited := feed.queue.Settings.RateCount > 0
	source.hinted.Store(false)
	source.readAt = time.Time{}
	if limited {
		if count, err = feed.takeTokens(ctx, count); count == 0 {
			return nil, 0, err
		}
	}
	feed.turn = source.shard.Index
	if entries, now, err = source.read(ctx, feed.queue, count, block); err != nil || len(entries) == count {
		return entries, now, err
	}
	if block == 0 {
		source.readAt = time.Now().Add(poll)
	}
	if limited {
		_, _ = feed.takeTokens(ctx, len(entries)-count) // Tokens that are not given back only slow the queue.
	}
	return entries, now, nil
}

// takeTokens looks again within the poll interval, since another replica may give some back.
func (feed *feed) takeTokens(ctx context.Context, count int) (int, error) {
	taken, wait, err := feed.queue.TakeTokens(ctx, count)
	feed.tokensAt = time.Now().Add(min(wait, pollInterval))
	return taken, err
}
