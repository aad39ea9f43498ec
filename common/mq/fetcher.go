package mq

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/duestream/duestream/common/internal/store"
)

const (
	// pollInterval bounds the wait for an entry that came without a hint, as another client's does.
	pollInterval = 500 * time.Millisecond
	// With many shards it grows, up to tenfold, so that polling them takes at most one read in pollPace.
	pollPace = 5 * time.Millisecond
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
	// Only the active feeds can have something ready, until surveyAt or until something has changed.
	active   []*feed
	surveyAt time.Time
	changed  atomic.Bool
	// progress is the least of any feed that had something ready, as of the last read.
	progress float64
	shards   int       // of all the feeds
	suspects []*source // whose last read failed
}

func newFetcher(s *session) *fetcher {
	f := &fetcher{session: s, byName: map[string]*feed{}}
	for _, name := range s.config.Queues {
		f.byName[name] = &feed{name: name, weight: float64(cmp.Or(s.config.Weights[name], 1))}
		f.feeds = append(f.feeds, f.byName[name])
	}
	return f
}

func (f *fetcher) run(ctx context.Context) error {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for ctx.Err() == nil {
		now := time.Now()
		if f.changed.Swap(false) || !now.Before(f.surveyAt) {
			if err := f.reopen(ctx, now); err != nil {
				return err
			}
			f.survey(now)
		}
		wakeAt := f.clearSuspects(ctx, now)
		if free := f.config.Concurrency - int(f.running.Load()); free > 0 {
			feed, source, share, next := f.pick(now)
			// A source that is only a moment behind with its results keeps its turn.
			if source != nil && !source.backedUp() {
				f.read(ctx, feed, source, min(free, share, store.MaxBatch))
				continue
			}
			wakeAt = earlier(wakeAt, next)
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
	routine := true
	for _, feed := range f.feeds {
		switch {
		case feed.stale.Swap(false):
		case now.Before(feed.reopenAt) || feed.queue != nil && !routine:
			continue
		default:
			routine = false
		}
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
			f.shards -= len(feed.sources)
			feed.update(f.session, queue)
			f.shards += len(feed.sources)
			feed.reopenAt = time.Now().Add(reopenPolls * f.poll())
		}
	}
	return nil
}

func (f *fetcher) poll() time.Duration {
	return min(max(time.Duration(max(f.shards, len(f.feeds)))*pollPace, pollInterval), 10*pollInterval)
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

// survey saves each read from looking at every one of many queues.
func (f *fetcher) survey(now time.Time) {
	f.active, f.surveyAt = f.active[:0], now.Add(pollInterval)
	for _, feed := range f.feeds {
		var source *source
		if source, f.surveyAt = feed.next(now, earlier(f.surveyAt, feed.reopenAt)); source != nil {
			f.active = append(f.active, feed)
		}
	}
}

// pick chooses the source to read next, and its feed's share of the handlers among the feeds that
// may have something ready. If there is none, it returns when to look again.
func (f *fetcher) pick(now time.Time) (chosen *feed, from *source, share int, next time.Time) {
	next = f.surveyAt
	var weights float64
	for _, feed := range f.active {
		var source *source
		if source, next = feed.next(now, next); source == nil {
			continue
		}
		if f.config.Strict {
			return feed, source, f.config.Concurrency, next
		}
		// A queue saves up no turns while it is idle.
		feed.progress, weights = max(feed.progress, f.progress), weights+feed.weight
		if chosen == nil || feed.progress < chosen.progress {
			chosen, from = feed, source
		}
	}
	if chosen != nil {
		f.progress, share = chosen.progress, int(math.Ceil(float64(f.config.Concurrency)*chosen.weight/weights))
		// Among many busy queues, small reads would cost more than their messages. Progress evens it out.
		share = max(share, f.config.Concurrency/4)
	}
	return chosen, from, share, next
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
	// A read that finds nothing takes its turn too, or on a slow Redis an idle queue could take them all.
	feed.progress += float64(max(len(entries), 1)) / feed.weight
	if err != nil {
		if errors.Is(err, store.ErrStale) {
			feed.stale.Store(true)
			f.changed.Store(true)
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

	overtaken := block > 0 && len(entries) > 0 && f.rulesChanged(ctx, feed)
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
			f.surveyAt = earlier(f.surveyAt, feed.reopenAt)
		default:
			f.running.Add(1)
			f.workers.do(t.run)
		}
	}
	if len(tasks) > 0 {
		f.letQuickHandlersFinish()
	}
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

// vet refuses an entry that another client wrote, if no send would have accepted it.
func vet(queue *store.Queue, entry *store.Entry) (store.Verdict, error) {
	if entry.Malformed != "" {
		return store.Malformed, errors.New("the entry is malformed: " + entry.Malformed)
	}
	if !entry.Foreign {
		return "", nil
	}
	err := cmp.Or(checkBody(queue.Name, entry.Body, queue.Settings.MaxBody), checkForeign(&entry.Message))
	if errors.Is(err, ErrTooLarge) {
		return store.Oversized, err
	}
	return store.Malformed, err
}

// checkForeign holds another client's entry to the limits that are the same in every queue.
func checkForeign(message *store.Message) error {
	if !message.Foreign {
		return nil
	}
	return cmp.Or(checkLabel("kind", message.Kind), checkHeaders(message.Headers))
}

// hear takes a hint. It runs on another goroutine than the fetcher's.
func (f *fetcher) hear(hint store.Hint) {
	defer signal(f.wake)
	defer f.changed.Store(true)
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
