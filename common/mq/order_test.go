package mq_test

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/duestream/duestream/common/internal/redistest"
	"github.com/duestream/duestream/common/mq"
)

func TestTimersThatAreDueTogetherStartInTheOrderOfSending(t *testing.T) {
	for name, stopClock := range map[string]bool{"over several milliseconds": false, "all in one": true} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			if stopClock {
				redistest.StopClock(t, r.rdb)
			}
			due := time.Now().Add(time.Hour)
			var sent []string
			for round := range 60 {
				batch := make([]mq.Message, []int{1, 1, 2, 1, 70}[round%5])
				for i := range batch {
					body := strconv.Itoa(len(sent))
					batch[i], sent = mq.Message{Queue: queue, Body: []byte(body), When: mq.At(due)}, append(sent, body)
					if len(sent)%3 == 0 {
						batch[i].Key = "key of " + body
					}
				}
				_, err := r.SendBatch(t.Context(), batch)
				r.ok(err)
			}

			later := r.peer()
			redistest.StopClock(t, later.rdb).Advance(2 * time.Hour)
			later.reap()
			deliveries := later.collect(mq.ConsumerConfig{Concurrency: 1})
			started := make([]string, len(sent))
			for i := range started {
				started[i] = string(receive(r, deliveries).Body)
			}
			equal(r, started, sent)
		})
	}
}

func TestIDsDifferAcrossQueues(t *testing.T) {
	r := newRig(t)
	clock := redistest.StopClock(t, r.rdb)
	queues := []string{"a", "b", "c"}
	for _, name := range queues {
		r.configureQueue(name, mq.QueueConfig{Bindings: []string{"news"}})
		_, err := r.PutSchedules(t.Context(), mq.Schedule{Queue: name, Name: "often", Every: time.Hour}, mq.Schedule{Queue: name, Name: "cron", Cron: "@hourly"})
		r.ok(err)
	}
	clock.Advance(time.Hour)
	for _, message := range []mq.Message{{Topic: "news"}, {Topic: "news", Key: "k"}} {
		_, err := r.Send(t.Context(), message)
		r.ok(err)
	}
	r.reap()
	deliveries, ids := r.collect(mq.ConsumerConfig{Queues: queues}), map[string]bool{}
	for range 4 * len(queues) {
		ids[receive(r, deliveries).ID] = true
	}
	equal(r, len(ids), 4*len(queues))
}

func TestIDsDifferWithinAMixedBatch(t *testing.T) {
	r := newRig(t)
	clock := redistest.StopClock(t, r.rdb)
	batch := []mq.Message{{Queue: queue}, {Queue: queue, Key: "k"}, {Queue: queue, When: mq.After(time.Hour)}, {Queue: queue, TTL: time.Hour}}
	ids := map[string]bool{}
	for round := range batch {
		clock.Advance(time.Millisecond)
		batch[1].Key = strconv.Itoa(round)
		receipts, err := r.SendBatch(t.Context(), slices.Concat(batch[round:], batch[:round]))
		r.ok(err)
		for _, receipt := range receipts {
			ids[receipt.ID] = true
		}
	}
	equal(r, len(ids), len(batch)*len(batch))
}
