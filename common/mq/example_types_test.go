package mq_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/duestream/duestream/common/mq"
	"github.com/duestream/duestream/common/process/redisserver"
)

// exampleClient stands for mq.New on your own Redis.
func exampleClient(ctx context.Context) (client *mq.Client, cleanUp func()) {
	server, err := redisserver.Start(ctx, redisserver.Find(), os.TempDir(), 0, "--dbfilename", "duestream-example.rdb")
	if err != nil {
		log.Fatal(err)
	}
	rdb := redis.NewClient(&redis.Options{Addr: server.Addr})
	if client, err = mq.New(rdb, mq.Config{}); err != nil {
		log.Fatal(err)
	}
	return client, func() { _, _ = rdb.Close(), server.Kill() }
}

func ExampleClient() {
	ctx := context.Background()
	client, cleanUp := exampleClient(ctx)
	defer cleanUp()

	timeout := mq.Message{Queue: "orders", Key: "order-42", When: mq.After(30 * time.Minute)}
	for range 2 {
		receipt, err := client.Send(ctx, timeout)
		fmt.Println(receipt.Outcome, err)
	}
	change, err := client.Cancel(ctx, mq.Ref{Queue: "orders", Key: "order-42"})
	fmt.Println(change.Was, err)
	// Output:
	// created <nil>
	// duplicate <nil>
	// scheduled <nil>
}

// A consumer and a reaper run until their context ends.
func ExampleConsumer() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	client, cleanUp := exampleClient(ctx)
	defer cleanUp()

	_, sendErr := client.Send(ctx, mq.Message{Queue: "coupons", Body: []byte("SPRING"), When: mq.After(10 * time.Millisecond)})
	reaper, reaperErr := mq.NewReaper(client, mq.ReaperConfig{})
	consumer, consumerErr := mq.NewConsumer(client, func(_ context.Context, d *mq.Delivery) error {
		fmt.Printf("opening %s, attempt %d\n", d.Body, d.Attempt)
		stop()
		return nil
	}, mq.ConsumerConfig{Queues: []string{"coupons"}})
	if err := errors.Join(sendErr, reaperErr, consumerErr); err != nil {
		fmt.Println(err)
		return
	}
	reaped := make(chan error)
	go func() { reaped <- reaper.Run(ctx) }()
	fmt.Println(consumer.Run(ctx), <-reaped)
	// Output:
	// opening SPRING, attempt 1
	// <nil> <nil>
}

func ExampleInspector() {
	ctx := context.Background()
	client, cleanUp := exampleClient(ctx)
	defer cleanUp()
	if _, err := client.SendBatch(ctx, []mq.Message{{Queue: "orders", Key: "test-1"}, {Queue: "orders", Key: "order-42"}}); err != nil {
		fmt.Println(err)
	}

	inspector := mq.NewInspector(client)
	result, err := inspector.Purge(ctx, mq.Filter{Queue: "orders", State: mq.Ready, All: true, KeyPrefix: "test-"})
	fmt.Println(result.Purged, err)
	page, err := inspector.List(ctx, mq.Filter{Queue: "orders", State: mq.Ready})
	fmt.Println(page.Messages[0].Key, err)
	// Output:
	// 1 <nil>
	// order-42 <nil>
}

// A handler can be tested without Redis.
func ExampleDelivery() {
	type order struct{ ID int }
	handler := mq.JSON(func(_ context.Context, d *mq.Delivery, o order) error {
		return d.FollowUp(mq.Message{Queue: "mail", Body: fmt.Appendf(nil, "order %d is closed", o.ID)})
	})
	delivery := &mq.Delivery{Body: []byte(`{"id": 42}`)}
	err := handler(context.Background(), delivery)
	fmt.Println(string(delivery.Effects().FollowUps[0].Body), err)
	// Output: order 42 is closed <nil>
}
