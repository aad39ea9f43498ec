package mq

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/duestream/duestream/common/internal/retry"
	"github.com/duestream/duestream/common/internal/store"
)

const (
	// pollInterval bounds the wait for an entry that came without a hint, as another client's does.
	pollInterval = 500 * time.Millisecond
	// reopenInterval bounds the wait for new settings whose hint was lost.
	reopenInterval = 5 * time.Second
)

// A fetcher reads as many messages as the session has free handlers, and never more, so a busy
// replica holds nothing that an idle one could run.
//
// With one shard to read, it waits in XREADGROUP. That cannot span cluster slots and would hold
// handler slots for idle queues, so with several it reads without blocking and waits for hints.
type fetcher struct {
	*session
	feeds  []*feed
	byName map[string]*feed
	turn   int // the feed that was read last
}

// A feed is the fetcher's view of one queue.
type feed struct {
	name     string
	queue    *store.Queue // nil until it is first opened
	stale    atomic.Bool
	reopenAt time.Time
	backoff  retry.Backoff
	turn     int // the source that was read last

	mu      sync.Mutex // lets hints read sources, which only the fetcher writes
	sources []*source  // never shrinks, though the queue may come to have fewer shards
}

func newFetcher(s *session) *fetcher {
	f := &fetcher{session: s, byName: map[string]*feed{}}
	for _, name := range s.config.Queues {
		f.byName[name] = &feed{name: name}
		f.feeds = append(f.feeds, f.byName[name])
	}
	return f
}

func (f *fetcher) run(ctx context.Context) error {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for ctx.Err() == nil {
		now := time.Now()
		if err := f.reopen(ctx, now); err != nil {
			return err
		}
		wakeAt := now.Add(pollInterval)
		if free := f.config.Concurrency - int(f.running.Load()); free > 0 {
			feed, source, next := f.pick(now)
			if source != nil {
				f.read(ctx, feed, source, min(free, store.MaxBatch))
				continue
			}
			wakeAt = next
		}
		timer.Reset(time.Until(wakeAt))
		select {
		case <-f.wake:
		case <-timer.C:
		case <-ctx.Done():
		}
	}
	return nil
}

// reopen brings the settings of the feeds up to date, where that is due.
func (f *fetcher) reopen(ctx context.Context, now time.Time) error {
	for _, feed := range f.feeds {
		if !feed.stale.Load() && now.Before(feed.reopenAt) {
			continue
		}
		feed.stale.Store(false)
		queue, err := f.client.store.Open(ctx, feed.name, store.Create)
		switch {
		case ctx.Err() != nil:
			return nil //nolint:nilerr // Stopping is what was asked for.
		case errors.Is(err, ErrUnavailable):
			f.client.outage.Failed("open queue "+feed.name, err)
			feed.reopenAt = time.Now().Add(feed.backoff.Next())
		case err != nil:
			return inQueue(feed.name, err)
		default:
			feed.backoff.Reset()
			feed.reopenAt = now.Add(reopenInterval)
			feed.update(f.session, queue)
		}
	}
	return nil
}

func (feed *feed) update(s *session, queue *store.Queue) {
	if queue == feed.queue {
		return
	}
	feed.queue = queue
	feed.mu.Lock()
	defer feed.mu.Unlock()
	for _, shard := range queue.Shards[min(len(feed.sources), len(queue.Shards)):] {
		feed.sources = append(feed.sources, newSource(s, shard))
	}
	for _, source := range feed.sources {
		source.setLease(duration(queue.Settings.Lease))
		source.hinted.Store(true)
	}
}

// pick returns the next source that may have something ready, or else when to look again.
func (f *fetcher) pick(now time.Time) (*feed, *source, time.Time) {
	next := now.Add(pollInterval)
	for range f.feeds {
		f.turn = (f.turn + 1) % len(f.feeds)
		feed := f.feeds[f.turn]
		if feed.queue == nil {
			continue
		}
		for range feed.queue.Shards {
			feed.turn = (feed.turn + 1) % len(feed.queue.Shards)
			source := feed.sources[feed.turn]
			switch {
			case source.backedUp():
			case source.hinted.Load() || !now.Before(source.readAt):
				return feed, source, now
			case source.readAt.Before(next):
				next = source.readAt
			}
		}
	}
	return nil, nil, next
}

func (f *fetcher) read(ctx context.Context, feed *feed, source *source, count int) {
	var block time.Duration
	if len(f.feeds) == 1 && len(feed.queue.Shards) == 1 {
		select {
		case f.client.blockers <- struct{}{}:
			defer func() { <-f.client.blockers }()
			block = f.client.block
		default:
		}
	}

	source.hinted.Store(false)
	entries, err := source.read(ctx, count, block)
	if err != nil {
		if errors.Is(err, store.ErrStale) {
			feed.stale.Store(true)
		} else if ctx.Err() == nil {
			f.client.outage.Failed("read queue "+feed.name, err)
		}
		source.readAt = time.Now().Add(source.backoff.Next())
		return
	}
	f.client.outage.Succeeded()
	source.backoff.Reset()
	if source.readAt = (time.Time{}); block == 0 && len(entries) < count {
		source.readAt = time.Now().Add(pollInterval)
	}

	tasks := source.hold(entries)
	for i := range tasks {
		t := &tasks[i]
		switch verdict, err := vet(feed.queue, t.entry); {
		case err != nil:
			t.finish(verdict, err)
		case ctx.Err() != nil:
			t.finish(store.Returned, nil)
		default:
			f.running.Add(1)
			f.workers.do(t.run)
		}
	}
	f.letQuickHandlersFinish()
}

// vet refuses an entry that another client wrote, if no send would have accepted it.
func vet(queue *store.Queue, entry *store.Entry) (store.Verdict, error) {
	if entry.Malformed != "" {
		return store.Malformed, errors.New("the entry is malformed: " + entry.Malformed)
	}
	if !entry.Foreign {
		return "", nil
	}
	err := errors.Join(
		checkBody(queue.Name, entry.Body, queue.Settings.MaxBody),
		checkLabel("kind", entry.Kind),
		checkHeaders(entry.Headers),
	)
	if errors.Is(err, ErrTooLarge) {
		return store.Oversized, err
	}
	return store.Malformed, err
}

// hear takes a hint. It runs on another goroutine than the fetcher's.
func (f *fetcher) hear(hint store.Hint) {
	defer signal(f.wake)
	feed := f.byName[hint.Queue]
	if feed == nil {
		return
	}
	feed.mu.Lock()
	defer feed.mu.Unlock()
	switch {
	case hint.Kind == store.HintMissed:
		for _, source := range feed.sources {
			source.hinted.Store(true)
		}
		feed.stale.Store(true)
	case hint.Kind == store.HintSettings || hint.Shard >= len(feed.sources):
		feed.stale.Store(true)
	case hint.Kind == store.HintReady:
		feed.sources[hint.Shard].hinted.Store(true)
	case hint.Kind == store.HintCancel && hint.Consumer == f.name:
		feed.sources[hint.Shard].cancel(hint.Entry)
	}
}

func (f *fetcher) allSources() []*source {
	var sources []*source
	for _, feed := range f.feeds {
		sources = append(sources, feed.sources...)
	}
	return sources
}
