package mq_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/duestream/duestream/common/internal/redistest"
	"github.com/duestream/duestream/common/mq"
)

func (r *rig) configureQueue(name string, config mq.QueueConfig) {
	r.Helper()
	r.ok(r.ConfigureQueue(r.Context(), name, func(c *mq.QueueConfig) { *c = config }))
}

func TestMessagesExpireWhereverTheyWaitWithNoConsumer(t *testing.T) {
	r := newRig(t)
	r.reap()
	patient := r.send(mq.Message{TTL: time.Hour})
	behind := r.send(mq.Message{TTL: 20 * time.Millisecond, Key: "k"})
	dead := r.waitUntil(behind.ID, mq.Dead)
	equal(r, dead.Reason == mq.Expired && dead.Attempt == 0 && !dead.DiedAt.Before(behind.DueAt.Add(20*time.Millisecond)), true)
	equal(r, r.get(patient.ID).State, mq.Ready)
	equal(r, r.send(mq.Message{Key: "k", When: mq.After(time.Hour)}).Outcome, mq.Created)

	r.sendMany(1000, mq.Message{})
	r.xadd("body", "foreign")
	r.configure(mq.QueueConfig{TTL: time.Millisecond})
	r.waitFor("the queue's TTL to take all but the one not yet due", func() bool { return r.stats().Dead == 1003 })
	equal(r, r.stats().Scheduled, 1)
}

func TestAnExpiredMessageNeverStartsThoughNoReaperRuns(t *testing.T) {
	r := newRig(t)
	r.send(mq.Message{TTL: time.Millisecond})
	r.configureQueue("short", mq.QueueConfig{TTL: time.Millisecond})
	r.send(mq.Message{Queue: "short"})
	r.waitForRedisTime(2 * time.Millisecond)
	deliveries := r.collect(mq.ConsumerConfig{Queues: []string{queue, "short"}})
	r.waitFor("both to die", func() bool { return r.stats().Dead+r.statsOf("short").Dead == 2 })
	equal(r, len(deliveries), 0)
}

func TestATTLAndARouteMakeADelayQueue(t *testing.T) {
	r := newRig(t)
	r.configureQueue("waiting", mq.QueueConfig{TTL: 50 * time.Millisecond, DeadLetterTopic: "order.timeout"})
	r.configure(mq.QueueConfig{Bindings: []string{"order.#"}, Capacity: 1, DeadLetterTo: "last"})
	r.send(mq.Message{When: mq.After(time.Hour)}) // A full queue takes routed letters all the same.
	r.reap()
	calls, _ := r.intercept(mq.ConsumerConfig{})
	sent := r.send(mq.Message{Queue: "waiting", Key: "order-42", Kind: "k", Body: []byte("b"), Headers: map[string]string{"own": "1"}})
	routed := receive(r, calls)
	equal(r, routed.DueAt.Before(sent.DueAt.Add(50*time.Millisecond)), false)
	equal(r, []string{routed.Key, routed.Kind, routed.Topic, string(routed.Body)}, []string{"", "k", "order.timeout", "b"})

	last := r.collect(mq.ConsumerConfig{Queues: []string{"last"}})
	routed.result <- mq.Permanent(errBroke)
	equal(r, receive(r, last).Headers, map[string]string{
		"own": "1", "due-death-count": "2", "due-death-key": "order-42", "due-death-id": routed.ID, "due-death-error": "it broke",
		"due-death-queue": queue, "due-death-reason": "rejected", "due-first-death-queue": "waiting", "due-first-death-reason": "expired",
	})
	equal(r, r.statsOf("waiting").Dead+r.stats().Dead, 0)
}

