package mq

import (
	"errors"
	"slices"

	"github.com/duestream/duestream/common/internal/retry"
	"github.com/duestream/duestream/common/internal/store"
)

// queueResult has a task's result settled, unless it has one already. Results that arrive while one
// batch is on its way to Redis make up the next.
func (s *source) queueResult(t *task, result store.Result) (queued bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if t.finished {
		return false
	}
	// One whose entry id was given out again has nothing to settle, and may outlive the session.
	if t.finished, t.result = true, result; t.displaced {
		return true
	}
	s.finished = append(s.finished, t)
	if !s.settling {
		s.settling = true
		s.workers.do(s.settleAll)
	}
	return true
}

// backedUp stops reading while Redis is not taking results, which bounds what a crash repeats.
func (s *source) backedUp() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.finished) >= 2*s.config.Concurrency
}

func (s *source) settleAll() {
	defer signal(s.wake)
	var batch []*task
	for {
		s.starting.Lock()
		batch = s.nextBatch(batch)
		s.starting.Unlock()
		if batch == nil {
			return
		}
		signal(s.wake)
		s.settle(batch)
	}
}

// nextBatch lets go of the last batch and takes another, or returns nil if there is none.
func (s *source) nextBatch(last []*task) []*task {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, t := range last {
		if !t.displaced {
			delete(s.held, t.entry.EntryID)
		}
	}
	count, _ := store.Fit(s.finished, func(t *task) int { return t.result.Size() })
	if count == 0 {
		s.settling, s.finished = false, nil
		return nil
	}
	batch := slices.Clip(s.finished[:count])
	s.finished = s.finished[count:]
	return batch
}

// settle waits for a Redis that is away, since the leases are still renewed and the work is done.
func (s *source) settle(batch []*task) {
	var backoff retry.Backoff
	for {
		results := s.resultsOf(batch)
		if len(results) == 0 {
			s.watches.countSettled(s.background, s.shard.Queue, batch)
			return
		}
		err := s.shard.Settle(s.background, s.name, results)
		if s.stalled.Store(err != nil); err == nil {
			s.watches.countSettled(s.background, s.shard.Queue, batch)
			s.logResults(batch)
			return
		}
		signal(s.wake)
		s.client.outage.Failed("settle messages in queue "+s.shard.Queue, err)
		// After any other error the leases run out, and the messages run again.
		if !errors.Is(err, ErrUnavailable) || backoff.Wait(s.background) != nil {
			return
		}
	}
}

func (s *source) resultsOf(batch []*task) []*store.Result {
	results := make([]*store.Result, 0, len(batch))
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, t := range batch {
		if !t.displaced {
			results = append(results, &t.result)
		} else {
			t.result.Lost = true
		}
	}
	return results
}

func (s *source) logResults(batch []*task) {
	for _, t := range batch {
		var event string
		switch t.outcome() {
		case outcomeLost:
			event = "result ignored: the message was cancelled or its lease was lost"
		case outcomeDied:
			event = "message died"
		case outcomeRetried:
			event = "attempt failed"
		default:
			continue
		}
		entry := t.entry
		s.client.log.Warn(event, "queue", s.shard.Queue, "id", entry.ID, "key", entry.Key, "attempt", entry.Spent+1, "error", t.result.Error)
	}
}
