package consume

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/duestream/duestream/common/internal/store"
)

// A batch is what one read found.
type batch struct {
	queue   *store.Queue // as it was known at the time
	entries []store.Entry
	now     int64 // by Redis's clock, if any of them may expire

	drained   bool          // the shard has nothing more that is ready
	tokenWait time.Duration // until the rate limit has more
}

// read reads up to count entries from a shard, starts them, and notes when to read it next.
func (l *loop) read(ctx context.Context, q *queueReader, shard *shardReader, count int) {
	var block time.Duration
	if l.hasOneShard() && q.queue.Settings.RateCount == 0 {
		block = l.Store.Conn.AcquireBlock()
	}
	if block > 0 {
		defer l.Store.Conn.ReleaseBlock()
	}
	shard.hinted.Store(false)
	shard.calling, q.turn = true, shard.shard.Index
	b := batch{queue: q.queue}
	err := l.call(&shard.patience, func() error { return shard.fetch(ctx, &b, count, block) })
	now := time.Now()
	shard.calling, shard.readAt = false, time.Time{}
	if b.tokenWait > 0 { // It looks again within the poll interval, since another replica may give some back.
		q.tokensAt = now.Add(min(b.tokenWait, l.Poll))
	}
	if err != nil {
		l.readFailed(ctx, q, shard, err)
	} else if b.drained && block == 0 {
		shard.readAt = now.Add(l.poll())
	}
	l.scheduler.charge(q, len(b.entries), now)
	if err != nil {
		return
	}
	l.Outage.Succeeded()
	shard.backoff.Reset()
	if len(b.entries) == 0 {
		return
	}

	// The settings may have changed while the read was blocked.
	known := true
	if block > 0 && q.stale.Load() {
		known = l.open(ctx, q)
	}
	l.start(q, shard, &b, ctx.Err() == nil && known && sameRules(b.queue, q.queue))
}

// sameRules reports whether two revisions of a queue agree on what may start.
func sameRules(a, b *store.Queue) bool {
	return a.Settings.TTL == b.Settings.TTL && a.Settings.RateCount == b.Settings.RateCount && a.Settings.MaxBody == b.Settings.MaxBody
}

// start gives each entry a handler, unless it must not run.
func (f *fetcher) start(q *queueReader, shard *shardReader, b *batch, allowed bool) {
	f.starting.Lock()
	defer f.starting.Unlock()
	tasks, free := shard.hold(b.queue, b.entries), f.free()
	for i := range tasks {
		t := &tasks[i]
		expires := t.entry.Expires(b.queue.Settings.TTL)
		switch refused := refusal(b.queue, t.entry); {
		case !allowed || free == 0: // If the read was late, other shards may have taken its handlers.
			t.end(Outcome{Verdict: store.Returned})
		case refused.Err != nil:
			t.end(refused)
		case expires != 0 && expires <= b.now:
			t.end(Outcome{Verdict: store.Expired})
			// If the TTL is no longer the queue's, the message comes straight back.
			q.reopenAt = earlier(q.reopenAt, time.Now().Add(f.Poll/10))
			f.reopenAt = earlier(f.reopenAt, q.reopenAt)
		default:
			free--
			f.running.Add(1)
			f.workers.Go(t.run)
		}
	}
	f.letQuickHandlersFinish()
}

func (f *fetcher) readFailed(ctx context.Context, q *queueReader, shard *shardReader, err error) {
	if mustReopen(err) {
		q.markStale()
	} else if ctx.Err() == nil {
		f.Outage.Failed("read queue "+q.name, err)
	}
	shard.readAt = time.Now().Add(shard.backoff.Next())
	if !slices.Contains(f.suspects, shard) {
		f.suspects = append(f.suspects, shard)
	}
}

// mustReopen reports whether an error shows that a queue is not as it was when it was opened.
func mustReopen(err error) bool {
	_, newer := errors.AsType[*store.FormatError](err)
	return newer || errors.Is(err, store.ErrStale)
}

// nextSuspect returns a shard in which a failed read may have left entries pending, or else when to
// look again. Handing those back cannot wait for its next read, which may not come within the lease.
func (f *fetcher) nextSuspect(now time.Time) (*shardReader, time.Time) {
	next := now.Add(f.Poll)
	for _, shard := range f.suspects {
		if shard.calling {
			continue
		}
		if !now.Before(shard.readAt) {
			return shard, next
		}
		next = earlier(next, shard.readAt)
	}
	return nil, next
}

func (l *loop) clearSuspect(ctx context.Context, shard *shardReader) {
	// Only a read shows that the shard is well again, so what this call teaches is not kept.
	patience := shard.patience
	shard.calling = true
	err := l.call(&patience, func() error { return shard.returnUnseen(ctx) })
	shard.calling = false
	if err == nil || mustReopen(err) { // With its group gone, nothing is pending.
		l.suspects = slices.DeleteFunc(l.suspects, func(other *shardReader) bool { return other == shard })
	} else {
		shard.readAt = time.Now().Add(shard.backoff.Next())
	}
	l.scheduler.place(shard.queue, time.Now())
}
