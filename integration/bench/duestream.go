package main

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/duestream/duestream/common/mq"
)

type duestream struct {
	addr   string
	config mq.Config
}

func (duestream) name() string { return "duestream" }

func (d duestream) connect() (*mq.Client, *redis.Client, error) {
	rdb := redis.NewClient(&redis.Options{Addr: d.addr})
	client, err := mq.New(rdb, d.config)
	return client, rdb, err
}

func (d duestream) send(ctx context.Context, l load) (time.Duration, error) {
	client, rdb, err := d.connect()
	if err != nil {
		return 0, err
	}
	defer rdb.Close()
	message := func(i int) mq.Message {
		m := mq.Message{Queue: queueName, Body: body(i)}
		if l.FirstDue != 0 {
			m.When = mq.At(l.due(i))
		}
		return m
	}
	return l.each(ctx, func(ctx context.Context, from, to int) error {
		if l.Cancel {
			m := message(from)
			m.Key = "order-" + strconv.Itoa(from)
			_, sendErr := client.Send(ctx, m)
			_, cancelErr := client.Cancel(ctx, mq.Ref{Queue: queueName, Key: m.Key})
			return errors.Join(sendErr, cancelErr)
		}
		if l.Batch == 1 {
			_, err := client.Send(ctx, message(from))
			return err
		}
		batch := make([]mq.Message, to-from)
		for i := range batch {
			batch[i] = message(from + i)
		}
		_, err := client.SendBatch(ctx, batch)
		return err
	})
}

func (d duestream) consume(ctx context.Context, handlers, count int, started func()) ([]call, error) {
	client, rdb, err := d.connect()
	if err != nil {
		return nil, err
	}
	defer rdb.Close()
	recorder := newRecorder(count)
	consumer, consumerErr := mq.NewConsumer(client, func(_ context.Context, delivery *mq.Delivery) error {
		recorder.handle(delivery.Body)
		return nil
	}, mq.ConsumerConfig{Queues: []string{queueName}, Concurrency: handlers})
	reaper, reaperErr := mq.NewReaper(client, mq.ReaperConfig{})
	if err := errors.Join(consumerErr, reaperErr); err != nil {
		return nil, err
	}

	running, stop := context.WithCancel(ctx)
	parts, running := errgroup.WithContext(running)
	parts.Go(func() error { return consumer.Run(running) })
	parts.Go(func() error { return reaper.Run(running) })
	started()
	calls, err := recorder.wait(running)
	stop()
	if err := errors.Join(err, parts.Wait()); err != nil {
		return nil, err
	}
	stats, err := mq.NewInspector(client).Stats(ctx, queueName)
	if err == nil && stats[0].Totals.Handled != int64(count) {
		err = errors.New("not every message was acknowledged")
	}
	return calls, err
}