func TestACycleOfRoutesEnds(t *testing.T) {
	for name, config := range map[string]func(next string) mq.QueueConfig{
		"by queues":               func(next string) mq.QueueConfig { return mq.QueueConfig{DeadLetterTo: next} },
		"by a topic that doubles": func(string) mq.QueueConfig { return mq.QueueConfig{DeadLetterTopic: "t", Bindings: []string{"t"}} },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.configureQueue("a", config("b"))
			r.configureQueue("b", config("a"))
			r.reap()
			r.consume(mq.ConsumerConfig{Queues: []string{"a", "b"}}, func(context.Context, *mq.Delivery) error { return mq.Permanent(errBroke) })
			r.send(mq.Message{Queue: "a"})
			want := map[bool]int64{true: 1, false: 512}[name == "by queues"]
			r.waitFor("every copy to rest", func() bool { return r.statsOf("a").Dead+r.statsOf("b").Dead == want })
			equal(r, r.list("a", mq.Dead)[0].Reason, mq.Cycle)
		})
	}
}

func TestWhatCannotBeRoutedStaysAsADeadLetter(t *testing.T) {
	r := newRig(t)
	r.configure(mq.QueueConfig{DeadLetterTopic: "nobody"})
	r.configureQueue("small", mq.QueueConfig{MaxBody: 1})
	r.reap()
	calls, _ := r.intercept(mq.ConsumerConfig{})
	id := r.send(mq.Message{}).ID
	receive(r, calls).result <- mq.Permanent(errBroke)
	r.waitFor("the letter", func() bool { return r.stats().Dead == 1 })
	equal(r, r.get(id).LastError, `no queue is bound to topic "nobody": bind one with duectl set --bind; it died as rejected: it broke`)

	r.send(mq.Message{})
	running := receive(r, calls)
	r.ok(running.FollowUp(mq.Message{Queue: "small", Body: []byte("too large")}))
	running.result <- nil
	r.waitFor("the follow-up", func() bool { return r.stats().Dead == 2 })
	r.peer().configureQueue("small", mq.QueueConfig{})
	_, err := r.inspector.Redrive(t.Context(), mq.Filter{Queue: queue, ID: r.list(queue, mq.Dead)[1].ID})
	r.ok(err)
	r.waitFor("it to reach its own queue", func() bool { return r.statsOf("small").Ready == 1 })
}

func TestATopicGivesEachBoundQueueItsCopy(t *testing.T) {
	r := newRig(t)
	_, err := r.Send(t.Context(), mq.Message{Topic: "order.paid"})
	r.fails(err, mq.ErrNoRoute, `no queue is bound to topic "order.paid"`)
	admin := r.peer()
	for name, bindings := range map[string][]string{"exact": {"order.paid"}, "star": {"order.*", "*.paid"}, "all": {"#"}, "other": {"order"}} {
		admin.configureQueue(name, mq.QueueConfig{Bindings: bindings, Capacity: map[string]int{"exact": 1}[name]})
	}
	fates := func(message mq.Message) (string, error) {
		receipt, err := r.Send(t.Context(), message)
		var text []string
		for _, c := range receipt.Copies {
			text = append(text, c.Queue+":"+string(c.Outcome))
		}
		return strings.Join(text, " "), err
	}
	got, err := fates(mq.Message{Topic: "order.paid", Key: "1", When: mq.After(time.Hour)})
	r.ok(err)
	equal(r, got, "all:created exact:created star:created")
	equal(r, r.list("star", mq.Scheduled)[0].Topic, "order.paid")

	second := mq.Message{Topic: "order.paid", Key: "2", NoWait: true}
	_, err = fates(second)
	r.fails(err, mq.ErrFull, "only these have the message: all, star")
	admin.configureQueue("exact", mq.QueueConfig{Bindings: []string{"order.paid"}})
	admin.configureQueue("all", mq.QueueConfig{})
	got, err = fates(second)
	r.ok(err)
	equal(r, got, "exact:created star:duplicate")
}

