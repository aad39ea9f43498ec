// Package mqtest runs code that uses package mq against a real, throwaway Redis.
//
// The server is the binary that DUESTREAM_TEST_REDIS_SERVER names, or else redis-server or
// valkey-server on PATH, or else a container if a Docker engine answers. DUESTREAM_TEST_CONTAINER=1
// forces the container. If there is no server to be had, the test fails.
package mqtest

import (
	"context"
	"log/slog"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/duestream/duestream/common/internal/redistest"
	"github.com/duestream/duestream/common/mq"
)

// Redis starts an empty Redis that ends with the test, and returns its host and port.
func Redis(tb testing.TB) string {
	tb.Helper()
	return redistest.Start(tb)
}

// Client returns a client on a Redis of its own, which logs to the test.
func Client(tb testing.TB) *mq.Client {
	tb.Helper()
	rdb := redistest.Connect(tb, &redis.Options{Addr: Redis(tb)})
	client, err := mq.New(rdb, mq.Config{Logger: slog.New(slog.NewTextHandler(tb.Output(), nil))})
	if err != nil {
		tb.Fatal(err)
	}
	return client
}

// Consume runs a reaper, and a consumer of the queues, until the test ends.
func Consume(tb testing.TB, client *mq.Client, handler mq.Handler, queues ...string) {
	tb.Helper()
	consumer, err := mq.NewConsumer(client, handler, mq.ConsumerConfig{Queues: queues, Grace: mq.NoGrace})
	if err != nil {
		tb.Fatal(err)
	}
	reaper, err := mq.NewReaper(client, mq.ReaperConfig{})
	if err != nil {
		tb.Fatal(err)
	}
	Run(tb, reaper.Run)
	Run(tb, consumer.Run)
}

// Run calls the Run method of a consumer or a reaper in the background, and fails the test if that
// returns an error. The test's end, or calling stop, ends its context and waits for it.
func Run(tb testing.TB, run func(context.Context) error) (stop func()) {
	tb.Helper()
	ctx, cancel := context.WithCancel(tb.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := run(ctx); err != nil {
			tb.Errorf("Run: %v", err)
		}
	}()
	stop = func() {
		cancel()
		<-done
	}
	tb.Cleanup(stop)
	return stop
}

// patience is long, since it only bounds how long a failing test takes.
const patience = time.Minute

// WaitFor returns once a condition holds, and fails the test if it has not within a minute.
func WaitFor(tb testing.TB, what string, condition func() bool) {
	tb.Helper()
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			tb.Fatalf("waited %v for %s", patience, what)
		}
	}
}

// WaitUntilDrained returns the queue's figures once it has nothing scheduled, ready or running, and its
// follow-ups have reached their queues. So for a chain, wait for each queue in turn. The queue must exist.
func WaitUntilDrained(tb testing.TB, client *mq.Client, queue string) mq.QueueStats {
	tb.Helper()
	var stats mq.QueueStats
	WaitFor(tb, "queue "+queue+" to drain", func() bool {
		list, err := mq.NewInspector(client).Stats(tb.Context(), queue)
		if err != nil {
			tb.Fatal(err)
		}
		stats = list[0]
		return stats.Scheduled+stats.Ready+stats.Running+stats.Outbox == 0
	})
	return stats
}
