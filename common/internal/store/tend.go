package store

import (
	"context"
	"time"
)

var tendScript = newScript("tend")

// Visit is what a reaper's visit to a shard did.
type Visit struct {
	Next      time.Duration // until the shard needs another
	Reclaimed int64
	Trimmed   int64 // running entries that another client had deleted
}

// Tend does a bounded amount of whatever is due on the shard: promoting, reclaiming and sweeping.
func (s *Shard) Tend(ctx context.Context) (Visit, error) {
	reply, err := s.run(ctx, tendScript, s.revision).Int64Slice()
	if err != nil {
		return Visit{}, err
	}
	return Visit{Next: time.Duration(reply[0]) * time.Microsecond, Reclaimed: reply[1], Trimmed: reply[2]}, nil
}
