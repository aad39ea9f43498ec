package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"runtime"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"
)

// A scenario starts on an empty Redis, and ends with every message cancelled, or handled exactly once.
type scenario struct {
	name  string
	run   func(*trial, context.Context) error
	needs func(system) bool
}

var scenarios = []scenario{
	{"one-caller", (*trial).oneCaller, anySystem},
	{"many-callers", (*trial).manyCallers, anySystem},
	{"batches", (*trial).batches, anySystem},
	{"backlog", (*trial).backlog, isQueue},
	{"timers", (*trial).timers, isQueue},
	{"cancels", (*trial).cancels, isQueue},
	{"telemetry", (*trial).telemetry, isOurs},
	{"http", (*trial).httpIntake, isOurs},
	{"import", (*trial).importFile, isOurs},
}

func anySystem(system) bool { return true }
func isQueue(s system) bool { return s.name() != raw{}.name() }
func isOurs(s system) bool  { return s.name() == duestream{}.name() }

const (
	batchSize       = 1000
	scenarioTimeout = 20 * time.Minute
)

type bench struct {
	rdb     *redis.Client
	systems []system
	results results
	folder  string // for the producer and its input
}

// runAll lets the systems take turns, so that a slow spell of the machine falls on all of them.
func (b *bench) runAll(ctx context.Context, chosen []scenario) error {
	for round := range *rounds {
		for _, scenario := range chosen {
			for _, system := range b.systems {
				if !scenario.needs(system) {
					continue
				}
				log.Printf("round %d: %s: %s", round+1, scenario.name, system.name())
				if err := b.runOne(ctx, scenario, system); err != nil {
					return fmt.Errorf("%s: %s: %w", scenario.name, system.name(), err)
				}
			}
		}
	}
	return nil
}

func (b *bench) runOne(ctx context.Context, scenario scenario, system system) error {
	ctx, cancel := context.WithTimeout(ctx, scenarioTimeout)
	defer cancel()
	if err := b.rdb.FlushAll(ctx).Err(); err != nil {
		return err
	}
	runtime.GC()
	return scenario.run(&trial{bench: b, system: system}, ctx)
}

// A trial is one run of a scenario on one system.
type trial struct {
	*bench
	system system
}

func (t *trial) record(r *row, value float64) { t.results.add(r, t.system.name(), value) }

func (t *trial) send(ctx context.Context, r *row, l load) error {
	took, err := t.system.send(ctx, l)
	t.record(r, float64(l.Count)/took.Seconds())
	return err
}

// drain returns the calls in order of time, having checked that each message had exactly one.
func (t *trial) drain(ctx context.Context, handlers, count int, started func()) ([]call, error) {
	calls, err := t.system.consume(ctx, handlers, count, started)
	if err != nil {
		return nil, err
	}
	if err := exactlyOnce(calls, count); err != nil {
		return nil, err
	}
	slices.SortFunc(calls, func(a, b call) int { return int(a.At - b.At) })
	return calls, nil
}

func exactlyOnce(calls []call, count int) error {
	slices.SortFunc(calls, func(a, b call) int { return a.Message - b.Message })
	for i := range max(count, len(calls)) {
		if i >= len(calls) || calls[i].Message != i {
			return fmt.Errorf("message %d was not handled exactly once", i)
		}
	}
	return nil
}

func (t *trial) drainTimed(ctx context.Context, r *row, handlers int) error {
	calls, err := t.drain(ctx, handlers, *count, func() {})
	if err == nil {
		t.record(r, rateSince(calls[0].At, calls))
	}
	return err
}

func rateSince(start int64, calls []call) float64 {
	return float64(len(calls)) * 1e6 / float64(calls[len(calls)-1].At-start)
}

func (t *trial) oneCaller(ctx context.Context) error {
	if err := t.send(ctx, sendOne, load{Count: *count, Callers: 1, Batch: 1}); err != nil {
		return err
	}
	_, err := t.drain(ctx, 100, *count, func() {})
	return err
}

