package reap

import (
	"log/slog"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/duestream/duestream/common/internal/millis"
	"github.com/duestream/duestream/common/internal/redistest"
	"github.com/duestream/duestream/common/internal/retry"
	"github.com/duestream/duestream/common/internal/store"
)

func newReaper(rdb *redis.Client) *Reaper {
	log := slog.Default()
	return New(Config{FloodRate: 7000, Store: store.New(rdb, "due", 0, log), Log: log, Outage: &retry.Outage{Log: log}})
}

func sendTimers(tb testing.TB, r *Reaper, queue string, count int, due time.Time) {
	tb.Helper()
	timers := make([]*store.Outgoing, count)
	for i := range timers {
		timers[i] = &store.Outgoing{}
		timers[i].Envelope.Due = due.UnixMilli()
	}
	err := r.Store.WithQueue(tb.Context(), queue, store.Create, func(queue *store.Queue) error {
		_, err := queue.Shards[0].Send(tb.Context(), timers)
		return err
	})
	if err != nil {
		tb.Fatal(err)
	}
}

func TestAFloodIsPacedOnlyWhileOtherTimersPress(t *testing.T) {
	t.Parallel()
	ok := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	rdb := redistest.Connect(t, &redis.Options{Addr: redistest.Start(t)})
	clock := redistest.StopClock(t, rdb)
	reaper := newReaper(rdb)
	r := newScheduler(reaper)
	send := func(queue string, count int, after time.Duration) {
		sendTimers(t, reaper, queue, count, clock.Now().Add(after))
	}
	send("flood", 2000, time.Millisecond)
	send("flood", 30, time.Second+2*time.Millisecond)
	send("other", 1, time.Second+closeTimers+time.Millisecond)
	clock.Advance(time.Second)

	paceAfter := func(queue string) int {
		before := time.Now()
		r.plan(r.visit(t.Context(), shardID{queue, 0}))
		return r.pace(before)
	}
	if flood, distant := paceAfter("flood"), paceAfter("other"); flood != 0 || distant != 0 {
		t.Fatalf("the pace is %d for a flood alone and %d beside a distant timer, want none", flood, distant)
	}
	clock.Advance(time.Millisecond)
	if pace := paceAfter("other"); pace != 7 {
		t.Fatalf("beside a timer that is close the pace is %d, want 7", pace)
	}
	if pace := r.pace(time.Now().Add(2 * paceTime)); pace != 0 {
		t.Fatalf("once no timer presses the pace is %d, want none", pace)
	}

	queue, err := reaper.Store.Open(t.Context(), "flood", store.Existing)
	ok(err)
	for _, step := range []struct {
		what       string
		advance    time.Duration
		pace, want int
	}{
		{"a paced visit", 0, 7, 7},
		{"another reaper in the same millisecond", 0, 7, 0},
		{"a millisecond in which more come due", time.Millisecond, 7, 37},
		{"the next", time.Millisecond, 7, 7},
		{"a visit without a pace", 0, 0, 250},
	} {
		clock.Advance(step.advance)
		before := rdb.XLen(t.Context(), "due:{flood:0}:stream").Val()
		visit, err := reaper.Tend(t.Context(), queue.Shards[0], step.pace)
		ok(err)
		if moved := rdb.XLen(t.Context(), "due:{flood:0}:stream").Val() - before; moved != int64(step.want) || visit.Rest() > time.Millisecond {
			t.Errorf("%s promoted %d and rests for %v, want %d and at most 1ms", step.what, moved, visit.Rest(), step.want)
		}
	}
}

func TestAReaperStandsByOnlyWhileAnotherPromotes(t *testing.T) {
	t.Parallel()
	rdb := redistest.Connect(t, &redis.Options{Addr: redistest.Start(t)})
	clock := redistest.StopClock(t, rdb)
	first, second := newReaper(rdb), newReaper(rdb)
	for _, after := range []int64{1, 2, 30} {
		sendTimers(t, first, "q", 1, clock.Now().Add(millis.Duration(after)))
	}
	for i, step := range []struct {
		advance, rest int64 // milliseconds
		reaper        *Reaper
	}{{1, 1, first}, {0, 20, second}, {0, 1, first}, {1, 28, second}, {19, 20, first}, {1, 8, first}} {
		clock.Advance(millis.Duration(step.advance))
		err := step.reaper.Store.WithQueue(t.Context(), "q", store.Existing, func(queue *store.Queue) error {
			visit, err := step.reaper.Tend(t.Context(), queue.Shards[0], 0)
			if want := millis.Duration(step.rest); visit.Rest() != want {
				t.Errorf("after visit %d its reaper rests for %v, want %v", i, visit.Rest(), want)
			}
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
}
