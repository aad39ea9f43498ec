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
