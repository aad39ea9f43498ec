package mq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/redis/go-redis/v9"
	"pgregory.net/rapid"

	"github.com/duestream/duestream/common/internal/redistest"
	"github.com/duestream/duestream/common/internal/store"
)

// TestStateMachine takes random steps in a real Redis and in the model, and compares all that can
// be seen of them after each. It plays the consumers and the reaper itself. At random, each script
// runs twice, as when go-redis repeats a command whose reply was lost.
func TestStateMachine(t *testing.T) {
	t.Parallel()
	rdb := redistest.Connect(t, &redis.Options{Addr: redistest.Start(t)})
	var replay bool
	rdb.AddHook(redistest.Hook(func(ctx context.Context, cmd redis.Cmder, next redis.ProcessHook) error {
		if replay && strings.HasPrefix(cmd.Name(), "eval") {
			_ = next(ctx, cmd)
		}
		return next(ctx, cmd)
	}))
	clock := redistest.StopClock(t, rdb)

	rapid.Check(t, func(t *rapid.T) {
		replay = false
		m := newMachine(t, rdb, clock)
		replay = rapid.Bool().Draw(t, "replay")
		m.replay = replay
		t.Repeat(m.actions())
		m.drain(t)
	})
}

const modelQueue = "q"

type machine struct {
	model
	rdb    *redis.Client
	clock  *redistest.Clock
	client *Client
	queue  *store.Queue
	replay bool

	ids      []string // every one that was ever given out
	attempts []*attempt
}

// An attempt is what a consumer believes that it holds.
type attempt struct {
	entry    store.Entry
	shard    *store.Shard
	consumer string
	stale    bool
}