func TestAFailedAttemptCommitsNothing(t *testing.T) {
	r := newRig(t)
	r.configure(mq.QueueConfig{Retry: quickRetries(5)})
	r.reap()
	seen := make(chan string, 10)
	r.consume(mq.ConsumerConfig{}, func(_ context.Context, d *mq.Delivery) error {
		seen <- fmt.Sprintf("%s %d %s", d.Body, d.Attempt, d.Checkpoint)
		if err := d.SetCheckpoint(fmt.Appendf(nil, "%s/%d", d.Body, d.Attempt)); err != nil || string(d.Body) == "second" {
			return err
		}
		return errors.Join(d.FollowUp(mq.Message{Queue: queue, Key: d.Key, Body: []byte("second")}), map[int]error{1: errBroke}[d.Attempt])
	})
	r.send(mq.Message{Key: "k", Body: []byte("first")})
	equal(r, r.drained().Totals, mq.Totals{Sent: 2, Handled: 2, Failed: 1})
	equal(r, []string{<-seen, <-seen, <-seen}, []string{"first 1 ", "first 2 ", "second 1 first/2"})
	checkpoint, err := r.ClearCheckpoint(t.Context(), queue, "k")
	r.ok(err)
	equal(r, string(checkpoint), "second/1")
	_, err = r.Checkpoint(t.Context(), queue, "k")
	r.fails(err, mq.ErrNotFound, "no checkpoint")
}

func TestCommitsHaveLimits(t *testing.T) {
	r, d := &rig{T: t}, &mq.Delivery{}
	r.fails(d.SetCheckpoint(nil), mq.ErrInvalid, "needs a key")
	d.Key = "k"
	r.fails(d.SetCheckpoint(make([]byte, mq.MaxCheckpoint+1)), mq.ErrTooLarge, "checkpoint")
	r.fails(d.FollowUp(mq.Message{Queue: queue}, mq.Message{}), mq.ErrInvalid, "queue name")
	r.fails(d.FollowUp(make([]mq.Message, 1001)...), mq.ErrTooLarge, "1001 follow-ups")
	equal(r, len(d.Effects().FollowUps)+len(d.Effects().Checkpoint), 0)
}

// A reaper is cut off before each of its calls in turn, and at each also with the call done but its
// reply lost. Another then takes over, a day later.
func TestForwardingHappensOnceWhereverItsReaperDies(t *testing.T) {
	r := newRig(t)
	const steps = 24
	for step := range steps {
		r.ok(r.direct.FlushAll(t.Context()).Err())
		worker, doomed, heir := r.peer(), r.peer(), r.peer()
		worker.configureQueue("next", mq.QueueConfig{Shards: 2})
		stop := worker.consume(mq.ConsumerConfig{Queues: []string{queue, "idle"}}, func(_ context.Context, d *mq.Delivery) error {
			return d.FollowUp(mq.Message{Queue: "next"}, mq.Message{Queue: "next"}, mq.Message{Queue: "next"})
		})
		worker.send(mq.Message{})
		r.waitFor("the follow-ups to be recorded", func() bool { return worker.stats().Outbox == 3 })
		stop()

		var calls atomic.Int64
		died := make(chan struct{})
		doomed.rdb.AddHook(redistest.Hook(func(ctx context.Context, cmd redis.Cmder, next redis.ProcessHook) error {
			n := int64(0)
			if text := fmt.Sprint(cmd.Args()); calls.Load() > 0 || strings.HasSuffix(text, " read]") {
				n = calls.Add(1)
			}
			if last := int64(step/2 + 1); n < last {
				return next(ctx, cmd)
			} else if n == last {
				defer close(died)
				if step%2 == 1 {
					_ = next(ctx, cmd)
				}
			}
			return redis.ErrClosed
		}))
		stop = doomed.reap()
		receive(r, died)
		stop()

		redistest.StopClock(t, heir.rdb).Advance(24 * time.Hour)
		stop = heir.reap()
		r.waitFor("the outbox to empty", func() bool { return heir.stats().Outbox == 0 })
		stop()
		equal(r, heir.statsOf("next").Totals.Sent, 3)
	}
}
