package measure

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/duestream/duestream/common/mq"
)

// These growth scenarios run the built reaper.

const (
	floodQueue = "flood"
	// quietTime is how long lateness is sampled with nothing else going on.
	quietTime = 3 * time.Second
	// idleTime is two of the reaper's visits to each idle queue.
	idleTime = 6 * time.Second
)

// park sends keyed timers that wait for a delay and, since no reaper runs, beyond it.
func (t *trial) park(ctx context.Context, queue string, count int, delay time.Duration) error {
	client, err := mq.New(t.rdb, mq.Config{})
	if err != nil {
		return err
	}
	_, err = sendInBatches(ctx, client, load{Count: count, Callers: 2, Batch: batchSize}, func(i int) mq.Message {
		return mq.Message{Queue: queue, Key: fmt.Sprintf("park-%08d", i), Body: body(i), When: mq.After(delay)}
	})
	if err != nil {
		return err
	}
	stats, err := mq.NewInspector(client).Stats(ctx, queue)
	if err == nil && stats[0].Scheduled != int64(count) {
		err = fmt.Errorf("%d of %d timers are parked", stats[0].Scheduled, count)
	}
	return err
}

// await polls the figures of a queue until they are as wanted.
func (t *trial) await(ctx context.Context, queue string, wanted func(mq.QueueStats) bool) error {
	client, err := mq.New(t.rdb, mq.Config{})
	if err != nil {
		return err
	}
	for {
		stats, err := mq.NewInspector(client).Stats(ctx, queue)
		if err != nil || wanted(stats[0]) {
			return err
		}
		if err := sleep(ctx, 50*time.Millisecond); err != nil {
			return fmt.Errorf("queue %q is stuck at %+v: %w", queue, stats[0].Totals, err)
		}
	}
}

func allSettled(stats mq.QueueStats) bool { return stats.Ready == 0 && stats.Running == 0 }

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// latenessBeside starts a reaper, and sends a short timer each millisecond for as long as meanwhile runs.
// It returns their p99 lateness in milliseconds.
func (t *trial) latenessBeside(ctx context.Context, meanwhile func(reaper *program) error) (p99 float64, err error) {
	var mu sync.Mutex
	var late []float64
	var calls []call
	warm := make(chan struct{})
	stop, err := t.startReplicas(ctx, layout{queues: 1, consumers: 1}, func(_ context.Context, delivery *mq.Delivery) error {
		by := time.Since(delivery.DueAt)
		mu.Lock()
		defer mu.Unlock()
		if delivery.Kind == warmUpKind {
			close(warm)
		} else {
			late = append(late, by.Seconds()*1000)
			calls = append(calls, call{Message: number(delivery.Body)})
		}
		return nil
	})
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, stop()) }()
	reaper, startErr := start(t.command(ctx, "reaper", "run"))
	if startErr != nil {
		return 0, startErr
	}
	defer reaper.kill()
	client, err := mq.New(t.rdb, mq.Config{})
	if err != nil {
		return 0, err
	}
	// The time that the reaper takes to start is no timer's lateness.
	if _, err := client.Send(ctx, mq.Message{Queue: numberedQueue(0), Kind: warmUpKind, When: mq.After(shortDelay)}); err != nil {
		return 0, err
	}
	select {
	case <-warm:
	case <-ctx.Done():
		return 0, ctx.Err()
	}

	// No send waits for the one before it, or a slow spell would have fewer samples than a quick one.
	var enough atomic.Bool
	var senders errgroup.Group
	sent := 0
	senders.Go(func() error {
		for began := time.Now(); sent == 0 || !enough.Load(); sent++ {
			m := mq.Message{Queue: numberedQueue(0), Key: key(sent), Body: body(sent), When: mq.After(shortDelay)}
			senders.Go(func() error {
				_, err := client.Send(ctx, m)
				return err
			})
			time.Sleep(time.Until(began.Add(time.Duration(sent+1) * time.Millisecond)))
		}
		return nil
	})
	err = meanwhile(reaper)
	enough.Store(true)
	if err := errors.Join(err, senders.Wait()); err != nil {
		return 0, err
	}
	err = t.await(ctx, numberedQueue(0), func(stats mq.QueueStats) bool {
		mu.Lock()
		defer mu.Unlock()
		return len(late) >= sent && stats.Running == 0
	})
	mu.Lock()
	defer mu.Unlock()
	if err := errors.Join(err, work{Count: sent}.check(calls)); err != nil {
		return 0, err
	}
	slices.Sort(late)
	if late[0] < 0 {
		return 0, fmt.Errorf("a short timer was %.1f ms early", -late[0])
	}
	return late[len(late)*99/100], nil
}

