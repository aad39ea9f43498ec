package measure

import (
	"context"
	"errors"
	"runtime"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/duestream/duestream/common/mq"
)

const (
	costMessages = 100_000
	// costBatch is how many messages go to one queue in one call.
	costBatch  = 100
	shortDelay = 100 * time.Millisecond
	warmUpKind = "warm-up"
)

// A layout is a pipeline whose cost is measured. Its messages are keyed and delayed, unless plain.
type layout struct {
	queues, consumers, reapers int
	plain                      bool
}

func usualLayout() layout { return layout{queues: 1, consumers: 2, reapers: 2} }

func numberedQueue(i int) string { return queueName + strconv.Itoa(i) }

func (t *trial) timerLife(ctx context.Context) error { return t.cost(ctx, usualLayout()) }

func (t *trial) plainLife(ctx context.Context) error {
	l := usualLayout()
	l.plain = true
	return t.cost(ctx, l)
}

func (t *trial) manyQueues(ctx context.Context) error {
	l := usualLayout()
	l.queues = t.size
	return t.cost(ctx, l)
}

func (t *trial) manyConsumers(ctx context.Context) error {
	l := usualLayout()
	l.consumers = t.size
	return t.cost(ctx, l)
}

func (t *trial) manyReapers(ctx context.Context) error {
	l := usualLayout()
	l.reapers = t.size
	return t.cost(ctx, l)
}

// cost records the CPU time for each message that is sent, fired and handled.
func (t *trial) cost(ctx context.Context, l layout) (err error) {
	count := t.Scale.Of(costMessages)
	warmUp, measured := newRecorder(work{Count: l.queues}), newRecorder(work{Count: count})
	stop, err := t.startReplicas(ctx, l, func(_ context.Context, delivery *mq.Delivery) error {
		if delivery.Kind == warmUpKind {
			return warmUp.handle(delivery.Body)
		}
		return measured.handle(delivery.Body)
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, stop()) }()
	sender, err := mq.New(t.rdb, mq.Config{})
	if err != nil {
		return err
	}

	// Making queues, connections and scripts is paid once, and not for each message.
	for i := range l.queues {
		if _, err := sender.Send(ctx, mq.Message{Queue: numberedQueue(i), Kind: warmUpKind, Body: body(i), When: mq.After(shortDelay)}); err != nil {
			return err
		}
	}
	if err := warmUp.wait(ctx); err != nil {
		return err
	}
	runtime.GC()

	redisTime, clientTime := t.startRedisMeter(ctx), startCPUMeter(ownCPU)
	_, err = sendInBatches(ctx, sender, load{Count: count, Callers: 1, Batch: costBatch}, func(i int) mq.Message {
		m := mq.Message{Queue: numberedQueue(i / costBatch % l.queues), Body: body(i)}
		if !l.plain {
			m.Key, m.When = key(i), mq.After(shortDelay)
		}
		return m
	})
	if err != nil {
		return err
	}
	if err := measured.wait(ctx); err != nil {
		return err
	}
	t.figures[ClientCPU] = clientTime.seconds() * 1e6 / float64(count)
	t.figures[RedisCPU] = redisTime.seconds() * 1e6 / float64(count)
	for i := range l.queues {
		if err := t.await(ctx, numberedQueue(i), allSettled); err != nil {
			return err
		}
	}
	calls, err := measured.result()
	return errors.Join(err, redisTime.err, clientTime.err, work{Count: count}.check(calls))
}

// startReplicas runs consumers and reapers in this process, each with a client and connections of its own.
func (t *trial) startReplicas(ctx context.Context, l layout, handler mq.Handler) (stop func() error, err error) {
	config := mq.ConsumerConfig{Concurrency: 100}
	for i := range l.queues {
		config.Queues = append(config.Queues, numberedQueue(i))
	}
	ctx, cancel := context.WithCancel(ctx)
	var replicas errgroup.Group
	stop = func() error {
		cancel()
		return replicas.Wait()
	}
	for i := range l.consumers + l.reapers {
		client, rdb, err := duestream{addr: t.Addr}.connect()
		consumer, consumerErr := mq.NewConsumer(client, handler, config)
		reaper, reaperErr := mq.NewReaper(client, mq.ReaperConfig{})
		if err := errors.Join(err, consumerErr, reaperErr); err != nil {
			return nil, errors.Join(err, rdb.Close(), stop())
		}
		replicas.Go(func() error {
			defer rdb.Close()
			if i < l.consumers {
				return consumer.Run(ctx)
			}
			return reaper.Run(ctx)
		})
	}
	return stop, nil
}
