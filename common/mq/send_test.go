package mq_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/duestream/duestream/common/internal/redistest"
	"github.com/duestream/duestream/common/mq"
)

func TestAPlainMessageCostsOneStreamEntry(t *testing.T) {
	r := newRig(t)
	receipts := r.sendMany(2500, mq.Message{Kind: "k", Headers: map[string]string{"a": "b"}})
	equal(r, r.direct.XLen(t.Context(), stream).Val(), 2500)
	equal(r, r.direct.HKeys(t.Context(), "due:{q:0}:index").Val(), []string{""})
	equal(r, r.direct.HKeys(t.Context(), "due:{q:0}:messages").Val(), []string{""})
	ids := map[string]bool{}
	for _, receipt := range receipts {
		equal(r, regexp.MustCompile(`^[\w-]+$`).MatchString(receipt.ID), true)
		ids[receipt.ID] = true
	}
	equal(r, len(ids), 2500)
	equal(r, r.get(receipts[2499].ID).Headers, map[string]string{"a": "b"})
}

func TestABatchGivesEachMessageItsOwnReceipt(t *testing.T) {
	r := newRig(t)
	receipts, err := r.SendBatch(t.Context(), []mq.Message{
		{Queue: queue, Key: "k"}, {Queue: "other", When: mq.After(time.Hour)}, {Queue: "no spaces"},
		{Queue: queue, Key: "k"}, {Queue: queue, Key: "k", OnConflict: mq.Replace}, {Queue: queue},
	})
	r.fails(err, mq.ErrInvalid, "1 of 6 messages failed; message 2: ")
	var outcomes []mq.Outcome
	for _, receipt := range receipts {
		outcomes = append(outcomes, receipt.Outcome)
	}
	equal(r, outcomes, []mq.Outcome{mq.Created, mq.Created, "", mq.Duplicate, mq.Replaced, mq.Created})
	equal(r, receipts[3].ID, receipts[0].ID)
	equal(r, []int64{r.stats().Ready, r.statsOf("other").Scheduled}, []int64{2, 1})
}

func TestLimitsRefuseAndNameThemselves(t *testing.T) {
	r := newRig(t)
	many := map[string]string{}
	for i := range 65 {
		many[strconv.Itoa(i)] = ""
	}
	for words, message := range map[string]mq.Message{
		"limit of queue \"q\" is 1048576": {Body: make([]byte, 1<<20+1)},
		"key has 513 bytes":               {Key: strings.Repeat("k", 513)},
		"65 headers":                      {Headers: many},
		"16385 bytes in all":              {Headers: map[string]string{"h": strings.Repeat("v", 16<<10)}},
	} {
		message.Queue = queue
		_, err := r.Send(t.Context(), message)
		r.fails(err, mq.ErrTooLarge, words)
	}
	for words, message := range map[string]mq.Message{
		"queue name is empty":     {},
		"129 characters":          {Queue: strings.Repeat("队", 129)},
		"has '{' in it":           {Queue: "a{b}"},
		"delay is past the limit": {Queue: queue, When: mq.After(101 * 366 * 24 * time.Hour)},
		"100 years from now":      {Queue: queue, When: mq.At(time.Now().AddDate(500, 0, 0))},
		"not after 1970":          {Queue: queue, When: mq.At(time.Time{})},
		"must be UTF-8":           {Queue: queue, Key: "\xff"},
		"in order to replace":     {Queue: queue, OnConflict: mq.Replace},
		"to be deduplicated":      {Queue: queue, DedupeFor: time.Second},
		"longer than the longest": {Queue: queue, Retry: mq.RetryPolicy{BackoffMin: time.Hour, BackoffMax: time.Second}},
	} {
		_, err := r.Send(t.Context(), message)
		r.fails(err, mq.ErrInvalid, words)
	}
	equal(r, r.direct.DBSize(t.Context()).Val(), 0)

	r.send(mq.Message{Queue: strings.Repeat("队", 128), Key: strings.Repeat("k", 512), Body: make([]byte, 1<<20)})
	r.send(mq.Message{Queue: "हिन्दी-1_2.x"})
}

func TestTimesKeepTheirMillisecondAtAnyHorizon(t *testing.T) {
	r := newRig(t)
	at := time.Now().AddDate(99, 0, 0).Truncate(time.Second).Add(123 * time.Millisecond)
	equal(r, r.get(r.send(mq.Message{When: mq.At(at)}).ID).DueAt, at)
	equal(r, r.send(mq.Message{When: mq.At(at.Add(time.Nanosecond))}).DueAt, at.Add(time.Millisecond))
}

func TestARaisedBodyLimitHoldsAtOnceInOtherProcesses(t *testing.T) {
	r := newRig(t)
	r.send(mq.Message{})
	r.peer().configure(mq.QueueConfig{MaxBody: mq.MaxBodyLimit})
	body := bytes.Repeat([]byte{0, 0xff, '\n', 'x'}, mq.MaxBodyLimit/4)
	receipts := r.sendMany(2, mq.Message{Body: body, When: mq.After(time.Millisecond)})
	r.reap()
	equal(r, bytes.Equal(r.waitUntil(receipts[1].ID, mq.Ready).Body, body), true)

	r.peer().configure(mq.QueueConfig{MaxBody: 3})
	_, err := r.Send(t.Context(), mq.Message{Queue: queue, Body: []byte("four")})
	r.fails(err, mq.ErrTooLarge, "is 3")
}