func (t *trial) manyCallers(ctx context.Context) error {
	if err := t.send(ctx, sendMany, load{Count: *count, Callers: 64, Batch: 1}); err != nil {
		return err
	}
	if !isQueue(t.system) {
		_, err := t.drain(ctx, 10, *count, func() {})
		return err
	}
	return t.drainTimed(ctx, drain10, 10)
}

func (t *trial) batches(ctx context.Context) error {
	err := t.weigh(ctx, readyBytes, func() error {
		return t.send(ctx, sendBatches, load{Count: *count, Callers: 1, Batch: batchSize})
	})
	if err != nil {
		return err
	}
	return t.drainTimed(ctx, drain100, 100)
}

// backlog times, from the instant that they are all due, messages that were sent well before it.
func (t *trial) backlog(ctx context.Context) error {
	// Time enough to send them. Waiting for the slowest system's sake would only lengthen the run.
	perSecond := map[string]time.Duration{duestream{}.name(): 25_000, asynqSystem{}.name(): 10_000, bullmq{}.name(): 5000}[t.system.name()]
	due := time.Now().Add(2*time.Second + time.Duration(*count)*time.Second/perSecond).Truncate(time.Second)
	err := t.weigh(ctx, delayedBytes, func() error {
		_, err := t.system.send(ctx, load{Count: *count, Callers: 1, Batch: batchSize, FirstDue: due.UnixMilli()})
		return err
	})
	if err != nil {
		return err
	}
	late := false
	calls, err := t.drain(ctx, 100, *count, func() { late = time.Now().After(due) })
	if err != nil {
		return err
	}
	if late {
		return errors.New("the messages came due before their consumer had started")
	}
	t.record(backlogRate, rateSince(due.UnixMicro(), calls))
	return nil
}

// cancels sends each message with a key and a delay and then cancels it, as for an order that is paid.
func (t *trial) cancels(ctx context.Context) error {
	return t.send(ctx, sendAndCancel, load{Count: *count, Callers: 64, Batch: 1, FirstDue: time.Now().Add(time.Hour).UnixMilli(), Cancel: true})
}

// timers has one come due each millisecond, each sent a second before, beside a running consumer.
func (t *trial) timers(ctx context.Context) error {
	l := load{Count: 10_000, Callers: 4, Batch: 1, Step: 1, Lead: 1000}
	var sender errgroup.Group
	calls, err := t.drain(ctx, 100, l.Count, func() {
		l.FirstDue = time.Now().Add(2 * time.Second).UnixMilli()
		sender.Go(func() error {
			_, err := t.system.send(ctx, l)
			return err
		})
	})
	if err := errors.Join(err, sender.Wait()); err != nil {
		return err
	}
	lateness := make([]float64, len(calls))
	for i, c := range calls {
		lateness[i] = float64(c.At-l.due(c.Message).UnixMicro()) / 1000
	}
	slices.Sort(lateness)
	early, _ := slices.BinarySearch(lateness, 0)
	t.record(latenessP99, lateness[len(lateness)*99/100])
	t.record(earlyTimers, float64(early))
	return nil
}

// weigh records how much Redis grows for each message that fill sends.
func (t *trial) weigh(ctx context.Context, r *row, fill func() error) error {
	before, err := t.usedMemory(ctx)
	if err != nil {
		return err
	}
	if err := fill(); err != nil {
		return err
	}
	after, err := t.usedMemory(ctx)
	t.record(r, (after-before)/float64(*count))
	return err
}

func (b *bench) usedMemory(ctx context.Context) (float64, error) {
	info := b.rdb.InfoMap(ctx, "memory")
	if err := info.Err(); err != nil {
		return 0, err
	}
	return strconv.ParseFloat(info.Item("Memory", "used_memory"), 64)
}
