package mq

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/duestream/duestream/common/internal/store"
	"github.com/duestream/duestream/common/internal/wheel"
)

// ReaperConfig configures a [Reaper]. The zero value is ready to use.
type ReaperConfig struct {
	// FloodRate is about how many overdue messages a shard makes ready each second while another has
	// timers coming due, which a flood at full speed would make a few milliseconds late. What comes due
	// meanwhile is added, so a flood always shrinks. It is from 1,000 to 250,000, which is no bound, and
	// the default is 10,000.
	FloodRate int
}

// Reaper does all that happens to messages with the passing of time, in every queue of a namespace:
// it makes scheduled messages ready, takes back those whose consumer died, expires messages, fires
// schedules, forwards follow-ups and routed dead letters, and sweeps old records.
// One is enough, and any number may run at once.
type Reaper struct {
	client *Client
	config ReaperConfig
}

// NewReaper checks its arguments, and does not contact Redis.
func NewReaper(client *Client, cfg ReaperConfig) (*Reaper, error) {
	if client == nil {
		return nil, errorf(ErrInvalid, "a reaper needs a client")
	}
	cfg.FloodRate = cmp.Or(cfg.FloodRate, 10_000)
	if err := checkRange("flood rate", cfg.FloodRate, 1000, 250_000); err != nil {
		return nil, err
	}
	return &Reaper{client: client, config: cfg}, nil
}

// Run tends the queues until ctx ends, and then returns nil. While Redis is away, Run waits for it.
// It returns an error only for what waiting cannot mend, such as a wrong password.
func (r *Reaper) Run(ctx context.Context) error {
	done, err := r.client.reaping()
	if err != nil {
		return fmt.Errorf("setting up the metrics: %w", err)
	}
	defer done()
	if err := r.client.awaitRedis(ctx); err != nil || ctx.Err() != nil {
		return err
	}
	round := &round{Reaper: r, wake: make(chan struct{}, 1), shards: map[shardID]progress{}, alarms: wheel.NewAlarms[shardID]()}
	defer r.client.store.ListenAsReaper(round.hear)()
	var goroutines sync.WaitGroup
	defer goroutines.Wait()
	goroutines.Go(func() { round.discover(ctx) })
	round.run(ctx, &goroutines)
	return nil
}

// tend makes one visit to a shard, and does what that leaves for Go.
func (c *Client) tend(ctx context.Context, shard *store.Shard, pace int) (store.Visit, error) {
	visit, err := shard.Tend(ctx, pace)
	if visit.Reclaimed > 0 {
		c.log.Warn("took back messages whose leases ran out", "queue", shard.Queue, "count", visit.Reclaimed)
	}
	if visit.Trimmed > 0 {
		c.log.Error("another client deleted running messages from the stream", "queue", shard.Queue, "count", visit.Trimmed)
	}
	if err == nil && len(visit.Crons) > 0 {
		err = c.fireCrons(ctx, shard, visit)
	}
	if err == nil && visit.Outbox {
		err = c.forward(ctx, shard)
	}
	return visit, err
}

// unreadableCronWait is how long a schedule that this reaper cannot read is left for another.
const unreadableCronWait = time.Minute

func (c *Client) fireCrons(ctx context.Context, shard *store.Shard, visit store.Visit) error {
	for i := range visit.Crons {
		due := &visit.Crons[i]
		var err error
		if due.Next, err = nextTick(due.Name, due.Timing, visit.Now); err != nil {
			c.log.Error("cannot fire a schedule: if its time zone is right, install tzdata or import time/tzdata",
				"queue", shard.Queue, "schedule", due.Name, "error", err)
			due.Next, due.Skip = visit.Now+millis(unreadableCronWait), true
		}
	}
	return shard.FireCrons(ctx, visit.Crons)
}
