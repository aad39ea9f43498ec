package mq_test

import (
	"context"
	"crypto/sha1"
	"fmt"
	"io"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/duestream/duestream/common/internal/redistest"
	"github.com/duestream/duestream/common/mq"
)

// These tests do to Redis what failovers, full memory and other clients do.

func TestAPausedQueueResumesAtMaxmemory(t *testing.T) {
	r := newRig(t)
	r.configure(mq.QueueConfig{Paused: true, Shards: 2})
	r.sendMany(10, mq.Message{})
	r.ok(r.direct.ConfigSet(t.Context(), "maxmemory", "1").Err())
	r.configure(mq.QueueConfig{Shards: 2})
	r.peer().collect(mq.ConsumerConfig{})
	equal(r, r.drained().Totals.Handled, 10)
}

func TestAnEntryDeliveredTwiceEndsItsFirstHandlersSay(t *testing.T) {
	r := newRig(t)
	calls, stop := r.intercept(mq.ConsumerConfig{Grace: -1})
	r.send(mq.Message{})
	first := receive(r, calls)
	r.ok(r.direct.XGroupDestroy(t.Context(), stream, "due").Err()) // as a failover that lost the read
	second := receive(r, calls)
	equal(r, context.Cause(first.ctx), mq.ErrLeaseLost)
	second.result <- nil
	r.drained()
	stop()
	first.result <- mq.Permanent(errBroke) // after its session has ended
	equal(r, r.stats().Totals, mq.Totals{Sent: 1, Handled: 1})
}

func TestTicksOfOneMillisecondHaveDifferentIDs(t *testing.T) {
	r := newRig(t)
	clock := redistest.StopClock(t, r.rdb)
	tick := clock.Now().Truncate(time.Hour).Add(time.Hour)
	// Two names whose digests agree in their first 32 bits.
	var a, b string
	for seen := map[[4]byte]string{}; a == ""; {
		b = strconv.Itoa(len(seen))
		digest := sha1.Sum(fmt.Appendf(nil, "%s %d", b, tick.Add(time.Hour).UnixMilli()))
		a, seen[[4]byte(digest[:])] = seen[[4]byte(digest[:])], b
	}
	r.putSchedules(mq.Schedule{Name: a, Queue: queue, Cron: "@hourly"}, mq.Schedule{Name: b, Queue: queue, Cron: "@hourly"})
	clock.Advance(tick.Sub(clock.Now()))
	r.reap()
	deliveries := r.collect(mq.ConsumerConfig{})
	first, second := receive(r, deliveries), receive(r, deliveries)
	equal(r, first.ID == second.ID, false)
}

func TestShardZeroGetsItsSettingsBackFromACopy(t *testing.T) {
	const meta = "due:{q:0}:meta"
	r := newRig(t)
	r.configure(mq.QueueConfig{Shards: 4})
	old := r.direct.HGetAll(t.Context(), meta).Val()
	r.configure(mq.QueueConfig{Shards: 4, Lease: time.Minute})
	r.ok(r.direct.HSet(t.Context(), meta, old).Err()) // as a failover that lost the change
	r.peer().sendMany(40, mq.Message{})
	equal(r, r.stats().Config.Lease, time.Minute)

	r.ok(r.direct.Del(t.Context(), r.direct.Keys(t.Context(), "due:{q:0}:*").Val()...).Err()) // as its node, back empty
	late := r.peer()
	late.collect(mq.ConsumerConfig{})
	equal(r, late.drained().Totals.Handled, 30)
}

// cutOff makes a client's calls on the keys that contain a text fail, once fail has returned.
func (r *rig) cutOff(text string, fail func(context.Context)) {
	r.rdb.AddHook(redistest.Hook(func(ctx context.Context, cmd redis.Cmder, next redis.ProcessHook) error {
		if args := cmd.Args(); len(args) > 3 && strings.Contains(fmt.Sprint(args[3]), text) || cmd.Name() == "xreadgroup" && strings.Contains(fmt.Sprint(args), text) {
			fail(ctx)
			return io.EOF
		}
		return next(ctx, cmd)
	}))
}

func TestShardsThatHangDelayNoOthersTimers(t *testing.T) {
	r := newRig(t)
	for i := range 8 {
		r.send(mq.Message{Queue: fmt.Sprint("far", i)})
	}
	reaper, hung := r.peer(), make(chan struct{}, 8)
	reaper.cutOff("{far", func(ctx context.Context) {
		hung <- struct{}{}
		<-ctx.Done()
	})
	reaper.reap()
	for range 8 {
		receive(r, hung)
	}
	r.waitUntil(r.send(mq.Message{When: mq.After(time.Millisecond)}).ID, mq.Ready)
}

