package consume

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/duestream/duestream/common/internal/errkind"
	"github.com/duestream/duestream/common/internal/retry"
	"github.com/duestream/duestream/common/internal/store"
)

// A shardReader is one shard as a consumer reads it, and the entries that the consumer holds there. Each
// renews and settles on its own, so a cluster node that is down holds up no other.
type shardReader struct {
	*consumer
	shard *store.Shard

	hinted  atomic.Bool // it may have something ready
	stalled atomic.Bool // settling fails, so other shards should not wait for it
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
	beatInterval   time.Duration
	nextBeat       *time.Timer // nil once it is closed
}

func newShardReader(c *consumer, shard *store.Shard, heartbeat time.Duration) *shardReader {
	s := &shardReader{consumer: c, shard: shard, held: map[string]*task{}}
	s.startHeartbeat(heartbeat)
	return s
}

// read returns entries that are ready to start and, if any may expire, the time by Redis's clock.
func (s *shardReader) read(ctx context.Context, queue *store.Queue, count int, block time.Duration) (entries []store.Entry, now int64, err error) {
	if err := s.returnUnseen(ctx); err != nil {
		return nil, 0, err
	}
	if block == 0 && !s.hinting {
		if err := s.shard.AskForHints(ctx); err != nil {
			return nil, 0, err
		}
		s.hinting = true
	}
	entries, err = s.shard.Read(ctx, s.name, count, block)
	if err == nil {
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
func (s *shardReader) unseen(ctx context.Context) ([]string, error) {
	if !s.suspect.Load() {
		return nil, nil
	}
	s.mu.Lock()
	most := len(s.held) + store.MaxBatch
	s.mu.Unlock()
	ids, err := s.shard.Held(ctx, s.name, most)
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(ids, func(id string) bool { return s.held[id] != nil }), err
}

// returnUnseen hands back what a failed read left pending, which would else cost it an attempt.
func (s *shardReader) returnUnseen(ctx context.Context) error {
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
func (s *shardReader) hold(queue *store.Queue, entries []store.Entry) []task {
	tasks := newTasks(s, queue, entries)
	s.mu.Lock()
	defer s.mu.Unlock()
	for i := range tasks {
		t, id := &tasks[i], entries[i].EntryID
		// After a failover Redis can give out an entry id again. The earlier task must not settle it.
		if earlier := s.held[id]; earlier != nil {
			earlier.displaced = true
			earlier.ctx.cancel(errkind.ErrLeaseLost)
		}
		s.held[id] = t
		if slices.Contains(s.cancelledEarly, id) {
			t.ctx.cancel(errkind.ErrCancelled)
		}
	}
	s.cancelledEarly = nil
	return tasks
}

func (s *shardReader) cancel(entry string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if t := s.held[entry]; t != nil {
		t.ctx.cancel(errkind.ErrCancelled)
	} else {
		s.cancelledEarly = append(s.cancelledEarly, entry)
	}
}
