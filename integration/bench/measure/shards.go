package measure

import (
	"context"
	"fmt"
	"time"

	"github.com/duestream/duestream/common/mq"
)

const (
	roundTrip  = 5 * time.Millisecond
	shardBatch = 100
	// The first calls make shards, scripts and connections, and are not timed.
	untimedCalls, timedCalls = 3, 21
)

// shards times a batch to a distant Redis, for a queue of 1 shard and a queue of 16.
func (t *trial) shards(ctx context.Context) error {
	proxy, err := startDelayProxy(ctx, t.Addr, roundTrip)
	if err != nil {
		return err
	}
	defer proxy.Close()
	client, rdb, err := duestream{addr: proxy.Addr().String()}.connect()
	if err != nil {
		return err
	}
	defer rdb.Close()
	t.figures[RoundTrip], err = medianCall(func(int) error { return rdb.Ping(ctx).Err() })
	if err != nil {
		return err
	}

	const count = (untimedCalls + timedCalls) * shardBatch
	timers := load{Keyed: true, Delay: distant}
	for i, variant := range []struct {
		figure Figure
		shards int
		load   load
		want   census
	}{
		{PlainOneShard, 1, load{}, census{Others: count}},
		{PlainManyShards, 16, load{}, census{Others: count}},
		{TimersOneShard, 1, timers, census{Scheduled: count}},
		{TimersManyShards, 16, timers, census{Scheduled: count}},
	} {
		queue := numberedQueue(i)
		if err := client.ConfigureQueue(ctx, queue, func(config *mq.QueueConfig) { config.Shards = variant.shards }); err != nil {
			return err
		}
		messages := make([]mq.Message, count)
		for n := range messages {
			messages[n] = variant.load.message(queue, n)
		}
		t.figures[variant.figure], err = medianCall(func(n int) error {
			_, err := client.SendBatch(ctx, messages[n*shardBatch:][:shardBatch])
			return err
		})
		if err != nil {
			return err
		}
		stats, err := duestream{addr: t.Addr}.stats(ctx, queue)
		if err != nil {
			return err
		}
		if err := censusOf(stats).check(variant.want); err != nil {
			return fmt.Errorf("%s: %w", variant.figure, err)
		}
	}
	return nil
}

// medianCall is how many milliseconds a call takes.
func medianCall(call func(n int) error) (float64, error) {
	took := make([]float64, untimedCalls+timedCalls)
	for n := range took {
		began := time.Now()
		if err := call(n); err != nil {
			return 0, err
		}
		took[n] = time.Since(began).Seconds() * 1000
	}
	return Median(took[untimedCalls:]), nil
}
