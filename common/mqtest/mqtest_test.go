package mqtest_test

import (
	"context"
	"testing"
	"time"

	"github.com/duestream/duestream/common/mq"
	"github.com/duestream/duestream/common/mqtest"
)

func TestADelayedMessageReachesItsHandler(t *testing.T) {
	client := mqtest.Client(t)
	keys := make(chan string, 1)
	mqtest.Consume(t, client, func(_ context.Context, d *mq.Delivery) error {
		keys <- d.Key
		return nil
	}, "orders")
	if _, err := client.Send(t.Context(), mq.Message{Queue: "orders", Key: "order-42", When: mq.After(time.Millisecond)}); err != nil {
		t.Fatal(err)
	}
	if stats := mqtest.WaitUntilDrained(t, client, "orders"); stats.Totals.Handled != 1 || <-keys != "order-42" {
		t.Errorf("the queue ended with %+v", stats)
	}
}

func TestDrainingAQueueWaitsForItsFollowUps(t *testing.T) {
	client := mqtest.Client(t)
	mqtest.Consume(t, client, func(_ context.Context, d *mq.Delivery) error { return d.FollowUp(mq.Message{Queue: "next"}) }, "first")
	for sent := int64(1); sent <= 20; sent++ {
		if _, err := client.Send(t.Context(), mq.Message{Queue: "first"}); err != nil {
			t.Fatal(err)
		}
		mqtest.WaitUntilDrained(t, client, "first")
		if stats, err := mq.NewInspector(client).Stats(t.Context(), "next"); err != nil || stats[0].Ready != sent {
			t.Fatalf("after %d messages the next queue has %+v, %v", sent, stats, err)
		}
	}
}
