package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/duestream/duestream/common/mq"
	"github.com/duestream/duestream/common/process/child"
)

// These growth scenarios run the built reaper.

const (
	floodQueue = "flood"
	// quietTime is how long lateness is sampled with nothing else going on.
	quietTime = 3 * time.Second
	// idleTime is two of the reaper's visits to each idle queue.
	idleTime = 6 * time.Second
)

var milliseconds = unit("%.1f ms")

// A program is a built binary that is running.
type program struct {
	*child.Process
	pid int
}

func (s *side) start(ctx context.Context, name string, args ...string) (program, error) {
	cmd := s.command(ctx, name, append([]string{"run"}, args...)...)
	process, err := child.Start(cmd)
	if err != nil {
		return program{}, err
	}
	return program{process, cmd.Process.Pid}, nil
}

// park sends keyed timers that wait for a delay and, since no reaper runs, beyond it.
func (s *side) park(ctx context.Context, queue string, count int, delay time.Duration) error {
	client, err := mq.New(s.rdb, mq.Config{})
	if err != nil {
		return err
	}
	err = sendInBatches(ctx, client, load{Count: count, Callers: 2, Batch: batchSize}, func(i int) mq.Message {
		return mq.Message{Queue: queue, Key: "parked-" + strconv.Itoa(i), Body: body(i), When: mq.After(delay)}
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
func (s *side) await(ctx context.Context, queue string, wanted func(mq.QueueStats) bool) error {
	client, err := mq.New(s.rdb, mq.Config{})
	for err == nil {
		var stats []mq.QueueStats
		if stats, err = mq.NewInspector(client).Stats(ctx, queue); err == nil && wanted(stats[0]) {
			return nil
		}
		err = errors.Join(err, sleep(ctx, 50*time.Millisecond))
	}
	return err
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// lateness starts a reaper, and sends a short timer each millisecond for as long as meanwhile runs.
// It returns their p99 lateness in milliseconds.
func (s *side) lateness(ctx context.Context, meanwhile func(reaper program) error) (p99 float64, err error) {
	var mu sync.Mutex
	var late []float64
	warm := make(chan struct{})
	stop, err := s.startReplicas(ctx, layout{queues: 1, consumers: 1}, func(_ context.Context, delivery *mq.Delivery) error {
		by := time.Since(delivery.DueAt)
		mu.Lock()
		defer mu.Unlock()
		if delivery.Kind == warmUpKind {
			close(warm)
		} else {
			late = append(late, by.Seconds()*1000)
		}
		return nil
	})
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, stop()) }()
	reaper, startErr := s.start(ctx, "reaper")
	if startErr != nil {
		return 0, startErr
	}
	defer reaper.Kill()
	client, err := mq.New(s.rdb, mq.Config{})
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
		for start := time.Now(); sent == 0 || !enough.Load(); sent++ {
			m := mq.Message{Queue: numberedQueue(0), Body: body(sent), When: mq.After(shortDelay)}
			senders.Go(func() error {
				_, err := client.Send(ctx, m)
				return err
			})
			time.Sleep(time.Until(start.Add(time.Duration(sent+1) * time.Millisecond)))
		}
		return nil
	})
	err = meanwhile(reaper)
	enough.Store(true)
	if err := errors.Join(err, senders.Wait()); err != nil {
		return 0, err
	}
	err = s.await(ctx, numberedQueue(0), func(stats mq.QueueStats) bool {
		mu.Lock()
		defer mu.Unlock()
		return len(late) >= sent && stats.Running == 0
	})
	mu.Lock()
	defer mu.Unlock()
	if slices.Sort(late); err != nil || len(late) != sent || late[0] < 0 {
		return 0, errors.Join(err, errors.New("a short timer was early, or not handled exactly once"))
	}
	return late[len(late)*99/100], nil
}

func (s *side) quietLateness(ctx context.Context, c *comparison) error {
	p99, err := s.lateness(ctx, func(program) error { return sleep(ctx, quietTime) })
	c.add(s, p99)
	return err
}

// parkedTimers has them wait in the very queue that is measured.
func (g *growth) parkedTimers(ctx context.Context) error {
	const things = "parked timers"
	usual := scaled(200_000)
	err := g.bothSides(func(s *side) error { return s.park(ctx, numberedQueue(0), usual*s.times, 24*time.Hour) })
	if err != nil {
		return err
	}
	if err := g.costs(ctx, things, usual, func(*layout, int) {}); err != nil {
		return err
	}
	late := g.compare(comparison{work: sizes(usual, things) + ": p99 lateness", format: milliseconds, atMostTimes: 2})
	return g.inTurns(func(s *side) error { return s.quietLateness(ctx, late) })
}

