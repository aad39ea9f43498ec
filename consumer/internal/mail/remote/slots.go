package remote

import (
	"context"
	"fmt"
)

// Slots caps how many talk to a server at once. Those who wait are served in order.
type Slots chan struct{}

// Take waits for a slot, which the caller must free.
func (s Slots) Take(ctx context.Context) error {
	select {
	case s <- struct{}{}:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("stopped waiting for one of the %d connections, which max_connections sets: %w", cap(s), ctx.Err())
	}
}

// Free gives a slot back.
func (s Slots) Free() { <-s }
