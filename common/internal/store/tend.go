package store

import (
	"context"
	"time"
)

var tendScript = newScript("tend")

// Visit is what a reaper's visit to a shard did. Times are in milliseconds by Redis's clock.
type Visit struct {
	Now        int64
	RestMicros int64 `json:"rest_micros"`
	Reclaimed  int64
	Trimmed    int64 // running entries that another client had deleted
	NextTimer  int64 `json:"next_timer"` // 0 if there is none, or the shard has a flood of overdue ones

	// What is due, and left for the caller.
	Outbox bool
	Crons  []DueCron
}

// Rest is how long it is until the shard needs another visit.
func (v *Visit) Rest() time.Duration { return time.Duration(v.RestMicros) * time.Microsecond }

// Tend does a bounded amount of whatever is due on the shard. Unless pace is 0, it promotes only about
// that many of a flood's messages each millisecond.
func (s *Shard) Tend(ctx context.Context, pace int) (Visit, error) {
	return parseJSON[Visit](s.run(ctx, tendScript, s.revision, pace, s.store.name).Text())
}
