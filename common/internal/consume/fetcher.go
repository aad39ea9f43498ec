package consume

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/duestream/duestream/common/internal/errkind"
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

// A fetcher reads as many messages as the consumer has free handlers, and never more, so a busy
// replica holds nothing that an idle one could run.
//
// With one shard to read, it waits in XREADGROUP. That cannot span cluster slots and would hold
// handler slots for idle queues, so with several it reads without blocking and waits for hints.
type fetcher struct {
	*consumer
	queues    []*queueReader
	byName    map[string]*queueReader
	scheduler *scheduler
	notified  chan *queueReader // by a hint; it has room for all

	anyStale   atomic.Bool
	reopenAt   time.Time      // the earliest of any queue
	shardCount int            // of all the queues
	suspects   []*shardReader // whose last read failed
}

func newFetcher(s *consumer) *fetcher {
	f := &fetcher{consumer: s, byName: map[string]*queueReader{}, scheduler: newScheduler(&s.Config), notified: make(chan *queueReader, len(s.Queues))}
	for order, name := range s.Queues {
		f.byName[name] = &queueReader{name: name, order: order, weight: float64(cmp.Or(s.Weights[name], 1))}
		f.queues = append(f.queues, f.byName[name])
	}
	return f
}

func (f *fetcher) run(ctx context.Context) error {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for ctx.Err() == nil {
		now := time.Now()
		anyStale := f.anyStale.Swap(false)
		if anyStale || !now.Before(f.reopenAt) {
			if err := f.reopen(ctx, now); err != nil {
				return err
			}
		}
		for range len(f.notified) {
			q := <-f.notified
			q.notified.Store(false)
			f.scheduler.place(q, now)
		}
		wakeAt := earlier(f.reopenAt, f.clearSuspects(ctx, now))
		if free := f.Concurrency - int(f.running.Load()); free > 0 {
			// A shard that is only a moment behind with its results keeps its turn.
			if q, shard := f.scheduler.next(now); shard != nil && !shard.backedUp() {
				f.read(ctx, q, shard, min(free, f.scheduler.share(q), store.MaxBatch))
				continue
			}
			wakeAt = earlier(wakeAt, f.scheduler.asleep.Next())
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

// reopen brings up to date the settings of the queues that are stale, and of one that is merely due:
// on a slow Redis, going through many could leave no time for reading.
func (f *fetcher) reopen(ctx context.Context, now time.Time) error {
	f.reopenAt = now.Add(longestPoll)
	routineDone := false
	for _, q := range f.queues {
		stale := q.stale.Swap(false)
		routine := !stale && !now.Before(q.reopenAt) && (q.queue == nil || !routineDone)
		if stale || routine {
			if err := f.open(ctx, q); err != nil || ctx.Err() != nil {
				return err
			}
		}
		routineDone, f.reopenAt = routineDone || routine, earlier(f.reopenAt, q.reopenAt)
	}
	return nil
}

// open fails only for what waiting cannot mend.
func (f *fetcher) open(ctx context.Context, q *queueReader) error {
	queue, err := f.Store.Open(ctx, q.name, store.Create)
	switch {
	case ctx.Err() != nil:
		return nil //nolint:nilerr // Stopping is what was asked for.
	case errors.Is(err, errkind.ErrUnavailable):
		f.Outage.Failed("open queue "+q.name, err)
		q.reopenAt = time.Now().Add(q.backoff.Next())
		return nil
	case err != nil:
		return store.InQueue(q.name, err)
	}
	q.backoff.Reset()
	f.shardCount -= len(q.shards)
	q.update(f.consumer, queue)
	f.shardCount += len(q.shards)
	q.reopenAt = time.Now().Add(reopenPolls * f.poll())
	f.scheduler.place(q, time.Now())
	return nil
}

func (f *fetcher) poll() time.Duration {
	return min(max(time.Duration(max(f.shardCount, len(f.queues)))*pollPace, pollInterval), longestPoll)
}

// clearSuspects hands back what failed reads left pending. That cannot wait for a shard's next read,
// which may not come within the lease. It returns when to look again.
func (f *fetcher) clearSuspects(ctx context.Context, now time.Time) time.Time {
	next := now.Add(pollInterval)
	f.suspects = slices.DeleteFunc(f.suspects, func(s *shardReader) bool {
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

func (f *fetcher) read(ctx context.Context, q *queueReader, shard *shardReader, count int) {
	var block time.Duration
	if len(f.queues) == 1 && len(q.queue.Shards) == 1 && q.queue.Settings.RateCount == 0 {
		block = f.Store.Conn.AcquireBlock()
	}
	if block > 0 {
		defer f.Store.Conn.ReleaseBlock()
	}
	entries, now, err := q.read(ctx, shard, count, block, f.poll())
	f.scheduler.charge(q, len(entries))
	if err != nil {
		if errors.Is(err, store.ErrStale) {
			f.markStale(q)
		} else if ctx.Err() == nil {
			f.Outage.Failed("read queue "+q.name, err)
		}
		shard.readAt = time.Now().Add(shard.backoff.Next())
		if !slices.Contains(f.suspects, shard) {
			f.suspects = append(f.suspects, shard)
		}
		return
	}
	f.Outage.Succeeded()
	shard.backoff.Reset()

	if len(entries) == 0 {
		return
	}
	overtaken := false
	if block > 0 {
		overtaken = f.rulesChanged(ctx, q)
	}
	f.start(ctx, q, shard, entries, now, overtaken)
}

// start gives each entry a handler, unless it must not run. The time is Redis's, as of the read.
func (f *fetcher) start(ctx context.Context, q *queueReader, shard *shardReader, entries []store.Entry, now int64, overtaken bool) {
	f.starting.Lock()
	defer f.starting.Unlock()
	tasks := shard.hold(q.queue, entries)
	for i := range tasks {
		t := &tasks[i]
		expires := t.entry.Expires(q.queue.Settings.TTL)
		switch refused := refusal(q.queue, t.entry); {
		case overtaken || ctx.Err() != nil:
			t.end(Outcome{Verdict: store.Returned})
		case refused.Err != nil:
			t.end(refused)
		case expires != 0 && expires <= now:
			t.end(Outcome{Verdict: store.Expired})
			// If the TTL is no longer the queue's, the message comes straight back.
			q.reopenAt = earlier(q.reopenAt, time.Now().Add(pollInterval/10))
			f.reopenAt = earlier(f.reopenAt, q.reopenAt)
		default:
			f.running.Add(1)
			f.workers.Go(t.run)
		}
	}
	f.letQuickHandlersFinish()
}

// rulesChanged reports whether what may start has changed while a read was blocked.
func (f *fetcher) rulesChanged(ctx context.Context, q *queueReader) bool {
	if !q.stale.Load() {
		return false
	}
	queue, err := f.Store.Open(ctx, q.name, store.Create)
	if err != nil {
		return true
	}
	old, current := &q.queue.Settings, &queue.Settings
	return current.TTL != old.TTL || current.RateCount != old.RateCount || current.MaxBody != old.MaxBody
}

// onHint takes a hint. It runs on another goroutine than the fetcher's.
func (f *fetcher) onHint(hint store.Hint) {
	q := f.byName[hint.Queue]
	if q == nil {
		return
	}
	defer f.notify(q)
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case hint.Kind == store.HintMissed:
		for _, shard := range q.shards {
			shard.hinted.Store(true)
		}
		f.markStale(q)
	case hint.Kind == store.HintSettings || hint.Shard >= len(q.shards):
		f.markStale(q)
	case hint.Kind == store.HintReady:
		q.shards[hint.Shard].hinted.Store(true)
	case hint.Kind == store.HintCancel && hint.Consumer == f.name:
		q.shards[hint.Shard].cancel(hint.Entry)
	}
}

func (f *fetcher) markStale(q *queueReader) {
	q.stale.Store(true)
	f.anyStale.Store(true)
}

func (f *fetcher) notify(q *queueReader) {
	already := q.notified.Swap(true)
	if !already {
		f.notified <- q
	}
	f.wake.Notify()
}

func (f *fetcher) allShards() []*shardReader {
	var shards []*shardReader
	for _, q := range f.queues {
		shards = append(shards, q.shards...)
	}
	return shards
}