func check(t *rapid.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func same[T any](t *rapid.T, what string, got, want T) {
	t.Helper()
	if diff := gocmp.Diff(want, got, cmpopts.EquateEmpty(), cmpopts.EquateErrors()); diff != "" {
		t.Fatalf("%s (-model +Redis):\n%s", what, diff)
	}
}

func newMachine(t *rapid.T, rdb *redis.Client, clock *redistest.Clock) *machine {
	check(t, rdb.FlushAll(t.Context()).Err())
	client, err := New(rdb, Config{})
	check(t, err)
	m := &machine{rdb: rdb, clock: clock, client: client, model: model{now: clock.Now, done: map[string]modelHold{}, config: QueueConfig{
		Shards:   rapid.SampledFrom([]int{1, 1, 3}).Draw(t, "shards"),
		Capacity: rapid.SampledFrom([]int{0, 0, 2, 5}).Draw(t, "capacity"),
		Lease:    time.Hour,
		Retry:    RetryPolicy{MaxAttempts: 3, BackoffMin: modelBackoff, BackoffMax: modelBackoff},
	}}}
	m.configure(t)
	m.reap(t)
	return m
}

func (m *machine) configure(t *rapid.T) {
	err := m.client.ConfigureQueue(t.Context(), modelQueue, func(config *QueueConfig) { *config = m.config })
	check(t, err)
	m.queue, err = m.client.store.Queue(t.Context(), modelQueue, store.Existing)
	check(t, err)
}

func (m *machine) actions() map[string]func(*rapid.T) {
	return map[string]func(*rapid.T){
		"send": m.sendOne, "send again": m.sendOne, "read": m.read, "read again": m.read, "settle": m.settle, "settle again": m.settle,
		"cancel": m.cancelOne, "reschedule": m.rescheduleOne, "get": m.get, "redrive": m.redriveOne,
		"renew": m.renew, "lose a lease": m.loseLease, "wait": m.wait, "reap": m.reap,
		"": m.compare,
	}
}

// Delays and waits differ by one millisecond, so that runs land on both sides of a due time.
var (
	someKey   = rapid.SampledFrom([]string{"a", "b", `ключ "/\,:`})
	someDelay = rapid.SampledFrom([]time.Duration{0, 0, time.Millisecond, modelBackoff, time.Hour})
	someWait  = rapid.SampledFrom([]time.Duration{time.Millisecond, modelBackoff, modelBackoff + time.Millisecond, time.Second})
)

func (m *machine) someWhen(t *rapid.T) (When, time.Time) {
	delay := someDelay.Draw(t, "delay")
	if rapid.IntRange(0, 3).Draw(t, "at") == 0 {
		at := m.now().Add(delay - time.Millisecond)
		return At(at), at
	}
	return After(delay), m.after(delay)
}

func (m *machine) someRef(t *rapid.T) Ref {
	if len(m.ids) == 0 || rapid.Bool().Draw(t, "by key") {
		return Ref{Queue: modelQueue, Key: someKey.Draw(t, "key")}
	}
	return Ref{Queue: modelQueue, ID: m.ids[len(m.ids)-1-rapid.IntRange(0, len(m.ids)-1).Draw(t, "id")]}
}

func (m *machine) someMessage(t *rapid.T) (Message, *modelMessage) {
	message := Message{Queue: modelQueue, NoWait: true, Body: rapid.SliceOfN(rapid.Byte(), 0, 4).Draw(t, "body")}
	var due time.Time
	if message.When, due = m.someWhen(t); rapid.IntRange(0, 3).Draw(t, "keyed") > 0 {
		message.Key = someKey.Draw(t, "key")
		message.OnConflict = rapid.SampledFrom([]Conflict{Keep, Replace}).Draw(t, "conflict")
		message.DedupeFor = rapid.SampledFrom([]time.Duration{0, modelBackoff}).Draw(t, "dedupe")
	}
	if rapid.Bool().Draw(t, "extras") {
		message.Kind, message.Headers, message.Retry.MaxAttempts = "kind", map[string]string{"h": "\x00\n✓"}, 2
	}
	return message, &modelMessage{
		Info: Info{
			Queue: modelQueue, Key: message.Key, Kind: message.Kind, Body: message.Body, Headers: message.Headers,
			Attempt: 1, SentAt: m.now(), DueAt: due,
		},
		shard: m.queue.ShardOfKey(message.Key).Index, dedupeFor: message.DedupeFor,
		maxAttempts: cmp.Or(message.Retry.MaxAttempts, m.config.Retry.MaxAttempts),
	}
}

func (m *machine) sendOne(t *rapid.T) {
	message, modelled := m.someMessage(t)
	receipt, err := m.client.Send(t.Context(), message)
	if !errors.Is(err, ErrFull) {
		check(t, err)
	}
	// Without a key it may go to any shard that has room.
	if modelled.ID = receipt.ID; message.Key == "" && err == nil {
		modelled.shard, _, _ = store.ParseID(receipt.ID)
	} else if message.Key == "" {
		modelled.shard = max(slices.IndexFunc(m.queue.Shards, func(s *store.Shard) bool { return m.hasRoom(s.Index) }), 0)
	}
	outcome, id := m.send(modelled, message.OnConflict, m.hasRoom(modelled.shard))
	same(t, "outcome", receipt.Outcome, outcome)
	same(t, "ID", receipt.ID, id)
	if outcome == Created || outcome == Replaced {
		same(t, "due time", receipt.DueAt, modelled.DueAt)
		same(t, "the ID was given out before", slices.Contains(m.ids, id), false)
		m.ids = append(m.ids, id)
	}
}

func (m *machine) get(t *rapid.T) {
	ref := m.someRef(t)
	info, err := m.client.Get(t.Context(), ref)
	if message := m.find(ref); message != nil {
		check(t, err)
		same(t, "message", info, m.infoOf(message))
	} else {
		same(t, "error", err, ErrNotFound)
	}
}

func (m *machine) cancelOne(t *rapid.T) {
	ref := m.someRef(t)
	change, err := m.client.Cancel(t.Context(), ref)
	message := m.find(ref)
	if message == nil || message.State == Dead {
		same(t, "error", err, ErrNotFound)
		return
	}
	check(t, err)
	same(t, "change", change, Change{ID: message.ID, Queue: modelQueue, Key: message.Key, Was: message.State, DueAt: message.DueAt})
	m.cancel(message)
}

func (m *machine) rescheduleOne(t *rapid.T) {
	ref := m.someRef(t)
	when, due := m.someWhen(t)
	change, err := m.client.Reschedule(t.Context(), ref, when)
	switch message := m.find(ref); {
	case message == nil || message.State == Dead:
		same(t, "error", err, ErrNotFound)
	case message.State == Running:
		same(t, "error", err, ErrWrongState)
	default:
		check(t, err)
		same(t, "change", change, Change{ID: message.ID, Queue: modelQueue, Key: message.Key, Was: message.State, DueAt: due})
		m.reschedule(message, due)
	}
}

func (m *machine) redriveOne(t *rapid.T) {
	dead := m.where(func(message *modelMessage) bool { return message.State == Dead })
	if len(dead) == 0 {
		return
	}
	message := dead[rapid.IntRange(0, len(dead)-1).Draw(t, "letter")]
	result, err := NewInspector(m.client).Redrive(t.Context(), Filter{Queue: modelQueue, ID: message.ID})
	check(t, err)
	same(t, "result", result, m.redrive(message))
}

func (m *machine) read(t *rapid.T) {
	consumer, count := rapid.SampledFrom([]string{"one", "two"}).Draw(t, "consumer"), rapid.IntRange(1, 3).Draw(t, "count")
	for _, shard := range m.queue.Shards {
		m.readShard(t, shard, consumer, count)
	}
}

func (m *machine) readShard(t *rapid.T, shard *store.Shard, consumer string, count int) {
	ready := m.where(func(message *modelMessage) bool { return message.State == Ready && message.shard == shard.Index })
	entries, err := shard.Read(t.Context(), consumer, count, 0)
	check(t, err)
	same(t, "entries read", len(entries), min(count, len(ready)))
	for _, entry := range entries {
		message := m.byID(entry.ID)
		same(t, "the entry was ready", slices.Contains(ready, message), true)
		same(t, "entry", newInfo(modelQueue, &store.Found{Message: entry.Message, State: string(Ready)}), message.Info)
		m.markStale(entry.ID)
		message.State, message.Consumer = Running, consumer
		m.attempts = append(m.attempts, &attempt{entry: entry, shard: shard, consumer: consumer})
	}
}

func (m *machine) markStale(id string) {
	for _, a := range m.attempts {
		a.stale = a.stale || a.entry.ID == id
	}
}

// holding returns the message of an attempt, if a consumer of that name may still settle it.
func (m *machine) holding(a *attempt, consumer string) *modelMessage {
	if message := m.byID(a.entry.ID); message != nil && !a.stale && message.State == Running && message.Consumer == consumer {
		return message
	}
	return nil
}

// someAttempt is mostly a recent one under its own consumer's name, but may be any, or another's.
func (m *machine) someAttempt(t *rapid.T) (*attempt, string) {
	if len(m.attempts) == 0 {
		m.read(t)
	}
	if len(m.attempts) == 0 {
		return nil, ""
	}
	current := slices.DeleteFunc(slices.Clone(m.attempts), func(a *attempt) bool { return m.holding(a, a.consumer) == nil })
	if len(current) == 0 || rapid.IntRange(0, 4).Draw(t, "any attempt") == 4 {
		current = m.attempts
	}
	a := current[rapid.IntRange(0, len(current)-1).Draw(t, "attempt")]
	return a, rapid.SampledFrom([]string{a.consumer, a.consumer, a.consumer, "stranger"}).Draw(t, "as")
}

func (m *machine) settle(t *rapid.T) {
	if a, consumer := m.someAttempt(t); a != nil {
		verdicts := []store.Verdict{store.Handled, store.Failed, store.Failed, store.Snoozed, store.Returned, store.Rejected}
		m.settleAs(t, a, consumer, rapid.SampledFrom(verdicts).Draw(t, "verdict"))
	}
}

func (m *machine) settleAs(t *rapid.T, a *attempt, consumer string, verdict store.Verdict) {
	result, delay := &store.Result{Entry: &a.entry, Verdict: verdict, Error: "it broke"}, modelBackoff
	if verdict == store.Snoozed || verdict == store.Failed && rapid.Bool().Draw(t, "retry after") {
		delay = someDelay.Draw(t, "delay")
		result.Delay = clampDelay(delay)
	}
	check(t, a.shard.Settle(t.Context(), consumer, []*store.Result{result}))
	message := m.holding(a, consumer)
	if same(t, "lost", result.Lost, message == nil || m.replay); message == nil {
		return
	}
	switch verdict {
	case store.Handled:
		m.handled(message)
	case store.Failed:
		m.failed(message, result.Error, delay)
	case store.Snoozed:
		m.runAgain(message, m.after(delay))
	case store.Returned:
		m.runAgain(message, message.DueAt)
	default:
		m.rejected(message, result.Error)
	}
}

func (m *machine) renew(t *rapid.T) {
	if a, consumer := m.someAttempt(t); a != nil {
		lost, err := a.shard.Renew(t.Context(), consumer, []string{a.entry.EntryID})
		check(t, err)
		same(t, "lost", len(lost) == 1, m.holding(a, consumer) == nil)
	}
}

func (m *machine) loseLease(t *rapid.T) {
	a, _ := m.someAttempt(t)
	if a == nil || m.holding(a, a.consumer) == nil {
		return
	}
	prefix := fmt.Sprintf("due:{%s:%d}:", modelQueue, a.shard.Index)
	check(t, m.rdb.Do(t.Context(), "xclaim", prefix+"stream", "due", a.consumer, 0, a.entry.EntryID, "idle", 2*time.Hour.Milliseconds()).Err())
	check(t, m.rdb.HDel(t.Context(), prefix+"meta", "reclaim_after").Err())
	m.clock.Advance(time.Second)
	m.lostLease(m.holding(a, a.consumer))
	m.reap(t)
}

func (m *machine) wait(t *rapid.T) { m.clock.Advance(someWait.Draw(t, "wait")) }

// reap checks too that the reaper would wake in time for the next timer.
func (m *machine) reap(t *rapid.T) {
	m.tend()
	for _, shard := range m.queue.Shards {
		var visit store.Visit
		for visit.Next == 0 {
			var err error
			visit, err = shard.Tend(t.Context())
			check(t, err)
		}
		for _, message := range m.messages {
			if message.shard == shard.Index && message.State == Scheduled && !message.parked && m.now().Add(visit.Next).After(message.DueAt) {
				t.Fatalf("the reaper would sleep %v, past the due time of %+v", visit.Next, message)
			}
		}
	}
}

func (m *machine) infoOf(message *modelMessage) Info {
	info := message.Info
	if successor := m.successorOf(message); successor != nil {
		info.Successor = successor.ID
	}
	return info
}

func (m *machine) list(t *rapid.T, queue string, state State) []Info {
	var listed []Info
	for filter := (Filter{Queue: queue, State: state, Limit: 3}); ; {
		page, err := NewInspector(m.client).List(t.Context(), filter)
		check(t, err)
		if listed, filter.Cursor = append(listed, page.Messages...), page.Next; page.Next == "" {
			return listed
		}
	}
}

func (m *machine) compare(t *rapid.T) {
	stats, err := NewInspector(m.client).Stats(t.Context(), modelQueue)
	check(t, err)
	counts := map[State]int64{Scheduled: stats[0].Scheduled, Ready: stats[0].Ready, Running: stats[0].Running, Dead: stats[0].Dead}
	byID := func(a, b Info) int { return strings.Compare(a.ID, b.ID) }
	for _, state := range []State{Scheduled, Ready, Running, Dead} {
		var want []Info
		for _, message := range m.where(func(message *modelMessage) bool { return message.State == state }) {
			want = append(want, m.infoOf(message))
		}
		if same(t, "count of "+string(state), counts[state], int64(len(want))); len(want) > 0 {
			same(t, string(state), slices.SortedFunc(slices.Values(m.list(t, modelQueue, state)), byID), slices.SortedFunc(slices.Values(want), byID))
		}
	}
}

// drain handles all that is left, and checks that then only the dead letters take up any room.
func (m *machine) drain(t *rapid.T) {
	for m.first(func(message *modelMessage) bool { return message.State != Dead }) != nil {
		m.clock.Advance(2 * time.Hour)
		m.reap(t)
		for _, shard := range m.queue.Shards {
			m.readShard(t, shard, "last", 100)
		}
		for _, a := range m.attempts {
			if m.holding(a, a.consumer) != nil {
				m.settleAs(t, a, a.consumer, store.Handled)
			}
		}
		m.compare(t)
	}
	for range 2 {
		m.clock.Advance(time.Hour)
		m.reap(t)
	}
	for _, shard := range m.queue.Shards {
		dead := int64(len(m.where(func(message *modelMessage) bool { return message.shard == shard.Index })))
		ctx, prefix := t.Context(), fmt.Sprintf("due:{%s:%d}:", modelQueue, shard.Index)
		fields := m.rdb.HKeys(ctx, prefix+"meta").Val()
		same(t, "what is left, besides placeholders", map[string]int64{
			"stream": m.rdb.XLen(ctx, prefix+"stream").Val(), "messages": m.rdb.HLen(ctx, prefix+"messages").Val() - 1,
			"index": m.rdb.HLen(ctx, prefix+"index").Val() - 1, "sweep": m.rdb.ZCard(ctx, prefix+"sweep").Val() - 1,
			"replies": int64(len(slices.DeleteFunc(fields, func(field string) bool { return !strings.HasPrefix(field, "reply:") }))),
		}, map[string]int64{"stream": 0, "messages": dead, "index": 0, "sweep": 0, "replies": 0})
	}
}
