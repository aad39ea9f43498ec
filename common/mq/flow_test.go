package mq_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/duestream/duestream/common/mq"
)

func TestARateHoldsOverReplicasAndShardsAndSpendsNoAttempts(t *testing.T) {
	r := newRig(t)
	r.configure(mq.QueueConfig{Shards: 3, Rate: mq.Rate{Count: 200, Per: time.Second}})
	r.sendMany(100, mq.Message{})
	start := r.direct.Time(t.Context()).Val()
	var started atomic.Int64
	for range 3 {
		r.peer().consume(mq.ConsumerConfig{}, func(ctx context.Context, _ *mq.Delivery) error {
			n := started.Add(1)
			// The first token is there at once, and four more may have kept.
			if allowed := 5 + r.direct.Time(ctx).Val().Sub(start)/(5*time.Millisecond); n > int64(allowed) {
				t.Errorf("%d have started, and the rate allows %d", n, allowed)
			}
			return nil
		})
	}
	equal(r, r.drained().Totals, mq.Totals{Sent: 100, Handled: 100})
}

func TestNothingStartsOnceAQueueIsPaused(t *testing.T) {
	r := newRig(t)
	r.ok(r.direct.Do(t.Context(), "acl", "setuser", "default", "resetchannels").Err()) // The consumer is not told.
	calls, _ := r.intercept(mq.ConsumerConfig{})
	r.send(mq.Message{})
	running := receive(r, calls)
	r.configure(mq.QueueConfig{Paused: true})
	r.sendMany(3, mq.Message{})
	running.result <- nil
	r.waitFor("the running one to finish", func() bool { return r.stats().Totals.Handled == 1 })
	equal(r, []int64{r.stats().Ready, int64(len(calls))}, []int64{3, 0})

	r.configure(mq.QueueConfig{})
	for range 3 {
		receive(r, calls).result <- nil
	}
	equal(r, r.drained().Totals, mq.Totals{Sent: 4, Handled: 4})
}

func TestPriorityAmongQueues(t *testing.T) {
	for name, test := range map[string]struct {
		config   mq.ConsumerConfig
		low, top int // bounds on how many of the first 200 are from the high queue
	}{
		"strict":               {mq.ConsumerConfig{Strict: true, Concurrency: 1}, 200, 200},
		"weighted":             {mq.ConsumerConfig{Weights: map[string]int{"high": 3}, Concurrency: 1}, 149, 151},
		"weighted, concurrent": {mq.ConsumerConfig{Weights: map[string]int{"high": 3}, Concurrency: 8}, 135, 165},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.patient = true
			r.sendMany(300, mq.Message{Queue: "low"})
			r.sendMany(300, mq.Message{Queue: "high"})
			test.config.Queues = []string{"high", "low"}
			deliveries, high := r.collect(test.config), 0
			for i := range 600 {
				if receive(r, deliveries).Queue == "high" && i < 200 {
					high++
				}
			}
			if high < test.low || high > test.top {
				t.Errorf("%d of the first 200 were from the high queue", high)
			}
		})
	}
}
