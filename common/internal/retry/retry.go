// Package retry paces the loops that wait for Redis, and keeps their logs short.
package retry

import (
	"context"
	"math/rand/v2"
	"time"
)

// Sleep waits for a duration, or returns the context's error when that ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Backoff gives waits that double, with jitter. The zero value goes from 10 ms to 500 ms.
type Backoff struct {
	Min, Max time.Duration
	last     time.Duration
}

// Next returns the next wait.
func (b *Backoff) Next() time.Duration {
	if b.Min == 0 {
		b.Min, b.Max = 10*time.Millisecond, 500*time.Millisecond
	}
	b.last = min(max(2*b.last, b.Min), b.Max)
	return b.last - rand.N(b.last/4+1)
}

// Wait sleeps for the next wait.
func (b *Backoff) Wait(ctx context.Context) error { return Sleep(ctx, b.Next()) }

// Reset makes the next wait the shortest.
func (b *Backoff) Reset() { b.last = 0 }
