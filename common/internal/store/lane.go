package store

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"sync"
)

// A lane coalesces the concurrent sends to a shard. One batch is in flight, and whatever arrives
// meanwhile is the next, so batches grow with the load and nobody waits for a timer.
type lane struct {
	mu      sync.Mutex
	busy    bool
	waiting []*request
}

type request struct {
	messages []*Outgoing
	size     int

	done    chan struct{}
	results []Sent
	err     error
}

// Send stores messages in order. With an error, it returns the results of those before it.
func (s *Shard) Send(ctx context.Context, messages []*Outgoing) ([]Sent, error) {
	var results []Sent
	for len(messages) > 0 {
		count, size := Fit(messages, (*Outgoing).Size)
		sent, err := s.sendInTurn(ctx, messages[:count], size)
		if err != nil {
			return results, err
		}
		if results == nil {
			results = slices.Clip(sent)
		} else {
			results = append(results, sent...)
		}
		messages = messages[count:]
	}
	return results, nil
}

// Fit returns how many items, from the first, make one call, and their size. The first always fits.
func Fit[T any](items []T, sizeOf func(T) int) (count, size int) {
	for _, item := range items[:min(len(items), MaxBatch)] {
		next := size + sizeOf(item)
		if count > 0 && next > MaxBatchBytes {
			break
		}
		count, size = count+1, next
	}
	return count, size
}

func (s *Shard) sendInTurn(ctx context.Context, messages []*Outgoing, size int) ([]Sent, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	l := &s.lane
	l.mu.Lock()
	if !l.busy {
		// A lone sender makes its own call, and so pays for no goroutine switch.
		l.busy = true
		l.mu.Unlock()
		defer func() {
			if batch := l.next(); batch != nil {
				go s.flush(batch)
			}
		}()
		return s.sendBatch(ctx, messages)
	}
	r := &request{messages: messages, size: size, done: make(chan struct{})}
	if ctx.Done() != nil {
		r.messages = detached(messages)
	}
	l.waiting = append(l.waiting, r)
	l.mu.Unlock()

	select {
	case <-r.done:
		return r.results, r.err
	case <-ctx.Done():
		if l.withdraw(r) {
			return nil, ctx.Err()
		}
		return nil, fmt.Errorf("%w before Redis answered, so it may be stored", ctx.Err())
	}
}

// detached copies messages, since a sender that gives up may reuse its memory while they are sent.
func detached(messages []*Outgoing) []*Outgoing {
	copies := make([]*Outgoing, len(messages))
	for i, message := range messages {
		clone := *message
		clone.Body, clone.Envelope.Headers = bytes.Clone(message.Body), maps.Clone(message.Envelope.Headers)
		copies[i] = &clone
	}
	return copies
}

func (l *lane) withdraw(r *request) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	i := slices.Index(l.waiting, r)
	if i >= 0 {
		l.waiting = slices.Delete(l.waiting, i, i+1)
	}
	return i >= 0
}

// next takes the requests for one call, or frees the lane if there are none.
func (l *lane) next() []*request {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.waiting) == 0 {
		l.busy, l.waiting = false, nil
		return nil
	}
	taken, count, size := 0, 0, 0
	for _, r := range l.waiting {
		if count, size = count+len(r.messages), size+r.size; taken > 0 && (count > MaxBatch || size > MaxBatchBytes) {
			break
		}
		taken++
	}
	batch := l.waiting[:taken:taken]
	l.waiting = l.waiting[taken:]
	return batch
}

// flush sends until nobody waits. No one sender's context may end a call that others share.
func (s *Shard) flush(batch []*request) {
	var messages []*Outgoing
	for ; batch != nil; batch = s.lane.next() {
		messages = messages[:0]
		for _, r := range batch {
			messages = append(messages, r.messages...)
		}
		results, err := s.sendBatch(context.Background(), messages)
		for _, r := range batch {
			if r.err = err; err == nil {
				r.results, results = results[:len(r.messages)], results[len(r.messages):]
			}
			close(r.done)
		}
		runtime.Gosched() // The senders just woken may have more for the next batch.
	}
}
