package mq

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/duestream/duestream/common/internal/store"
)

const (
	// pollInterval bounds the wait for an entry that came without a hint, as another client's does.
	pollInterval = 500 * time.Millisecond
	// With many shards it grows, so that polling them takes at most one read in pollPace.
	pollPace    = 5 * time.Millisecond
	longestPoll = 10 * pollInterval
	// reopenPolls is how many of those intervals pass before new settings show whose hint was lost.
	reopenPolls = 10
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
	rota   *rota
	roused chan *feed // by a hint; it has room for all

	anyStale atomic.Bool
	reopenAt time.Time // the earliest of any feed
	shards   int       // of all the feeds
	suspects []*source // whose last read failed
}

func newFetcher(s *session) *fetcher {
	f := &fetcher{session: s, byName: map[string]*feed{}, rota: newRota(&s.config), roused: make(chan *feed, len(s.config.Queues))}
	for order, name := range s.config.Queues {
		f.byName[name] = &feed{name: name, order: order, weight: float64(cmp.Or(s.config.Weights[name], 1))}
		f.feeds = append(f.feeds, f.byName[name])
	}
	return f
}

func (f *fetcher) run(ctx context.Context) error {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for ctx.Err() == nil {
		now := time.Now()
		if f.anyStale.Swap(false) || !now.Before(f.reopenAt) {
			if err := f.reopen(ctx, now); err != nil {
				return err
			}
		}
		for range len(f.roused) {
			feed := <-f.roused
			feed.roused.Store(false)
			f.rota.place(feed, now)
		}
		wakeAt := earlier(f.reopenAt, f.clearSuspects(ctx, now))
		if free := f.config.Concurrency - int(f.running.Load()); free > 0 {
			// A source that is only a moment behind with its results keeps its turn.
			if feed, source := f.rota.next(now); source != nil && !source.backedUp() {
				f.read(ctx, feed, source, min(free, f.rota.share(feed), store.MaxBatch))
				continue
			}
			wakeAt = earlier(wakeAt, f.rota.asleep.Next())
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

// reopen brings up to date the settings of the feeds that are stale, and of one that is merely due:
// on a slow Redis, going through many could leave no time for reading.
func (f *fetcher) reopen(ctx context.Context, now time.Time) error {
	f.reopenAt = now.Add(longestPoll)
	routineDone := false
	for _, feed := range f.feeds {
		stale := feed.stale.Swap(false)
		routine := !stale && !now.Before(feed.reopenAt) && (feed.queue == nil || !routineDone)
		if stale || routine {
			if err := f.open(ctx, feed); err != nil || ctx.Err() != nil {
				return err
			}
		}
		routineDone, f.reopenAt = routineDone || routine, earlier(f.reopenAt, feed.reopenAt)
	}
	return nil
}

// open fails only for what waiting cannot mend.
func (f *fetcher) open(ctx context.Context, feed *feed) error {
	queue, err := f.client.store.Open(ctx, feed.name, store.Create)
	switch {
	case ctx.Err() != nil:
		return nil //nolint:nilerr // Stopping is what was asked for.
	case errors.Is(err, ErrUnavailable):
		f.client.outage.Failed("open queue "+feed.name, err)
		feed.reopenAt = time.Now().Add(feed.backoff.Next())
		return nil
	case err != nil:
		return inQueue(feed.name, err)
	}
	feed.backoff.Reset()
	f.shards -= len(feed.sources)
	feed.update(f.session, queue)
	f.shards += len(feed.sources)
	feed.reopenAt = time.Now().Add(reopenPolls * f.poll())
	f.rota.place(feed, time.Now())
	return nil
}

func (f *fetcher) poll() time.Duration {
	return min(max(time.Duration(max(f.shards, len(f.feeds)))*pollPace, pollInterval), longestPoll)
}

// clearSuspects hands back what failed reads left pending. That cannot wait for a source's next read,
// which may not come within the lease. It returns when to look again.
func (f *fetcher) clearSuspects(ctx context.Context, now time.Time) time.Time {
	next := now.Add(pollInterval)
	f.suspects = slices.DeleteFunc(f.suspects, func(s *source) bool {
		if !now.Before(s.readAt) {
			err := s.returnUnseen(ctx)
			if err == nil || errors.Is(err, store.ErrStale) { // With its group gone, nothing is pending.
				return true
			}
			s.readAt = time.Now().Add(s.backoff.Next())
		}
		next = earlier(next, s.readAt)
		return false
	})
	return next
}

func (f *fetcher) read(ctx context.Context, feed *feed, source *source, count int) {
	var block time.Duration
	if len(f.feeds) == 1 && len(feed.queue.Shards) == 1 && feed.queue.Settings.RateCount == 0 {
		select {
		case f.client.blockers <- struct{}{}:
			defer func() { <-f.client.blockers }()
			block = f.client.block
		default:
		}
	}
	entries, now, err := feed.read(ctx, source, count, block, f.poll())
	f.rota.charge(feed, len(entries))
	if err != nil {
		if errors.Is(err, store.ErrStale) {
			f.markStale(feed)
		} else if ctx.Err() == nil {
			f.client.outage.Failed("read queue "+feed.name, err)
		}
		source.readAt = time.Now().Add(source.backoff.Next())
		if !slices.Contains(f.suspects, source) {
			f.suspects = append(f.suspects, source)
		}
		return
	}
	f.client.outage.Succeeded()
	source.backoff.Reset()

	if len(entries) > 0 {
		f.start(ctx, feed, source, entries, now, block > 0 && f.rulesChanged(ctx, feed))
	}
}

// start gives each entry a handler, unless it must not run. The time is Redis's, as of the read.
func (f *fetcher) start(ctx context.Context, feed *feed, source *source, entries []store.Entry, now int64, overtaken bool) {
	f.starting.Lock()
	defer f.starting.Unlock()
	tasks := source.hold(feed.queue, entries)
	for i := range tasks {
		t := &tasks[i]
		expires := t.entry.Expires(feed.queue.Settings.TTL)
		switch verdict, err := vet(feed.queue, t.entry); {
		case overtaken || ctx.Err() != nil:
			t.finish(store.Returned, nil)
		case err != nil:
			t.finish(verdict, err)
		case expires != 0 && expires <= now:
			t.finish(store.Expired, nil)
			// If the TTL is no longer the queue's, the message comes straight back.
			feed.reopenAt = earlier(feed.reopenAt, time.Now().Add(pollInterval/10))
			f.reopenAt = earlier(f.reopenAt, feed.reopenAt)
		default:
			f.running.Add(1)
			f.workers.do(t.run)
		}
	}
	f.letQuickHandlersFinish()
}

// rulesChanged reports whether what may start has changed while a read was blocked.
func (f *fetcher) rulesChanged(ctx context.Context, feed *feed) bool {
	if !feed.stale.Load() {
		return false
	}
	queue, err := f.client.store.Open(ctx, feed.name, store.Create)
	if err != nil {
		return true
	}
	old, current := &feed.queue.Settings, &queue.Settings
	return current.TTL != old.TTL || current.RateCount != old.RateCount || current.MaxBody != old.MaxBody
}

// hear takes a hint. It runs on another goroutine than the fetcher's.
func (f *fetcher) hear(hint store.Hint) {
	feed := f.byName[hint.Queue]
	if feed == nil {
		return
	}
	defer f.rouse(feed)
	feed.mu.Lock()
	defer feed.mu.Unlock()
	switch {
	case hint.Kind == store.HintMissed:
		for _, source := range feed.sources {
			source.hinted.Store(true)
		}
		f.markStale(feed)
	case hint.Kind == store.HintSettings || hint.Shard >= len(feed.sources):
		f.markStale(feed)
	case hint.Kind == store.HintReady:
		feed.sources[hint.Shard].hinted.Store(true)
	case hint.Kind == store.HintCancel && hint.Consumer == f.name:
		feed.sources[hint.Shard].cancel(hint.Entry)
	}
}

func (f *fetcher) markStale(feed *feed) {
	feed.stale.Store(true)
	f.anyStale.Store(true)
}

func (f *fetcher) rouse(feed *feed) {
	if !feed.roused.Swap(true) {
		f.roused <- feed
	}
	signal(f.wake)
}

func (f *fetcher) allSources() []*source {
	var sources []*source
	for _, feed := range f.feeds {
		sources = append(sources, feed.sources...)
	}
	return sources
}
