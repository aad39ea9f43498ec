package remote

import (
	"context"
	"slices"
	"sync"
)

// Credentials is who a connection has logged in as.
type Credentials struct{ Login, Password string }

// A Pool caps and keeps connections that have logged in, and so can serve only the same credentials again.
type Pool[C interface{ Close() }] struct {
	slots Slots

	mu     sync.Mutex
	leased int
	idle   []idleConnection[C] // oldest first
	closed bool
}

type idleConnection[C any] struct {
	owner      Credentials
	connection C
}

// NewPool returns a pool of at most size connections, busy and idle together.
func NewPool[C interface{ Close() }](size int) *Pool[C] { return &Pool[C]{slots: make(Slots, size)} }

// Lease waits for the right to one connection. It returns an idle one of the owner's, or else
// makes room for the caller to open one. Unless it fails, Keep or Release must follow.
func (p *Pool[C]) Lease(ctx context.Context, owner Credentials) (connection C, found bool, err error) {
	if err := p.slots.Take(ctx); err != nil {
		return connection, false, err
	}
	p.mu.Lock()
	p.leased++
	i := slices.IndexFunc(p.idle, func(c idleConnection[C]) bool { return c.owner == owner })
	if i < 0 && p.leased+len(p.idle) <= cap(p.slots) {
		p.mu.Unlock()
		return connection, false, nil
	}
	taken := p.idle[max(i, 0)].connection
	p.idle = slices.Delete(p.idle, max(i, 0), max(i, 0)+1)
	p.mu.Unlock()
	if i < 0 {
		taken.Close()
		return connection, false, nil
	}
	return taken, true, nil
}

// Keep ends a lease, and keeps its connection for the owner.
func (p *Pool[C]) Keep(owner Credentials, connection C) {
	defer p.slots.Free()
	p.mu.Lock()
	p.leased--
	closed := p.closed
	if !closed {
		p.idle = append(p.idle, idleConnection[C]{owner, connection})
	}
	p.mu.Unlock()
	if closed {
		connection.Close()
	}
}

// Release ends a lease that leaves no connection open.
func (p *Pool[C]) Release() {
	defer p.slots.Free()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.leased--
}

// Close ends the idle connections now, and the others as they come back.
func (p *Pool[C]) Close() {
	p.mu.Lock()
	idle := p.idle
	p.idle, p.closed = nil, true
	p.mu.Unlock()
	for _, c := range idle {
		c.connection.Close()
	}
}
