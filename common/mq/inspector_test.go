package mq_test

import (
	"context"
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/duestream/duestream/common/internal/redistest"
	"github.com/duestream/duestream/common/mq"
)

func (r *rig) waitForVisit(clock *redistest.Clock) {
	r.Helper()
	r.waitFor("a visit", func() bool { return r.stats().TendedAt.Equal(clock.Now()) })
}

func TestStatsGiveAgesAndSayWhetherAReaperIsAlive(t *testing.T) {
	r := newRig(t)
	clock := redistest.StopClock(t, r.rdb)
	r.configure(mq.QueueConfig{Shards: 2, Lease: 400 * time.Millisecond})
	r.send(mq.Message{})
	r.send(mq.Message{When: mq.At(clock.Now().Add(time.Minute))})
	clock.Advance(time.Hour)
	r.send(mq.Message{})
	stats := r.stats()
	equal(r, []time.Duration{stats.OldestReady, stats.Overdue}, []time.Duration{time.Hour, 59 * time.Minute})
	equal(r, stats.ReaperAlive || !stats.TendedAt.IsZero(), false)

	stop := r.reap()
	r.waitForVisit(clock)
	stop()
	equal(r, r.stats().Overdue, 0)
	clock.Advance(5999 * time.Millisecond)
	equal(r, r.stats().ReaperAlive, true)
	clock.Advance(time.Millisecond)
	equal(r, r.stats().ReaperAlive, false)
}

func TestRatesForgetWhatIsOverTenSecondsOld(t *testing.T) {
	r := newRig(t)
	clock := redistest.StopClock(t, r.rdb)
	r.configure(mq.QueueConfig{Shards: 2, Lease: 400 * time.Millisecond})
	r.reap()
	r.waitForVisit(clock)
	for _, count := range []int{1000, 50, 0} {
		r.sendMany(count, mq.Message{})
		clock.Advance(5 * time.Second)
		r.waitForVisit(clock)
		equal(r, r.stats().Rates, mq.Rates{Sent: float64(count) / 5})
	}
}

func TestStatsKeepWhatTheyCouldRead(t *testing.T) {
	r := newRig(t)
	r.configure(mq.QueueConfig{Shards: 4})
	r.sendMany(8, mq.Message{})
	r.send(mq.Message{Queue: "away"})
	r.cutOff("{q:1}", func(context.Context) {})
	r.cutOff("{away:", func(context.Context) {})
	stats, err := r.inspector.Stats(t.Context())
	r.fails(err, mq.ErrUnavailable, "2 queues could not be read")
	equal(r, []int64{int64(len(stats)), stats[0].Ready, int64(stats[0].ShardsDown)}, []int64{1, 6, 1})
}

func TestConsumersAreListedWhileAliveOrHolding(t *testing.T) {
	r := newRig(t)
	r.configure(mq.QueueConfig{Lease: 3 * time.Second})
	consumers := func() []mq.ConsumerInfo {
		list, err := r.inspector.Consumers(t.Context())
		r.ok(err)
		return list
	}
	calls, stop := r.intercept(mq.ConsumerConfig{Concurrency: 1, Grace: -1})
	r.waitFor("an idle consumer to show", func() bool { return r.stats().Consumers == 1 })

	id := r.send(mq.Message{}).ID
	held := receive(r, calls)
	started := r.get(id).StartedAt
	r.send(mq.Message{})
	r.abandon(1)
	r.waitFor("the one that fell silent to count as dead", func() bool {
		alive := map[bool]int{}
		for _, consumer := range consumers() {
			alive[consumer.Alive]++
		}
		return alive[true] == 1 && alive[false] == 1
	})
	for _, consumer := range consumers() {
		// Renewals have reset the idle time meanwhile. Each reading of Redis's clock may round its own way.
		if equal(r, consumer.Running, 1); consumer.Alive {
			equal(r, consumer.OldestStartedAt.Sub(started).Abs() < 500*time.Millisecond, true)
			page, err := r.inspector.List(t.Context(), mq.Filter{Queue: queue, State: mq.Running, Consumer: consumer.Name})
			r.ok(err)
			equal(r, []string{strconv.Itoa(len(page.Messages)), page.Messages[0].ID}, []string{"1", id})
		}
	}
	held.result <- nil
	stop()
	r.reap()
	r.waitFor("the note of its start to go", func() bool {
		fields, _ := r.direct.HScan(t.Context(), "due:{q:0}:meta", 0, "started:*", 100).Val()
		return len(fields) == 0
	})
}