func (t *trial) quietLateness(ctx context.Context) (err error) {
	t.figures[P99], err = t.latenessBeside(ctx, func(*program) error { return sleep(ctx, quietTime) })
	return err
}

// parkedTimers has them wait in the very queue that is measured. They stay there from round to round.
func (t *trial) parkedTimers(ctx context.Context) error {
	if t.Round == 0 {
		if err := t.park(ctx, numberedQueue(0), t.size, 24*time.Hour); err != nil {
			return err
		}
	}
	if err := t.cost(ctx, usualLayout()); err != nil {
		return err
	}
	return t.quietLateness(ctx)
}

// flood has a backlog be due all at once when the reaper starts, and the built consumer handle it.
// At the usual size, the lateness that it records is that of timers with no flood beside them.
func (t *trial) flood(ctx context.Context) error {
	if !t.Grown {
		if err := t.quietLateness(ctx); err != nil {
			return err
		}
	}
	if err := t.park(ctx, floodQueue, t.size, time.Millisecond); err != nil {
		return err
	}
	if err := t.resetSlowLog(ctx); err != nil {
		return err
	}
	consumer, err := start(t.command(ctx, "consumer", "run", "--queue", floodQueue, "--print", "--concurrency", "100"))
	if err != nil {
		return err
	}
	defer consumer.kill()
	p99, err := t.latenessBeside(ctx, func(reaper *program) error {
		began := time.Now()
		err := t.await(ctx, floodQueue, func(stats mq.QueueStats) bool { return stats.Totals.Handled >= int64(t.size) })
		t.figures[DrainRate] = float64(t.size) / time.Since(began).Seconds()
		consumerPeak, consumerErr := consumer.peakMemory()
		reaperPeak, reaperErr := reaper.peakMemory()
		t.figures[ConsumerMemory], t.figures[ReaperMemory] = consumerPeak/1e6, reaperPeak/1e6
		return errors.Join(err, consumerErr, reaperErr)
	})
	if err != nil {
		return err
	}
	if t.Grown {
		t.figures[P99] = p99
	}
	took, err := t.slowestCommand(ctx)
	if err != nil {
		return err
	}
	t.figures[LongestScript] = took.Seconds() * 1000
	stats, err := duestream{addr: t.Addr}.stats(ctx, floodQueue)
	if err != nil {
		return err
	}
	return errors.Join(censusOf(stats).check(census{}), checkTotals(stats.Totals, work{Count: t.size}))
}

// idleQueues gives each queue one distant timer.
func (t *trial) idleQueues(ctx context.Context) error {
	for i := range t.size {
		if err := t.park(ctx, numberedQueue(i), 1, 24*time.Hour); err != nil {
			return err
		}
	}
	reaper, err := start(t.command(ctx, "reaper", "run"))
	if err != nil {
		return err
	}
	defer reaper.kill()
	for i := range t.size {
		if err := t.await(ctx, numberedQueue(i), func(stats mq.QueueStats) bool { return stats.ReaperAlive }); err != nil {
			return err
		}
	}
	reaperTime, redisTime := startCPUMeter(reaper.cpu), t.startRedisMeter(ctx)
	err = sleep(ctx, idleTime)
	t.figures[ReaperShare] = 100 * reaperTime.seconds() / idleTime.Seconds()
	t.figures[RedisShare] = 100 * redisTime.seconds() / idleTime.Seconds()
	return errors.Join(err, reaperTime.err, redisTime.err)
}
