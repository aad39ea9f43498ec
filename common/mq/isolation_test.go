package mq_test

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/duestream/duestream/common/internal/redistest"
	"github.com/duestream/duestream/common/internal/retry"
	"github.com/duestream/duestream/common/mq"
	"github.com/duestream/duestream/common/mqtest"
)

// stall has the client's calls that match hang until the test ends, and tells of each.
func (r *rig) stall(matches func(words string) bool) (stalled <-chan struct{}) {
	each := make(chan struct{}, 1000)
	r.rdb.AddHook(redistest.Hook(func(ctx context.Context, cmd redis.Cmder, next redis.ProcessHook) error {
		if !matches(fmt.Sprint(cmd.Args())) {
			return next(ctx, cmd)
		}
		each <- struct{}{}
		<-r.Context().Done()
		return io.EOF
	}))
	return each
}

func hasAll(parts ...string) func(string) bool {
	return func(words string) bool {
		return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(words, part) })
	}
}

func TestAQueueThatHangsHoldsUpNoOtherOfItsConsumer(t *testing.T) {
	butNotOpening := func(matches func(string) bool) func(string) bool {
		return func(words string) bool { return matches(words) && !strings.Contains(words, " open ") }
	}
	for name, call := range map[string]func(string) bool{
		"opening":  hasAll("{sick:0}"),
		"reading":  hasAll("{sick:0}", "xreadgroup", " >]"),
		"starting": butNotOpening(hasAll("{sick:0}:checkpoints")),
		"settling": butNotOpening(hasAll("{sick:0}:dead")),
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			sender := r.peer()
			for i := range 10 {
				sender.send(mq.Message{Queue: "sick", Key: strconv.Itoa(i)})
			}
			stalled := r.stall(call)
			r.consume(mq.ConsumerConfig{Queues: []string{"sick", queue}, Strict: true, Concurrency: 1}, func(_ context.Context, d *mq.Delivery) error {
				if d.Queue == "sick" {
					return errBroke
				}
				return nil
			})
			receive(r, stalled)
			sender.sendMany(20, mq.Message{})
			equal(r, sender.drained().Totals, mq.Totals{Sent: 20, Handled: 20})
		})
	}
}

func TestAShardThatHangsHoldsUpNoOtherOfItsQueue(t *testing.T) {
	r := newRig(t)
	sender := r.peer()
	sender.configure(mq.QueueConfig{Shards: 3})
	stalled := r.stall(hasAll("{q:1}", "xreadgroup", " >]"))
	r.collect(mq.ConsumerConfig{Concurrency: 1})
	receive(r, stalled)
	sender.sendMany(30, mq.Message{})
	r.waitFor("the other shards' messages", func() bool { return sender.stats().Totals.Handled == 20 })
}

func TestALateReadStartsNoMoreHandlersThanAreFree(t *testing.T) {
	r := newRig(t)
	sender, release := r.peer(), make(chan struct{})
	late := sender.send(mq.Message{})
	sender.send(mq.Message{Queue: "other"})
	r.rdb.AddHook(redistest.Hook(func(ctx context.Context, cmd redis.Cmder, next redis.ProcessHook) error {
		err := next(ctx, cmd)
		if strings.HasSuffix(fmt.Sprint(cmd.Args()), stream+" >]") {
			<-release
		}
		return err
	}))
	calls, _ := r.intercept(mq.ConsumerConfig{Queues: []string{queue, "other"}, Concurrency: 1})
	running := receive(r, calls)
	sender.waitUntil(late.ID, mq.Running)
	close(release)
	sender.waitUntil(late.ID, mq.Ready)
	equal(r, len(calls), 0)
	running.result <- nil
	again := receive(r, calls)
	equal(r, []string{running.Queue, again.ID, strconv.Itoa(again.Attempt)}, []string{"other", late.ID, "1"})
	again.result <- nil
}

func TestAShardThatHangsHoldsUpNoOtherPartOfABatch(t *testing.T) {
	for name, message := range map[string]mq.Message{"plain": {Queue: queue}, "delayed": {Queue: queue, When: mq.After(time.Hour)}} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.configure(mq.QueueConfig{Shards: 4})
			observer := r.peer()
			// Whichever shard is called first hangs.
			var first atomic.Bool
			r.stall(func(words string) bool { return strings.Contains(words, "reply:") && !first.Swap(true) })
			var sending sync.WaitGroup
			t.Cleanup(sending.Wait)
			sending.Go(func() { _, _ = r.SendBatch(t.Context(), slices.Repeat([]mq.Message{message}, 40)) })
			r.waitFor("the other shards' messages", func() bool { return observer.stats().Totals.Sent == 30 })
		})
	}
}

func TestForwardingThatHangsHoldsUpNoTimers(t *testing.T) {
	for name, call := range map[string]func(string) bool{
		"the offer": hasAll("{sick:0}", " take "), "opening the target": hasAll("{sick:0}", " open "), "the bindings": hasAll("hgetall"),
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.configureQueue("sick", mq.QueueConfig{Bindings: []string{"news"}})
			r.send(mq.Message{})
			calls, _ := r.intercept(mq.ConsumerConfig{})
			running := receive(r, calls)
			r.ok(running.FollowUp(mq.Message{Topic: "news"}))
			running.result <- nil
			r.waitFor("the follow-up", func() bool { return r.stats().Outbox == 1 })
			reaper := r.peer()
			stalled := reaper.stall(call)
			reaper.reap()
			receive(r, stalled)
			for range 3 {
				r.send(mq.Message{When: mq.After(time.Millisecond)})
				receive(r, calls).result <- nil
			}
			equal(r, r.stats().Outbox, 1)
		})
	}
}

