package store

import (
	"context"
	"fmt"
	"slices"
	"sync"
)

// A batcher joins concurrent requests to a shard, for items T with results R. Whatever arrives while
// a batch is in flight is the next, so batches grow with the load and nobody waits for a timer.
type batcher[T, R any] struct {
	// call returns a result for each item or, with an error, for those before it.
	call func(context.Context, []T) ([]R, error)
	// detach copies items, since a caller that gives up may reuse their memory while they are sent.
	detach func([]T) []T

	mu       sync.Mutex
	inFlight int // calls
	waiting  []*request[T, R]
}

// overlapAt is how many waiting requests start a second call. Redis then works on one batch while this
// process reads the reply to the other, which is a fifth faster for 64 callers.
const overlapAt = 24

type request[T, R any] struct {
	items []T
	size  int

	done    chan struct{}
	results []R
	err     error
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

// doAll takes any number of items, in order, until one call's last result is final. With an error,
// it returns the results of those before it.
func (b *batcher[T, R]) doAll(ctx context.Context, items []T, sizeOf func(T) int, final func(R) bool) (all []R, err error) {
	for err == nil && len(all) < len(items) && (all == nil || !final(all[len(all)-1])) {
		rest := items[len(all):]
		count, size := Fit(rest, sizeOf)
		var results []R
		results, err = b.do(ctx, rest[:count], size)
		if all == nil {
			all = results
		} else {
			all = append(all, results...)
		}
	}
	return all, err
}

// do takes items that fit in one call.
func (b *batcher[T, R]) do(ctx context.Context, items []T, size int) ([]R, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	b.mu.Lock()
	if b.inFlight == 0 {
		// A lone caller makes its own call, and so pays for no goroutine switch.
		b.inFlight++
		b.mu.Unlock()
		defer b.handOver()
		return b.call(ctx, items)
	}
	r := &request[T, R]{items: items, size: size, done: make(chan struct{})}
	if ctx.Done() != nil {
		r.items = b.detach(items)
	}
	b.waiting = append(b.waiting, r)
	overlap := b.inFlight == 1 && len(b.waiting) >= overlapAt
	if overlap {
		b.inFlight++
	}
	b.mu.Unlock()
	if overlap {
		b.handOver()
	}

	select {
	case <-r.done:
		return r.results, r.err
	case <-ctx.Done():
		return nil, b.withdraw(r, ctx.Err())
	}
}

// handOver leaves the next batch to a goroutine, so that no caller makes a call for others.
func (b *batcher[T, R]) handOver() {
	if batch := b.next(); batch != nil {
		go b.flush(batch)
	}
}

// withdraw gives up on a request, and returns the error for its caller.
func (b *batcher[T, R]) withdraw(r *request[T, R], cause error) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	i := slices.Index(b.waiting, r)
	if i < 0 {
		return fmt.Errorf("%w before Redis answered, so it may have acted", cause)
	}
	b.waiting = slices.Delete(b.waiting, i, i+1)
	return cause
}

// next takes the requests for one call, or counts one call less in flight if they are too few for it.
func (b *batcher[T, R]) next() []*request[T, R] {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.waiting) == 0 || b.inFlight > 1 && len(b.waiting) < overlapAt {
		b.inFlight--
		return nil
	}
	taken, count, size := 0, 0, 0
	for _, r := range b.waiting {
		count, size = count+len(r.items), size+r.size
		if taken > 0 && (count > MaxBatch || size > MaxBatchBytes) {
			break
		}
		taken++
	}
	batch := b.waiting[:taken:taken]
	b.waiting = b.waiting[taken:]
	return batch
}

// flush calls until nobody waits. No one caller's context may end a call that others share.
func (b *batcher[T, R]) flush(batch []*request[T, R]) {
	var items []T
	for ; batch != nil; batch = b.next() {
		items = items[:0]
		for _, r := range batch {
			items = append(items, r.items...)
		}
		results, err := b.call(context.Background(), items)
		for _, r := range batch {
			own := min(len(r.items), len(results))
			r.results, results = results[:own:own], results[own:]
			if own < len(r.items) {
				r.err = err
			}
			close(r.done)
		}
	}
}
