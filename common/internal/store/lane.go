package store

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync"
)

// A lane coalesces concurrent requests to a shard, for items T with results R. One batch is in flight,
// and whatever arrives meanwhile is the next, so batches grow with the load and nobody waits for a timer.
type lane[T, R any] struct {
	call func(context.Context, []T) ([]R, error)
	// detach copies items, since a caller that gives up may reuse their memory while they are sent.
	detach func([]T) []T

	mu      sync.Mutex
	busy    bool
	waiting []*request[T, R]
}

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
func (l *lane[T, R]) doAll(ctx context.Context, items []T, sizeOf func(T) int, final func(R) bool) (all []R, err error) {
	for len(all) < len(items) && (all == nil || !final(all[len(all)-1])) {
		rest := items[len(all):]
		count, size := Fit(rest, sizeOf)
		results, err := l.do(ctx, rest[:count], size)
		if err != nil {
			return all, err
		}
		if all == nil {
			all = results
		} else {
			all = append(all, results...)
		}
	}
	return all, nil
}

// do takes items that fit in one call.
func (l *lane[T, R]) do(ctx context.Context, items []T, size int) ([]R, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	l.mu.Lock()
	if !l.busy {
		// A lone caller makes its own call, and so pays for no goroutine switch.
		l.busy = true
		l.mu.Unlock()
		defer func() {
			if batch := l.next(); batch != nil {
				go l.flush(batch)
			}
		}()
		return l.call(ctx, items)
	}
	r := &request[T, R]{items: items, size: size, done: make(chan struct{})}
	if ctx.Done() != nil {
		r.items = l.detach(items)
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
		return nil, fmt.Errorf("%w before Redis answered, so it may have acted", ctx.Err())
	}
}

func (l *lane[T, R]) withdraw(r *request[T, R]) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	i := slices.Index(l.waiting, r)
	if i >= 0 {
		l.waiting = slices.Delete(l.waiting, i, i+1)
	}
	return i >= 0
}

// next takes the requests for one call, or frees the lane if there are none.
func (l *lane[T, R]) next() []*request[T, R] {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.waiting) == 0 {
		l.busy, l.waiting = false, nil
		return nil
	}
	taken, count, size := 0, 0, 0
	for _, r := range l.waiting {
		if count, size = count+len(r.items), size+r.size; taken > 0 && (count > MaxBatch || size > MaxBatchBytes) {
			break
		}
		taken++
	}
	batch := l.waiting[:taken:taken]
	l.waiting = l.waiting[taken:]
	return batch
}

// flush calls until nobody waits. No one caller's context may end a call that others share.
func (l *lane[T, R]) flush(batch []*request[T, R]) {
	var items []T
	for ; batch != nil; batch = l.next() {
		items = items[:0]
		for _, r := range batch {
			items = append(items, r.items...)
		}
		results, err := l.call(context.Background(), items)
		for _, r := range batch {
			if r.err = err; err == nil {
				r.results, results = slices.Clip(results[:len(r.items)]), results[len(r.items):]
			}
			close(r.done)
		}
		runtime.Gosched() // The callers just woken may have more for the next batch.
	}
}
