package mq_test

import (
	"context"
	"errors"
	"log"
	"os"
	"os/signal"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/duestream/duestream/common/mq"
)

// An order is closed after 30 minutes, unless it is paid first.
func Example() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	if err := closeUnpaidOrders(ctx); err != nil {
		log.Print(err)
	}
}

func closeUnpaidOrders(ctx context.Context) error {
	client, err := mq.New(redis.NewClient(&redis.Options{Addr: "127.0.0.1:6379"}), mq.Config{})
	if err != nil {
		return err
	}
	_, err = client.Send(ctx, mq.Message{Queue: "orders", Key: "order-42", Body: []byte(`{"id": 42}`), When: mq.After(30 * time.Minute)})
	if err != nil {
		return err
	}

	type order struct{ ID int }
	consumer, consumerErr := mq.NewConsumer(client, mq.JSON(func(_ context.Context, _ *mq.Delivery, o order) error {
		log.Println("closing order", o.ID)
		return nil
	}), mq.ConsumerConfig{Queues: []string{"orders"}})
	reaper, reaperErr := mq.NewReaper(client, mq.ReaperConfig{})
	if err := errors.Join(consumerErr, reaperErr); err != nil {
		return err
	}
	parts, ctx := errgroup.WithContext(ctx)
	parts.Go(func() error { return consumer.Run(ctx) })
	parts.Go(func() error { return reaper.Run(ctx) })
	return parts.Wait()
}