func TestAShardThatIsDownFailsOnlyItsOwnMessages(t *testing.T) {
	r := newRig(t)
	r.configure(mq.QueueConfig{Shards: 4})
	r.cutOff("{q:1}", func(context.Context) {})
	messages := make([]mq.Message, 2000)
	for i := range messages {
		messages[i].Queue = queue
	}
	_, err := r.SendBatch(t.Context(), messages)
	r.fails(err, mq.ErrUnavailable, "500 of 2000")
	equal(r, r.peer().stats().Ready, 1500)
}

func TestForgedEnvelopesStopNoReaper(t *testing.T) {
	r := newRig(t)
	r.configure(mq.QueueConfig{TTL: time.Millisecond, DeadLetterTo: "next"})
	forged := []string{
		`{"id":"","due":1}`, `{"nonce":"n","id":"mine"}`, `{"nonce":"n","error":{},"to":5}`, `{"nonce":"a b","max_attempts":0}`,
		`{"nonce":"n","headers":[1]}`, `{"id":"x","due":1,"key":"k"}`,
	}
	for _, envelope := range forged {
		r.xadd("_due", envelope, "body", "x")
	}
	r.xadd("body", "x", "kind", strings.Repeat("k", 513))
	r.configureQueue("next", mq.QueueConfig{})
	r.reap()
	r.waitFor("all to be routed, but the one past a limit", func() bool {
		return r.statsOf("next").Ready == int64(len(forged)) && r.stats().Dead == 1
	})
	equal(r, r.list(queue, mq.Dead)[0].Reason, mq.Unroutable)
}

func TestACopyOfAnEntryCannotTouchItsOriginal(t *testing.T) {
	for _, result := range []error{nil, mq.Snooze(0)} {
		r := connect(t, redistest.Start(t))
		original := r.send(mq.Message{Key: "k"})
		r.xadd("_due", r.direct.XRange(t.Context(), stream, "-", "+").Val()[0].Values["_due"], "body", "copy")
		calls, _ := r.intercept(mq.ConsumerConfig{Concurrency: 1})
		receive(r, calls).result <- mq.Snooze(time.Hour)
		r.waitUntil(original.ID, mq.Scheduled)
		receive(r, calls).result <- result
		r.waitFor("the copy to end", func() bool { stats := r.stats(); return stats.Dead+stats.Totals.Handled == 1 })
		kept, err := r.Get(t.Context(), mq.Ref{Queue: queue, Key: "k"})
		r.ok(err)
		equal(r, []string{kept.ID, string(kept.State), string(kept.Body)}, []string{original.ID, "scheduled", ""})
	}
}

func TestAConsumerThatMissedTheEndOfATTLKillsNothing(t *testing.T) {
	r := newRig(t)
	r.ok(r.direct.Do(t.Context(), "acl", "setuser", "default", "resetchannels").Err())
	r.configure(mq.QueueConfig{TTL: time.Minute})
	deliveries := r.peer().collect(mq.ConsumerConfig{})
	r.send(mq.Message{})
	receive(r, deliveries)
	r.configure(mq.QueueConfig{})
	id := r.send(mq.Message{When: mq.At(time.Now().Add(-time.Hour))}).ID
	equal(r, r.drained().Dead, 0)
	equal(r, receive(r, deliveries).ID, id)
}

func TestWhatALostReadLeftPendingGoesBackWhileAllHandlersAreBusy(t *testing.T) {
	r := newRig(t)
	r.configure(mq.QueueConfig{Lease: time.Hour})
	id := r.send(mq.Message{}).ID
	r.send(mq.Message{Queue: "slow"})
	var lose sync.Once
	r.rdb.AddHook(redistest.Hook(func(ctx context.Context, cmd redis.Cmder, next redis.ProcessHook) error {
		err := next(ctx, cmd)
		if strings.HasSuffix(fmt.Sprint(cmd.Args()), stream+" >]") {
			lose.Do(func() { err = io.EOF })
		}
		return err
	}))
	calls, _ := r.intercept(mq.ConsumerConfig{Queues: []string{queue, "slow"}, Strict: true, Concurrency: 1})
	if first := receive(r, calls); first.Queue == "slow" {
		equal(r, r.waitUntil(id, mq.Ready).Attempt, 1)
	} else {
		equal(r, first.Attempt, 1) // The machine was so slow that the queue's turn came again first.
	}
}
