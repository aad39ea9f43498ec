package store

import (
	"context"
	"encoding/json"
	"time"
)

var tendScript = newScript("tend", consumersPart)

// Visit is what a reaper's visit to a shard did.
type Visit struct {
	Next      time.Duration // until the shard needs another
	Reclaimed int64
	Trimmed   int64 // running entries that another client had deleted
	NextTimer int64 // when it is due; 0 if there is none, or the shard has a flood of overdue ones

	// What is due, and left for the caller.
	Outbox bool
	Crons  []DueCron
	Now    int64
}

// Tend does a bounded amount of whatever is due on the shard. Unless pace is 0, it promotes only about
// that many of a flood's messages each millisecond.
func (s *Shard) Tend(ctx context.Context, pace int) (Visit, error) {
	reply, err := s.run(ctx, tendScript, s.revision, pace, s.store.name).Slice()
	if err != nil {
		return Visit{}, err
	}
	n := elements[int64](reply)
	visit := Visit{
		Next:      time.Duration(n[0]) * time.Microsecond,
		Now:       n[1],
		NextTimer: n[2],
		Reclaimed: n[3],
		Trimmed:   n[4],
		Outbox:    n[5] == 1,
	}
	crons, _ := reply[6].([]any)
	for _, cron := range crons {
		parts := elements[string](cron)
		due := DueCron{Name: parts[0], Due: parseScore(parts[1])}
		if err := json.Unmarshal([]byte(parts[2]), &due.Timing); err != nil {
			return Visit{}, err
		}
		visit.Crons = append(visit.Crons, due)
	}
	return visit, nil
}