func TestCapacityIsExactUnderConcurrentSenders(t *testing.T) {
	for _, shards := range []int{1, 4} {
		t.Run(fmt.Sprint(shards, " shards"), func(t *testing.T) {
			r := newRig(t)
			r.configure(mq.QueueConfig{Capacity: 50, Shards: shards})
			var accepted, refused atomic.Int64
			var senders sync.WaitGroup
			for _, client := range []*rig{r, r.peer()} {
				for i := range 40 {
					senders.Go(func() {
						_, err := client.Send(t.Context(), mq.Message{Queue: queue, NoWait: true, When: mq.After(time.Duration(i%2) * time.Hour)})
						if err == nil {
							accepted.Add(1)
						} else if errors.Is(err, mq.ErrFull) {
							refused.Add(1)
						}
					})
				}
			}
			senders.Wait()
			equal(r, []int64{accepted.Load(), refused.Load(), r.stats().Totals.Sent}, []int64{50, 30, 50})
		})
	}
}

func TestASenderWaitsForRoomAndKeepsItsOrder(t *testing.T) {
	r := newRig(t)
	r.configure(mq.QueueConfig{Capacity: 3})
	messages := make([]mq.Message, 20)
	for i := range messages {
		messages[i] = mq.Message{Queue: queue, Body: []byte(strconv.Itoa(i))}
	}
	sent := make(chan error)
	go func() {
		_, err := r.SendBatch(t.Context(), messages)
		sent <- err
	}()
	r.waitFor("the queue to fill", func() bool { return r.stats().Ready == 3 })

	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	_, err := r.peer().Send(ctx, mq.Message{Queue: queue})
	r.fails(err, context.DeadlineExceeded, "")

	deliveries := r.collect(mq.ConsumerConfig{Concurrency: 1})
	for i := range messages {
		equal(r, string(receive(r, deliveries).Body), strconv.Itoa(i))
	}
	r.ok(receive(r, sent))
}

// gate holds up the next script that a client calls, and counts them all.
func gate(r *rig) (calls *atomic.Int64, reached <-chan struct{}, open func()) {
	calls = &atomic.Int64{}
	arrived, opened := make(chan struct{}), make(chan struct{})
	r.rdb.AddHook(redistest.Hook(func(ctx context.Context, cmd redis.Cmder, next redis.ProcessHook) error {
		if cmd.Name() == "evalsha" && calls.Add(1) == 1 {
			close(arrived)
			<-opened
		}
		return next(ctx, cmd)
	}))
	return calls, arrived, func() { close(opened) }
}

// watchedContext tells when its user begins to wait on it.
type watchedContext struct {
	context.Context
	asked   atomic.Int64
	waiting *atomic.Int64
}

func (c *watchedContext) Done() <-chan struct{} {
	if c.asked.Add(1) == 2 {
		c.waiting.Add(1)
	}
	return c.Context.Done()
}

func TestConcurrentSendsShareACallAndOneThatGivesUpIsNotSent(t *testing.T) {
	r := newRig(t)
	r.send(mq.Message{})
	calls, reached, open := gate(r)
	var senders sync.WaitGroup
	senders.Go(func() { r.send(mq.Message{}) })
	receive(r, reached)

	var waiting atomic.Int64
	for i := range 20 { // More would start a second call.
		senders.Go(func() {
			body := []byte(strconv.Itoa(i))
			receipt, err := r.Send(&watchedContext{Context: t.Context(), waiting: &waiting}, mq.Message{Queue: queue, Body: body})
			if entry := strings.Split(receipt.ID, "-"); err != nil || r.direct.XRange(t.Context(), stream, entry[1]+"-"+entry[2], "+").Val()[0].Values["body"] != string(body) {
				t.Errorf("sender %d got %+v, which is not its own receipt", i, receipt)
			}
		})
	}
	impatient, giveUp := context.WithCancel(t.Context())
	gaveUp := make(chan error)
	go func() {
		_, err := r.Send(&watchedContext{Context: impatient, waiting: &waiting}, mq.Message{Queue: queue})
		gaveUp <- err
	}()
	r.waitFor("the senders to line up", func() bool { return waiting.Load() == 21 })
	giveUp()
	r.fails(receive(r, gaveUp), context.Canceled, "")

	open()
	senders.Wait()
	equal(r, calls.Load(), 2)
	equal(r, r.stats().Ready, 22)
}

func TestManyWaitingSendersOverlapTheCallInFlight(t *testing.T) {
	r := newRig(t)
	r.send(mq.Message{})
	observer := r.peer()
	calls, reached, open := gate(r)
	var senders sync.WaitGroup
	senders.Go(func() { r.send(mq.Message{}) })
	receive(r, reached)
	for range 24 {
		senders.Go(func() { r.send(mq.Message{}) })
	}
	r.waitFor("the second call", func() bool { return observer.stats().Ready == 25 })
	open()
	senders.Wait()
	equal(r, calls.Load(), 2)
	equal(r, r.stats().Ready, 26)
}

