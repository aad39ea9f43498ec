package mq_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/duestream/duestream/common/mq"
)

// These play the part of a later release that shares the Redis.

func TestChangingASettingKeepsThoseOfALaterRelease(t *testing.T) {
	r := newRig(t)
	r.configure(mq.QueueConfig{Capacity: 5})
	const later = `"later":{"big":12345678901234567890,"none":[]}`
	stored := func(shard int) string {
		return r.direct.HGet(t.Context(), fmt.Sprintf("due:{q:%d}:meta", shard), "settings").Val()
	}
	r.ok(r.direct.HSet(t.Context(), "due:{q:0}:meta", "settings", strings.Replace(stored(0), "{", "{"+later+",", 1)).Err())
	r.ok(r.direct.HIncrBy(t.Context(), "due:{q:0}:meta", "revision", 1).Err())

	r.configure(mq.QueueConfig{Paused: true})
	r.configure(mq.QueueConfig{Shards: 2})
	equal(r, []bool{strings.Contains(stored(0), later), strings.Contains(stored(1), later)}, []bool{true, true})
	config, err := r.QueueConfig(t.Context(), queue)
	r.ok(err)
	equal(r, []bool{config.Capacity == 0, config.Paused}, []bool{true, false})
}

func TestAnUnknownEnvelopeFieldChangesNothingAndSurvives(t *testing.T) {
	r := newRig(t)
	r.configure(mq.QueueConfig{Retry: quickRetries(2)})
	r.xadd("_due", `{"nonce":"abcdefgh","kind":"k","later_field":{"a":1}}`, "body", "b")
	listed := r.list(queue, mq.Ready)[0]
	r.reap()
	calls, _ := r.intercept(mq.ConsumerConfig{})
	for attempt := 1; attempt <= 2; attempt++ {
		running := receive(r, calls)
		equal(r, fmt.Sprint(running.ID, running.Kind, string(running.Body), running.Attempt), fmt.Sprint(listed.ID, "k", "b", attempt))
		running.result <- errBroke
	}
	equal(r, r.waitUntil(listed.ID, mq.Dead).Reason, mq.OutOfAttempts)
	equal(r, strings.Contains(r.direct.HGet(t.Context(), "due:{q:0}:messages", listed.ID).Val(), `"later_field":{"a":1}`), true)
}

func TestAFollowUpKeepsItsUnknownFieldsOnItsWay(t *testing.T) {
	r := newRig(t)
	r.configure(mq.QueueConfig{})
	r.configureQueue("next", mq.QueueConfig{})
	const id = "0-1-0-abcdefgh"
	r.ok(r.direct.HSet(t.Context(), "due:{q:0}:messages", id, `{"id":"`+id+`","due":1,"to":{"queue":"next"},"later_field":"kept"}`+"\nb").Err())
	r.ok(r.direct.ZAdd(t.Context(), "due:{q:0}:outbox", redis.Z{Score: 1, Member: id}).Err())
	r.reap()
	r.waitFor("it to arrive", func() bool { return r.statsOf("next").Ready == 1 })
	envelope := fmt.Sprint(r.direct.XRange(t.Context(), "due:{next:0}:stream", "-", "+").Val()[0].Values["_due"])
	equal(r, []bool{strings.Contains(envelope, `"later_field":"kept"`), strings.Contains(envelope, `"to"`)}, []bool{true, false})
}

func TestAQueueInANewerFormatIsSkippedAndTheRestAreServed(t *testing.T) {
	for name, whileRunning := range map[string]bool{"from the start": false, "while running": true} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.configureQueue("later", mq.QueueConfig{})
			upgrade := func() {
				r.ok(r.direct.HSet(t.Context(), "due:{later:0}:meta", "format", 99).Err())
				r.ok(r.direct.Publish(t.Context(), "due:hints:queue:later", "settings later 0").Err())
			}
			if !whileRunning {
				upgrade()
			}
			reaper := r.peer()
			reaper.reap()
			deliveries := r.collect(mq.ConsumerConfig{Queues: []string{"later", queue}})
			r.send(mq.Message{})
			receive(r, deliveries)
			upgrade()
			for _, logs := range []fmt.Stringer{r.logs, reaper.logs} {
				r.waitFor("it to say so", func() bool { return hasAll("skipping", "queue=later", "format 99")(logs.String()) })
			}
			r.ok(r.direct.XAdd(t.Context(), &redis.XAddArgs{Stream: "due:{later:0}:stream", Values: []string{"body", "x"}}).Err())
			r.ok(r.direct.Publish(t.Context(), "due:hints:queue:later", "ready later 0").Err())
			id := r.send(mq.Message{When: mq.After(time.Millisecond)}).ID
			equal(r, receive(r, deliveries).ID, id)
			equal(r, r.direct.XPending(t.Context(), "due:{later:0}:stream", "due").Val().Count, 0)
			equal(r, strings.Count(r.logs.String()+reaper.logs.String(), "skipping"), 2)

			alone, err := mq.NewConsumer(r.Client, mq.ByKind(nil), mq.ConsumerConfig{Queues: []string{"later"}})
			r.ok(err)
			equal(r, strings.Contains(alone.Run(t.Context()).Error(), "format 99"), true)
		})
	}
}