func TestTimelineCountsWhatComesDueInEachStep(t *testing.T) {
	r := newRig(t)
	clock := redistest.StopClock(t, r.rdb)
	r.configure(mq.QueueConfig{Shards: 3})
	for delay, count := range map[time.Duration]int{time.Minute: 1, 2 * time.Minute: 2, 2*time.Minute + time.Millisecond: 3, time.Hour: 4} {
		r.sendMany(count, mq.Message{When: mq.At(clock.Now().Add(delay))})
	}
	clock.Advance(time.Minute)
	timeline, err := r.inspector.Timeline(t.Context(), queue, time.Minute, 3)
	r.ok(err)
	equal(r, timeline, mq.Timeline{Start: clock.Now(), Overdue: 1, Steps: []int64{2, 3, 0}, Later: 4})
	_, err = r.inspector.Timeline(t.Context(), queue, time.Minute, 0)
	r.fails(err, mq.ErrInvalid, "number of steps")
}

func TestFiltersNarrowAPurge(t *testing.T) {
	r := newRig(t)
	r.configure(mq.QueueConfig{Shards: 2})
	r.consume(mq.ConsumerConfig{}, func(_ context.Context, d *mq.Delivery) error { return mq.Permanent(errors.New(string(d.Body))) })
	r.sendMany(1300, mq.Message{Body: []byte("a Timeout")})
	r.sendMany(2, mq.Message{Kind: "k"})
	for _, key := range []string{"a-1", "a-2", "a-3", "ba-1"} {
		r.send(mq.Message{Key: key})
	}
	r.drained()
	for want, filter := range map[int]mq.Filter{1300: {Error: "TIMEOUT"}, 2: {Kind: "k"}, 3: {KeyPrefix: "a-"}, 0: {Kind: "k", KeyPrefix: "b"}} {
		var progress int
		filter.Queue, filter.All, filter.Progress = queue, true, func(changed int) { progress = changed }
		result, err := r.inspector.Purge(t.Context(), filter)
		r.ok(err)
		equal(r, []int{result.Purged, progress}, []int{want, want})
	}
	equal(r, r.list(queue, mq.Dead)[0].Key, "ba-1")
	_, err := r.inspector.Purge(t.Context(), mq.Filter{Queue: queue, KeyPrefix: "b"})
	r.fails(err, mq.ErrInvalid, "exactly one")
	equal(r, r.stats().Dead, 1)
}

func TestPurgeTakesOneStateAndEndsThoughSendersGoOn(t *testing.T) {
	r := newRig(t)
	clock := redistest.StopClock(t, r.rdb)
	calls, _ := r.intercept(mq.ConsumerConfig{Concurrency: 1})
	r.send(mq.Message{})
	running := receive(r, calls)
	r.send(mq.Message{Key: "k", When: mq.After(time.Hour)})
	r.sendMany(600, mq.Message{})
	purge := func(state mq.State, progress func(int)) int {
		result, err := r.inspector.Purge(t.Context(), mq.Filter{Queue: queue, State: state, All: true, Progress: progress})
		r.ok(err)
		return result.Purged
	}
	equal(r, purge(mq.Ready, func(int) {
		clock.Advance(time.Millisecond)
		r.sendMany(1000, mq.Message{})
	}), 600)
	equal(r, purge(mq.Scheduled, nil), 1)
	equal(r, r.send(mq.Message{Key: "k"}).Outcome, mq.Created)
	equal(r, purge(mq.Running, nil), 1)
	receive(r, running.ctx.Done())
}

func TestADeletedQueueLeavesNothingAndStartsAfresh(t *testing.T) {
	r := newRig(t)
	r.configure(mq.QueueConfig{Shards: 3, Bindings: []string{"#"}})
	sender := r.peer()
	sender.sendMany(30, mq.Message{When: mq.After(time.Hour)})
	r.ok(r.inspector.DeleteQueue(t.Context(), queue))
	equal(r, r.direct.DBSize(t.Context()).Val(), 0)
	r.fails(r.inspector.DeleteQueue(t.Context(), queue), mq.ErrNotFound, `no queue "q"`)
	sender.send(mq.Message{})
	stats := r.stats()
	equal(r, []int64{stats.Ready, stats.Scheduled, int64(stats.Config.Shards)}, []int64{1, 0, 1})
}