func TestConcurrentCancelsEachGetTheirOwnAnswer(t *testing.T) {
	r := newRig(t)
	var found atomic.Int64
	var callers sync.WaitGroup
	for i := range 50 {
		r.send(mq.Message{Key: strconv.Itoa(i)})
	}
	for i := range 100 {
		callers.Go(func() {
			key := strconv.Itoa(i / 2)
			if change, err := r.Cancel(t.Context(), mq.Ref{Queue: queue, Key: key}); err == nil && change.Key == key {
				found.Add(1)
			} else if !errors.Is(err, mq.ErrNotFound) {
				t.Errorf("cancelling %s gave %+v, %v", key, change, err)
			}
		})
	}
	callers.Wait()
	equal(r, []int64{found.Load(), r.stats().Ready}, []int64{50, 0})
}

func TestACommandWhoseReplyIsLostActsOnceAndGivesItsFirstAnswer(t *testing.T) {
	r := newRig(t)
	for _, key := range []string{"warm", "lost"} { // The first round loads the scripts.
		lose := func() {
			if key == "lost" {
				r.link.LoseReply("reply:")
			}
		}
		lose()
		plain := r.send(mq.Message{})
		equal(r, r.get(plain.ID).State, mq.Ready)
		lose()
		equal(r, r.send(mq.Message{Key: key}).Outcome, mq.Created)
		lose()
		moved, err := r.Reschedule(t.Context(), mq.Ref{Queue: queue, Key: key}, mq.After(time.Hour))
		r.ok(err)
		lose()
		cancelled, err := r.Cancel(t.Context(), mq.Ref{Queue: queue, Key: key})
		r.ok(err)
		equal(r, []mq.State{moved.Was, cancelled.Was}, []mq.State{mq.Ready, mq.Scheduled})
		equal(r, r.link.Pending(), false)
	}
	equal(r, r.stats().Totals, mq.Totals{Sent: 4, Cancelled: 2})
}

func TestSendsFailClearlyWhileRedisIsAwayOrFull(t *testing.T) {
	r := newRig(t)
	r.sendMany(10, mq.Message{})
	r.link.Cut()
	receipts, err := r.SendBatch(t.Context(), []mq.Message{{Queue: queue}, {Queue: queue}})
	r.fails(err, mq.ErrUnavailable, "2 of 2")
	r.fails(receipts[1].Err, mq.ErrUnavailable, `queue "q"`)

	r = r.peer()
	r.sendMany(10, mq.Message{When: mq.After(time.Millisecond)})
	r.ok(r.direct.ConfigSet(t.Context(), "maxmemory", "1").Err())
	for _, message := range []mq.Message{{Queue: queue}, {Queue: queue, Key: "k"}} {
		_, err = r.Send(t.Context(), message)
		r.fails(err, mq.ErrUnavailable, "maxmemory")
	}
	late := r.peer()
	late.reap()
	late.collect(mq.ConsumerConfig{})
	equal(r, r.drained().Totals.Handled, 20)
}

func TestPlainMessagesKeepTheirLabelsAndOrderInOneBatch(t *testing.T) {
	r := newRig(t)
	var messages []mq.Message
	for i, labels := range []mq.Message{{}, {}, {Kind: "a"}, {Kind: "a"}, {Kind: "a", Headers: map[string]string{"h": `"`}}, {Retry: quickRetries(3)}, {}} {
		labels.Queue, labels.Body = queue, []byte{byte(i)}
		messages = append(messages, labels)
	}
	receipts, err := r.SendBatch(t.Context(), messages)
	r.ok(err)
	var stored []mq.Message
	for i, info := range r.list(queue, mq.Ready) {
		equal(r, info.ID, receipts[i].ID)
		stored = append(stored, mq.Message{Queue: queue, Kind: info.Kind, Headers: info.Headers, Retry: info.Retry, Body: info.Body})
	}
	equal(r, fmt.Sprint(stored), fmt.Sprint(messages))
}

// The first copy of a call is held up on its way, and arrives once the call has been answered and there is room.
func TestALateCopyOfARefusedSendStoresNothing(t *testing.T) {
	for name, when := range map[string]mq.When{"plain": {}, "timer": mq.After(time.Hour)} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.configure(mq.QueueConfig{Capacity: 1})
			first := r.send(mq.Message{When: when})
			var replayed bool
			r.rdb.AddHook(redistest.Hook(func(ctx context.Context, cmd redis.Cmder, next redis.ProcessHook) error {
				err := next(ctx, cmd)
				if !replayed {
					replayed = true
					_, cancelErr := r.peer().Cancel(ctx, mq.Ref{Queue: queue, ID: first.ID})
					r.ok(errors.Join(cancelErr, r.direct.Do(ctx, cmd.Args()...).Err()))
				}
				return err
			}))
			r.send(mq.Message{When: when, NoWait: true})
			equal(r, r.stats().Totals, mq.Totals{Sent: 2, Cancelled: 1})
		})
	}
}
