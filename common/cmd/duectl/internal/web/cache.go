package web

import (
	"context"
	"maps"
	"sync"
	"time"
)

const (
	// refreshEvery is how often an open page asks again.
	refreshEvery = 2 * time.Second
	readTimeout  = 8 * time.Second
)

// restAfter spaces out a read that took long, so that watching Redis never keeps it busy.
func restAfter(took, least time.Duration) time.Duration {
	return max(min(10*took, 10*time.Second), least)
}

// cache lets all the open pages share each read of Redis.
type cache struct {
	mu    sync.Mutex
	reads map[string]*sharedRead
}

type sharedRead struct {
	done    chan struct{}
	expires time.Time // zero until it is done
	value   any
	err     error
}

// shared returns the result of the read with this key that is under way or recent, or else makes it.
// The result must not be changed.
func shared[T any](ctx context.Context, c *cache, key string, life time.Duration, read func(context.Context) (T, error)) (T, error) {
	entry, first := c.join(key)
	if first {
		// Others may be waiting for it when this caller goes.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), readTimeout)
		defer cancel()
		start := time.Now()
		entry.value, entry.err = read(ctx)
		life = restAfter(time.Since(start), life)
		if entry.err != nil {
			life = refreshEvery
		}
		c.finish(entry, life)
	}
	<-entry.done
	value, _ := entry.value.(T)
	return value, entry.err
}

func (c *cache) join(key string) (entry *sharedRead, first bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	maps.DeleteFunc(c.reads, func(_ string, read *sharedRead) bool { return !read.expires.IsZero() && now.After(read.expires) })
	entry = c.reads[key]
	if entry != nil {
		return entry, false
	}
	if c.reads == nil {
		c.reads = map[string]*sharedRead{}
	}
	c.reads[key] = &sharedRead{done: make(chan struct{})}
	return c.reads[key], true
}

func (c *cache) finish(entry *sharedRead, life time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	entry.expires = time.Now().Add(life)
	close(entry.done)
}

// forget makes the next page show the effect of a change.
func (c *cache) forget() {
	c.mu.Lock()
	defer c.mu.Unlock()
	clear(c.reads)
}
