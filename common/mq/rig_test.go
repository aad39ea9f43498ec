package mq_test

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/redis/go-redis/v9"

	"github.com/duestream/duestream/common/internal/redistest"
	"github.com/duestream/duestream/common/mq"
	"github.com/duestream/duestream/common/mqtest"
	"github.com/duestream/duestream/common/process/syncbuf"
)

const (
	queue  = "q"
	stream = "due:{q:0}:stream"
)

// A rig is a Redis of the test's own, a client that reaches it by a link, and one that goes direct.
type rig struct {
	*testing.T
	*mq.Client
	inspector *mq.Inspector
	addr      string
	rdb       *redis.Client // the client's
	link      *redistest.Link
	direct    *redis.Client
	logs      *syncbuf.Buffer

	// Consumers and reapers that are started from now on rely on hints alone, or wait for any slow call.
	withoutPolling, patient bool
}

func newRig(t *testing.T) *rig {
	t.Helper()
	t.Parallel()
	return connect(t, mqtest.Redis(t))
}

func connect(t *testing.T, addr string) *rig {
	t.Helper()
	r := &rig{T: t, addr: addr, direct: redistest.Connect(t, &redis.Options{Addr: addr}), logs: &syncbuf.Buffer{}}
	r.rdb, r.link = redistest.ConnectByLink(t, addr)
	var err error
	r.Client, err = mq.New(r.rdb, mq.Config{Logger: slog.New(slog.NewTextHandler(r.logs, nil))})
	r.ok(err)
	r.inspector = mq.NewInspector(r.Client)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the client logged:\n%.2000s", r.logs)
		}
	})
	return r
}

// peer is another process on the same Redis.
func (r *rig) peer() *rig { return connect(r.T, r.addr) }

func (r *rig) ok(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// fails checks an error's kind, and that its text names the cause.
func (r *rig) fails(err, kind error, words string) {
	r.Helper()
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), words) {
		r.Fatalf("got error %v, want %q with %q", err, kind, words)
	}
}

func equal[T any](r *rig, got, want T) {
	r.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty(), cmpopts.EquateErrors()); diff != "" {
		r.Fatalf("(-want +got):\n%s", diff)
	}
}

func receive[T any](r *rig, from <-chan T) T {
	r.Helper()
	select {
	case value := <-from:
		return value
	case <-time.After(time.Minute):
		r.Fatal("nothing came in a minute")
		panic("unreachable")
	}
}

func (r *rig) configure(config mq.QueueConfig) {
	r.Helper()
	r.ok(r.ConfigureQueue(r.Context(), queue, func(c *mq.QueueConfig) { *c = config }))
}

// quickRetries makes a test wait for no backoff.
func quickRetries(attempts int) mq.RetryPolicy {
	return mq.RetryPolicy{MaxAttempts: attempts, BackoffMin: time.Millisecond, BackoffMax: time.Millisecond}
}

func (r *rig) send(message mq.Message) mq.Receipt {
	r.Helper()
	if message.Queue == "" {
		message.Queue = queue
	}
	receipt, err := r.Send(r.Context(), message)
	r.ok(err)
	return receipt
}

func (r *rig) sendMany(count int, message mq.Message) []mq.Receipt {
	r.Helper()
	messages := make([]mq.Message, count)
	for i := range messages {
		if messages[i] = message; message.Queue == "" {
			messages[i].Queue = queue
		}
	}
	receipts, err := r.SendBatch(r.Context(), messages)
	r.ok(err)
	return receipts
}

func (r *rig) consume(config mq.ConsumerConfig, handler mq.Handler) (stop func()) {
	r.Helper()
	if config.Queues == nil {
		config.Queues = []string{queue}
	}
	consumer, err := mq.NewConsumer(r.Client, handler, config)
	r.ok(err)
	if r.withoutPolling {
		consumer.NeverPoll()
	}
	if r.patient {
		consumer.NeverGoOnWithout()
	}
	return mqtest.Run(r.T, consumer.Run)
}

func (r *rig) reap() (stop func()) {
	r.Helper()
	reaper, err := mq.NewReaper(r.Client, mq.ReaperConfig{})
	r.ok(err)
	if r.withoutPolling {
		reaper.NeverPoll()
	}
	return mqtest.Run(r.T, reaper.Run)
}

// collect runs a consumer whose handler passes on each delivery and succeeds.
func (r *rig) collect(config mq.ConsumerConfig) <-chan *mq.Delivery {
	r.Helper()
	deliveries := make(chan *mq.Delivery, 10_000)
	r.consume(config, func(_ context.Context, d *mq.Delivery) error {
		deliveries <- d
		return nil
	})
	return deliveries
}

// A call is a handler that is waiting to be told what to return.
type call struct {
	*mq.Delivery
	ctx    context.Context
	result chan<- error
}

// intercept runs a consumer whose handlers wait for the test, whatever becomes of their contexts.
func (r *rig) intercept(config mq.ConsumerConfig) (calls <-chan call, stop func()) {
	r.Helper()
	started := make(chan call, 1000)
	return started, r.consume(config, func(ctx context.Context, d *mq.Delivery) error {
		result := make(chan error, 1)
		started <- call{d, ctx, result}
		select {
		case err := <-result:
			return err
		case <-r.Context().Done():
			return r.Context().Err()
		}
	})
}

func (r *rig) statsOf(name string) mq.QueueStats {
	r.Helper()
	stats, err := r.inspector.Stats(r.Context(), name)
	r.ok(err)
	return stats[0]
}

func (r *rig) stats() mq.QueueStats {
	r.Helper()
	return r.statsOf(queue)
}

func (r *rig) drained() mq.QueueStats {
	r.Helper()
	return mqtest.WaitUntilDrained(r.T, r.Client, queue)
}

func (r *rig) waitFor(what string, condition func() bool) {
	r.Helper()
	mqtest.WaitFor(r.T, what, condition)
}

func (r *rig) get(id string) mq.Info {
	r.Helper()
	info, err := r.Get(r.Context(), mq.Ref{Queue: queue, ID: id})
	r.ok(err)
	return info
}

func (r *rig) waitUntil(id string, state mq.State) mq.Info {
	r.Helper()
	var info mq.Info
	r.waitFor("the message to be "+string(state), func() bool {
		info = r.get(id)
		return info.State == state
	})
	return info
}

func (r *rig) list(name string, state mq.State) []mq.Info {
	r.Helper()
	var listed []mq.Info
	for filter := (mq.Filter{Queue: name, State: state}); ; {
		page, err := r.inspector.List(r.Context(), filter)
		r.ok(err)
		if listed, filter.Cursor = append(listed, page.Messages...), page.Next; page.Next == "" {
			return listed
		}
	}
}

func (r *rig) xadd(fields ...any) {
	r.Helper()
	r.ok(r.direct.XAdd(r.Context(), &redis.XAddArgs{Stream: stream, Values: fields}).Err())
}

// waitForRedisTime returns once a duration has passed by Redis's clock.
func (r *rig) waitForRedisTime(d time.Duration) {
	r.Helper()
	end := r.direct.Time(r.Context()).Val().Add(d)
	r.waitFor(d.String()+" to pass", func() bool { return r.direct.Time(r.Context()).Val().After(end) })
}
