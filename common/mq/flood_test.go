package mq

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/duestream/duestream/common/internal/redistest"
	"github.com/duestream/duestream/common/internal/store"
	"github.com/duestream/duestream/common/internal/wheel"
)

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
	client, err := New(rdb, Config{})
	ok(err)
	reaper, err := NewReaper(client, ReaperConfig{FloodRate: 7000})
	ok(err)
	r := &round{Reaper: reaper, shards: map[shardID]progress{}, alarms: wheel.NewAlarms[shardID]()}
	send := func(queue string, count int, after time.Duration) {
		_, err := client.SendBatch(t.Context(), slices.Repeat([]Message{{Queue: queue, When: At(clock.Now().Add(after))}}, count))
		ok(err)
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

	queue, err := client.store.Open(t.Context(), "flood", store.Existing)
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
		visit, err := client.tend(t.Context(), queue.Shards[0], step.pace)
		ok(err)
		if moved := rdb.XLen(t.Context(), "due:{flood:0}:stream").Val() - before; moved != int64(step.want) || visit.Next > time.Millisecond {
			t.Errorf("%s promoted %d and rests for %v, want %d and at most 1ms", step.what, moved, visit.Next, step.want)
		}
	}
}

func TestAReaperStandsByOnlyWhileAnotherPromotes(t *testing.T) {
	t.Parallel()
	rdb := redistest.Connect(t, &redis.Options{Addr: redistest.Start(t)})
	clock := redistest.StopClock(t, rdb)
	first, firstErr := New(rdb, Config{})
	second, secondErr := New(rdb, Config{})
	if err := errors.Join(firstErr, secondErr); err != nil {
		t.Fatal(err)
	}
	for _, after := range []int64{1, 2, 30} {
		if _, err := first.Send(t.Context(), Message{Queue: "q", When: At(clock.Now().Add(duration(after)))}); err != nil {
			t.Fatal(err)
		}
	}
	for i, step := range []struct {
		advance, rest int64 // milliseconds
		reaper        *Client
	}{{1, 1, first}, {0, 20, second}, {0, 1, first}, {1, 28, second}, {19, 20, first}, {1, 8, first}} {
		clock.Advance(duration(step.advance))
		err := step.reaper.withQueue(t.Context(), "q", func(queue *store.Queue) error {
			visit, err := step.reaper.tend(t.Context(), queue.Shards[0], 0)
			if want := duration(step.rest); visit.Next != want {
				t.Errorf("after visit %d its reaper rests for %v, want %v", i, visit.Next, want)
			}
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
}
