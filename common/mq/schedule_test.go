package mq_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/duestream/duestream/common/internal/redistest"
	"github.com/duestream/duestream/common/mq"
)

func (r *rig) putSchedules(schedules ...mq.Schedule) {
	r.Helper()
	result, err := r.PutSchedules(r.Context(), schedules...)
	r.ok(err)
	equal(r, result.Saved, len(schedules))
}

func (r *rig) schedules() map[string]mq.ScheduleInfo {
	r.Helper()
	listed := map[string]mq.ScheduleInfo{}
	for filter := (mq.ScheduleFilter{Queue: queue}); ; {
		page, err := r.inspector.Schedules(r.Context(), filter)
		r.ok(err)
		for _, info := range page.Schedules {
			listed[info.Name] = info
		}
		if filter.Cursor = page.Next; page.Next == "" {
			return listed
		}
	}
}

func TestATickFiresOnceWithoutOverlapAndCatchesUpOnce(t *testing.T) {
	for name, schedule := range map[string]mq.Schedule{"every": {Every: time.Hour}, "cron": {Cron: "0 * * * *", TimeZone: "Asia/Kolkata"}} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			clock := redistest.StopClock(t, r.rdb)
			schedule.Name, schedule.Queue, schedule.Body = "report", queue, []byte("daily")
			r.putSchedules(schedule)
			for range 3 {
				r.reap()
			}
			calls, _ := r.intercept(mq.ConsumerConfig{})
			first := r.schedules()["report"].NextAt
			if name == "cron" {
				equal(r, first.UTC().Minute(), 30)
			}
			passTo := func(since time.Duration) {
				clock.Advance(first.Add(since).Sub(clock.Now()))
				r.waitFor("the tick", func() bool { return r.schedules()["report"].NextAt.Equal(first.Add(since + time.Hour)) })
			}

			passTo(0)
			running := receive(r, calls)
			equal(r, []string{running.Key, string(running.Body), running.DueAt.String()}, []string{"report", "daily", first.String()})
			passTo(time.Hour)
			equal(r, r.schedules()["report"].Run.State, mq.Running)
			running.result <- nil
			equal(r, r.drained().Totals.Sent, 1)

			// Writing it again must not lose the tick that is overdue.
			clock.Advance(50 * time.Hour)
			r.putSchedules(schedule)
			passTo(51 * time.Hour)
			receive(r, calls).result <- nil
			equal(r, r.drained().Totals.Sent, 2)
		})
	}
}

func TestAHundredThousandSchedulesSpreadEvenlyAndAllFire(t *testing.T) {
	r := newRig(t)
	clock := redistest.StopClock(t, r.rdb)
	r.configure(mq.QueueConfig{Shards: 2})
	schedules := make([]mq.Schedule, 100_000)
	for i := range schedules {
		schedules[i] = mq.Schedule{Name: fmt.Sprint("user", i), Queue: queue, Every: time.Minute}
	}
	r.putSchedules(schedules...)
	var perSecond [60]int
	for _, info := range r.schedules() {
		perSecond[(info.NextAt.Sub(clock.Now())-1)/time.Second]++
	}
	if low, high := slices.Min(perSecond[:]), slices.Max(perSecond[:]); low < 1450 || high > 1880 {
		t.Errorf("from %d to %d fire in a second, want about 1667", low, high)
	}
	clock.Advance(time.Minute)
	r.reap()
	r.reap()
	r.waitFor("all to fire", func() bool { return r.stats().Ready == 100_000 })
}

func TestSchedulesWaitForRoomLongestOverdueFirst(t *testing.T) {
	r := newRig(t)
	clock := redistest.StopClock(t, r.rdb)
	r.configure(mq.QueueConfig{Capacity: 2})
	for i := range 12 {
		schedule := mq.Schedule{Name: fmt.Sprint(i), Queue: queue, Every: time.Hour}
		if i%3 == 0 {
			schedule.Every, schedule.Cron = 0, fmt.Sprint(i*5, " * * * *")
		}
		r.putSchedules(schedule)
	}
	clock.Advance(time.Hour)
	r.reap()
	r.waitFor("the queue to fill", func() bool { return r.stats().Ready == 2 })
	var fired []time.Time
	for range 12 {
		ready := r.list(queue, mq.Ready)
		oldest := slices.MinFunc(ready, func(a, b mq.Info) int { return a.DueAt.Compare(b.DueAt) })
		equal(r, len(ready) <= 2, true)
		_, err := r.Cancel(t.Context(), mq.Ref{Queue: queue, ID: oldest.ID})
		r.ok(err)
		fired = append(fired, oldest.DueAt)
		r.waitFor("the next", func() bool { return r.stats().Ready == int64(min(2, 12-len(fired))) })
	}
	equal(r, slices.IsSortedFunc(fired, time.Time.Compare), true)
}

func TestOneBadScheduleWritesNone(t *testing.T) {
	r := newRig(t)
	r.configure(mq.QueueConfig{MaxBody: 1})
	for words, bad := range map[string]mq.Schedule{
		"exactly one": {}, "only with a cron": {Every: time.Hour, TimeZone: "UTC"}, "is wrong": {Cron: "* * *"},
		"from 10ms": {Every: time.Millisecond}, "body has 2 bytes": {Every: time.Hour, Body: []byte("xx")},
	} {
		bad.Name, bad.Queue = "bad", queue
		_, err := r.PutSchedules(t.Context(), mq.Schedule{Name: "good", Queue: queue, Every: time.Hour}, bad)
		r.fails(err, mq.ErrInvalid, words)
	}
	equal(r, r.stats().Schedules, 0)
}