// floods has a backlog be due all at once when the reaper starts, and the built consumer handle it.
func (g *growth) floods(ctx context.Context) error {
	usual := scaled(100_000)
	due := sizes(usual, "due at once")
	late := g.compare(comparison{work: fmt.Sprintf("alone, and beside %d due in another queue: p99 lateness", 10*usual), format: milliseconds, atMostTimes: 2})
	floodRate := g.compare(comparison{work: due + ": their rate, beside those timers", format: rate})
	longest := g.compare(comparison{work: due + ": longest script", format: milliseconds, atMost: 20})
	ofConsumer := g.compare(comparison{work: due + ": consumer's peak memory", format: unit("%.1f MB"), atMostTimes: 1.2})
	ofReaper := g.compare(comparison{work: due + ": reaper's peak memory", format: unit("%.1f MB"), atMostTimes: 1.2})
	return g.inTurns(func(s *side) error {
		if s.index == 0 {
			if err := s.quietLateness(ctx, late); err != nil {
				return err
			}
		}
		count := usual * s.times
		if err := errors.Join(s.rdb.FlushAll(ctx).Err(), s.park(ctx, floodQueue, count, time.Millisecond), s.resetSlowLog(ctx)); err != nil {
			return err
		}
		consumer, err := s.start(ctx, "consumer", "--queue", floodQueue, "--print", "--concurrency", "100")
		if err != nil {
			return err
		}
		defer consumer.Kill()
		p99, err := s.lateness(ctx, func(reaper program) error {
			start := time.Now()
			err := s.await(ctx, floodQueue, func(stats mq.QueueStats) bool { return stats.Totals.Handled == int64(count) })
			floodRate.add(s, float64(count)/time.Since(start).Seconds())
			consumerPeak, consumerErr := consumer.peakMemory()
			reaperPeak, reaperErr := reaper.peakMemory()
			ofConsumer.add(s, consumerPeak/1e6)
			ofReaper.add(s, reaperPeak/1e6)
			return errors.Join(err, consumerErr, reaperErr)
		})
		if s.index == 1 {
			late.add(s, p99)
		}
		took, logErr := s.slowestCommand(ctx)
		longest.add(s, took.Seconds()*1000)
		return errors.Join(err, logErr)
	})
}

// idleQueues gives each queue one distant timer. The sizes need no turns, since both are nearly asleep.
func (g *growth) idleQueues(ctx context.Context) error {
	usual := scaled(100)
	ofReaper := g.compare(comparison{work: sizes(usual, "idle queues") + ": reaper's share of a core", format: unit("%.1f%%"), atMost: 5})
	ofRedis := g.compare(comparison{work: sizes(usual, "idle queues") + ": Redis's share of a core", format: unit("%.1f%%")})
	var sides errgroup.Group
	for _, s := range g.sides {
		sides.Go(func() error { return s.idle(ctx, usual*s.times, ofReaper, ofRedis) })
	}
	return sides.Wait()
}

func (s *side) idle(ctx context.Context, queues int, ofReaper, ofRedis *comparison) error {
	for i := range queues {
		if err := s.park(ctx, numberedQueue(i), 1, 24*time.Hour); err != nil {
			return err
		}
	}
	reaper, err := s.start(ctx, "reaper")
	if err != nil {
		return err
	}
	defer reaper.Kill()
	for i := range queues {
		if err := s.await(ctx, numberedQueue(i), func(stats mq.QueueStats) bool { return stats.ReaperAlive }); err != nil {
			return err
		}
	}
	for range *rounds {
		reaperTime, redisTime := startCPUMeter(reaper.cpu), startCPUMeter(func() (time.Duration, error) { return s.redisCPU(ctx) })
		err := sleep(ctx, idleTime)
		ofReaper.add(s, 100*reaperTime.seconds()/idleTime.Seconds())
		ofRedis.add(s, 100*redisTime.seconds()/idleTime.Seconds())
		if err := errors.Join(err, reaperTime.err, redisTime.err); err != nil {
			return err
		}
	}
	return nil
}