// The first call to the target fails, and all that follow hang until it is well.
func TestATargetThatHasStalledHoldsUpNoOtherUntilItIsWell(t *testing.T) {
	r := newRig(t)
	r.configureQueue("sick", mq.QueueConfig{})
	r.configureQueue("well", mq.QueueConfig{})
	client, recovered := r.peer(), make(chan struct{})
	var failed atomic.Bool
	client.rdb.AddHook(redistest.Hook(func(ctx context.Context, cmd redis.Cmder, next redis.ProcessHook) error {
		words := fmt.Sprint(cmd.Args())
		if strings.Contains(words, "{sick:0}") && slices.Contains(cmd.Args(), "take") && !failed.Swap(true) {
			return io.EOF
		}
		if strings.Contains(words, "{sick:0}") && failed.Load() {
			select {
			case <-recovered:
			case <-ctx.Done():
			}
		}
		return next(ctx, cmd)
	}))
	reaper, err := mq.NewReaper(client.Client, mq.ReaperConfig{})
	r.ok(err)
	reaper.StallAtOnce()
	mqtest.Run(t, reaper.Run)
	r.consume(mq.ConsumerConfig{}, func(_ context.Context, d *mq.Delivery) error {
		return d.FollowUp(mq.Message{Queue: "sick"}, mq.Message{Queue: "well"})
	})
	for sent := int64(1); sent <= 4; sent++ {
		r.send(mq.Message{})
		r.waitFor("only the stalled target's to be left", func() bool { return r.statsOf("well").Ready == sent && r.stats().Outbox == sent })
	}
	close(recovered)
	r.drained()
	equal(r, r.statsOf("sick").Ready, 4)
}

func TestASlowShardGetsItsTurnThoughAQuickOneCouldFillEveryHandler(t *testing.T) {
	r := newRig(t)
	sender := r.peer()
	sender.sendMany(2, mq.Message{Queue: "far"})
	sender.send(mq.Message{})
	r.rdb.AddHook(redistest.Hook(func(ctx context.Context, cmd redis.Cmder, next redis.ProcessHook) error {
		if hasAll("{far:0}", "xreadgroup", " >]")(fmt.Sprint(cmd.Args())) {
			_ = retry.Sleep(ctx, 400*time.Millisecond) // It is the distance.
		}
		return next(ctx, cmd)
	}))
	r.consume(mq.ConsumerConfig{Queues: []string{"far", queue}, Concurrency: 1}, func(ctx context.Context, d *mq.Delivery) error {
		if d.Queue == "far" {
			return nil
		}
		_ = retry.Sleep(ctx, 300*time.Millisecond) // It is the work, which outlasts the other's read.
		return mq.Snooze(0)
	})
	equal(r, mqtest.WaitUntilDrained(t, sender.Client, "far").Totals, mq.Totals{Sent: 2, Handled: 2})
}

func TestAReaperFarFromRedisReclaims(t *testing.T) {
	r := newRig(t)
	r.configure(mq.QueueConfig{Lease: 200 * time.Millisecond})
	id := r.send(mq.Message{}).ID
	r.abandon(1)
	reaper := r.peer()
	reaper.rdb.AddHook(redistest.Hook(func(ctx context.Context, cmd redis.Cmder, next redis.ProcessHook) error {
		_ = retry.Sleep(ctx, 120*time.Millisecond) // It is the distance.
		return next(ctx, cmd)
	}))
	reaper.reap()
	equal(r, r.waitUntil(id, mq.Ready).Attempt, 2)
}

// Between the freezes Redis answers the reaper once. The consumer renews at each thaw, but after it.
func TestFreezesOneAfterAnotherCostALiveConsumerNothing(t *testing.T) {
	r := newRig(t)
	clock := redistest.StopClock(t, r.rdb)
	r.configure(mq.QueueConfig{Lease: time.Minute})
	r.send(mq.Message{})
	r.abandon(1)
	entry := r.direct.XRange(t.Context(), stream, "-", "+").Val()[0].ID
	visitAfter := func(idle time.Duration) {
		clock.Advance(time.Hour)
		r.ok(r.direct.Do(t.Context(), "xclaim", stream, "due", "dead", 0, entry, "idle", idle.Milliseconds()).Err())
		defer r.reap()()
		now := strconv.FormatInt(clock.Now().UnixMilli(), 10)
		r.waitFor("a visit", func() bool { return r.direct.HGet(t.Context(), "due:{q:0}:meta", "tended").Val() == now })
	}
	for _, idle := range []time.Duration{time.Hour, time.Hour, time.Hour, time.Hour, 2 * time.Hour} {
		visitAfter(idle)
		equal(r, r.stats().Running, 1)
	}
	visitAfter(3 * time.Hour)
	equal(r, r.stats().Totals.Reclaimed, 1)
}
