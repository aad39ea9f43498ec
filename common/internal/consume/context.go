package consume

import (
	"context"
	"sync"
	"time"
)

// A lazyContext is [context.WithCancelCause], put off until somebody looks at it. Making and ending
// one is a tenth of all that a quick handler costs.
type lazyContext struct {
	parent context.Context //nolint:containedctx // It is a context.

	mu    sync.Mutex
	made  context.Context //nolint:containedctx // Likewise.
	stop  context.CancelCauseFunc
	cause error // of the first cancel, if that came before it was made
}

func (c *lazyContext) Deadline() (time.Time, bool) { return c.parent.Deadline() }
func (c *lazyContext) Done() <-chan struct{}       { return c.get().Done() }
func (c *lazyContext) Err() error                  { return c.get().Err() }

// Value makes the context only for package context itself, which finds the nearest one that can be
// cancelled by asking for it as a value. So the parent must be one that can.
func (c *lazyContext) Value(key any) any {
	value := c.parent.Value(key)
	if _, isContext := value.(context.Context); isContext {
		return c.get().Value(key)
	}
	return value
}

func (c *lazyContext) get() context.Context {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.made != nil {
		return c.made
	}
	if c.cause == nil {
		c.made, c.stop = context.WithCancelCause(c.parent)
	} else {
		// The parent may have ended since, for another cause.
		c.made, c.stop = context.WithCancelCause(context.WithoutCancel(c.parent))
		c.stop(c.cause)
	}
	return c.made
}

func (c *lazyContext) cancel(cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.made != nil:
		c.stop(cause)
	case c.cause == nil && c.parent.Err() == nil:
		c.cause = cause
	}
}
