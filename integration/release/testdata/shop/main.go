// A program in a module of its own that uses the library: of two orders, one is paid and one times out.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/duestream/duestream/common/mq"
)

func main() {
	ctx, stop := context.WithTimeout(context.Background(), time.Minute)
	defer stop()
	client, err := mq.New(redis.NewClient(&redis.Options{Addr: os.Args[1]}), mq.Config{})
	check(err)

	// No reaper runs yet, so the paid order cannot fire before it is cancelled.
	for _, key := range []string{"paid", "unpaid"} {
		_, err := client.Send(ctx, mq.Message{Queue: "orders", Key: key, Body: []byte(key), When: mq.After(200 * time.Millisecond)})
		check(err)
	}
	_, err = client.Cancel(ctx, mq.Ref{Queue: "orders", Key: "paid"})
	check(err)

	consumer, err := mq.NewConsumer(client, func(_ context.Context, order *mq.Delivery) error {
		fmt.Printf("closed %s\n", order.Body)
		stop()
		return nil
	}, mq.ConsumerConfig{Queues: []string{"orders"}})
	check(err)
	reaper, err := mq.NewReaper(client, mq.ReaperConfig{})
	check(err)
	reaped := make(chan error)
	go func() { reaped <- reaper.Run(ctx) }()
	check(errors.Join(consumer.Run(ctx), <-reaped))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
