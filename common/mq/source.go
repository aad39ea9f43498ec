package mq

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/duestream/duestream/common/internal/retry"
	"github.com/duestream/duestream/common/internal/store"
)

// A source is one shard as a session reads it, and the entries that the session holds there. Each
// renews and settles on its own, so a cluster node that is down holds up no other.
type source struct {
	*session
	shard *store.Shard

	hinted  atomic.Bool // it may have something ready
	stalled atomic.Bool // settling fails, so other sources should not wait for it
	suspect atomic.Bool // entries may be pending that are not in held: a read failed, or is being confirmed
	// Only the fetcher uses these.
	readAt  time.Time
	backoff retry.Backoff
	hinting bool // it has been asked for hints since its queue last changed

	mu             sync.Mutex
	held           map[string]*task // by entry id, from the read until they are settled
	cancelledEarly []string         // entry ids whose hint overtook the read's reply
	finished       []*task
	settling       bool
	heartbeat      time.Duration
	renewal        *time.Timer // nil once it is closed
}

func newSource(s *session, shard *store.Shard, heartbeat time.Duration) *source {
	source := &source{session: s, shard: shard, held: map[string]*task{}, heartbeat: heartbeat}
	source.mu.Lock()
	defer source.mu.Unlock()
	source.renewal = time.AfterFunc(0, source.renew)
	return source
}

// read returns entries that are ready to start and, if any may expire, the time by Redis's clock.
func (s *source) read(ctx context.Context, queue *store.Queue, count int, block time.Duration) (entries []store.Entry, now int64, err error) {
	if err := s.returnUnseen(ctx); err != nil {
		return nil, 0, err
	}
	if block == 0 && !s.hinting {
		if err := s.shard.AskForHints(ctx); err != nil {
			return nil, 0, err
		}
		s.hinting = true
	}
	if entries, err = s.shard.Read(ctx, s.name, count, block); err == nil {
		s.suspect.Store(true)
		err = s.shard.Confirm(ctx, s.name, entries)
	}
	if err == nil {
		now, err = s.shard.Prepare(ctx, entries, queue.Settings.TTL)
	}
	s.suspect.Store(err != nil)
	// After an error, the shard may be a new one that has not been asked.
	s.hinting = s.hinting && err == nil
	return entries, now, err
}

// unseen lists the entries that Redis has pending for this consumer, and that are not in held.
func (s *source) unseen(ctx context.Context) ([]string, error) {
	if !s.suspect.Load() {
		return nil, nil
	}
	s.mu.Lock()
	limit := len(s.held) + store.MaxBatch
	s.mu.Unlock()
	ids, err := s.shard.Held(ctx, s.name, limit)
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(ids, func(id string) bool { return s.held[id] != nil }), err
}

// returnUnseen hands back what a failed read left pending, which would else cost it an attempt.
func (s *source) returnUnseen(ctx context.Context) error {
	ids, err := s.unseen(ctx)
	if err != nil {
		return err
	}
	for batch := range slices.Chunk(ids, 100) {
		results := make([]*store.Result, len(batch))
		for i, id := range batch {
			results[i] = &store.Result{Entry: &store.Entry{EntryID: id}, Verdict: store.Returned}
		}
		if err := s.shard.Settle(ctx, s.name, results); err != nil {
			return err
		}
	}
	s.suspect.Store(false)
	return nil
}

// hold makes a task of each entry that was read, and keeps its lease from now on.
func (s *source) hold(queue *store.Queue, entries []store.Entry) []task {
	tasks := newTasks(s, queue, entries)
	s.mu.Lock()
	defer s.mu.Unlock()
	for i := range tasks {
		t, id := &tasks[i], entries[i].EntryID
		// After a failover Redis can give out an entry id again. The earlier task must not settle it.
		if earlier := s.held[id]; earlier != nil {
			earlier.displaced = true
			earlier.ctx.cancel(ErrLeaseLost)
		}
		s.held[id] = t
		if slices.Contains(s.cancelledEarly, id) {
			t.ctx.cancel(ErrCancelled)
		}
	}
	s.cancelledEarly = nil
	return tasks
}

func (s *source) cancel(entry string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if t := s.held[entry]; t != nil {
		t.ctx.cancel(ErrCancelled)
	} else {
		s.cancelledEarly = append(s.cancelledEarly, entry)
	}
}

func (s *source) setHeartbeat(heartbeat time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if heartbeat < s.heartbeat && s.renewal.Stop() {
		s.renewal.Reset(0)
	}
	s.heartbeat = heartbeat
}

// renew runs at each heartbeat. It skips handlers that have overrun their timeout, so that the reaper
// takes their messages back. With nothing to renew, it only shows that the consumer is alive.
func (s *source) renew() {
	// These would lose an attempt without having run, if the fetcher were held up for a lease.
	ids, unseenErr := s.unseen(s.background)
	s.mu.Lock()
	tasks := map[string]*task{}
	ids = slices.DeleteFunc(ids, func(id string) bool { return s.held[id] != nil })
	for id, t := range s.held {
		if t.finished || !t.timedOut() {
			tasks[id], ids = t, append(ids, id)
		}
	}
	s.mu.Unlock()

	if len(ids) == 0 {
		_ = s.shard.Attend(s.background, s.name) // Reads meet the same fault, and report it.
	}
	lost, err := s.shard.Renew(s.background, s.name, ids)
	for _, id := range lost {
		if t := tasks[id]; t != nil {
			t.ctx.cancel(ErrLeaseLost)
		}
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	switch err = cmp.Or(err, unseenErr); {
	case s.renewal == nil:
	case err != nil:
		s.client.outage.Failed("renew leases in queue "+s.shard.Queue, err)
		s.renewal.Reset(s.heartbeat / 3)
	default:
		s.renewal.Reset(s.heartbeat)
	}
}

func (s *source) busy() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.settling
}

func (s *source) unfinished() []*task {
	s.mu.Lock()
	defer s.mu.Unlock()
	var tasks []*task
	for _, t := range s.held {
		if !t.finished {
			tasks = append(tasks, t)
		}
	}
	return tasks
}

func (s *source) interruptAll() {
	for _, t := range s.unfinished() {
		t.ctx.cancel(ErrShutdown)
	}
}

// handBack returns the messages whose handlers will not stop, whatever those go on to do.
func (s *source) handBack(ctx context.Context) {
	for _, t := range s.unfinished() {
		if t.timedOut() {
			t.finish(store.Failed, t.timeoutError(context.DeadlineExceeded))
		} else {
			t.finish(store.Returned, nil)
		}
	}
	_ = s.returnUnseen(ctx) // Failing that, their leases run out.
}

func (s *source) close(ctx context.Context) {
	s.mu.Lock()
	s.renewal.Stop()
	s.renewal = nil
	s.mu.Unlock()
	_ = s.shard.Leave(ctx, s.name) // Failing that, the reaper removes the consumer.
}
