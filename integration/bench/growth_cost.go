package main

import (
	"context"
	"errors"
	"fmt"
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

var microseconds = unit("%.1f µs")

// baseCosts are what a projection to more nodes starts from.
func (g *growth) baseCosts(ctx context.Context) error {
	for _, kind := range []string{"plain", "keyed, delayed"} {
		l := usualLayout()
		l.plain = kind == "plain"
		ofRedis := g.compare(comparison{work: "Redis CPU per " + kind + " message", format: microseconds})
		ofClients := g.compare(comparison{work: "client CPU per " + kind + " message", format: microseconds})
		for range *rounds {
			if err := g.sides[0].cost(ctx, l, ofRedis, ofClients); err != nil {
				return err
			}
		}
	}
	return nil
}

func (g *growth) manyQueues(ctx context.Context) error {
	return g.costs(ctx, "queues", scaled(100), func(l *layout, size int) { l.queues = size })
}

func (g *growth) manyConsumers(ctx context.Context) error {
	return g.costs(ctx, "consumers", 2, func(l *layout, size int) { l.consumers = size })
}

func (g *growth) manyReapers(ctx context.Context) error {
	return g.costs(ctx, "reapers", 2, func(l *layout, size int) { l.reapers = size })
}

func sizes(usual int, things string) string {
	return fmt.Sprintf("%d and %d %s", usual, 10*usual, things)
}

// costs compares the usual layout at two sizes of one thing.
func (g *growth) costs(ctx context.Context, things string, usual int, resize func(l *layout, size int)) error {
	ofRedis := g.compare(comparison{work: sizes(usual, things) + ": Redis CPU per message", format: microseconds, atMostTimes: 1.5})
	ofClients := g.compare(comparison{work: sizes(usual, things) + ": client CPU per message", format: microseconds, atMostTimes: 1.5})
	return g.inTurns(func(s *side) error {
		l := usualLayout()
		resize(&l, usual*s.times)
		return s.cost(ctx, l, ofRedis, ofClients)
	})
}

// cost records the CPU time of one round, for each message that is sent, fired and handled.
func (s *side) cost(ctx context.Context, l layout, ofRedis, ofClients *comparison) (err error) {
	count := scaled(costMessages)
	warmUp, measured := newRecorder(l.queues), newRecorder(count)
	stop, err := s.startReplicas(ctx, l, func(_ context.Context, delivery *mq.Delivery) error {
		if delivery.Kind == warmUpKind {
			warmUp.handle(delivery.Body)
		} else {
			measured.handle(delivery.Body)
		}
		return nil
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, stop()) }()
	sender, err := mq.New(s.rdb, mq.Config{})
	if err != nil {
		return err
	}

	// Making queues, connections and scripts is paid once, and not for each message.
	for i := range l.queues {
		if _, err := sender.Send(ctx, mq.Message{Queue: numberedQueue(i), Kind: warmUpKind, Body: body(i), When: mq.After(shortDelay)}); err != nil {
			return err
		}
	}
	if _, err := warmUp.wait(ctx); err != nil {
		return err
	}
	runtime.GC()

	redisTime, clientTime := startCPUMeter(func() (time.Duration, error) { return s.redisCPU(ctx) }), startCPUMeter(ownCPU)
	err = sendInBatches(ctx, sender, load{Count: count, Callers: 1, Batch: costBatch}, func(i int) mq.Message {
		m := mq.Message{Queue: numberedQueue(i / costBatch % l.queues), Body: body(i)}
		if !l.plain {
			m.Key, m.When = "order-"+strconv.Itoa(i), mq.After(shortDelay)
		}
		return m
	})
	if err != nil {
		return err
	}
	calls, err := measured.wait(ctx)
	if err != nil {
		return err
	}
	ofClients.add(s, clientTime.seconds()*1e6/float64(count))
	ofRedis.add(s, redisTime.seconds()*1e6/float64(count))
	return errors.Join(redisTime.err, clientTime.err, exactlyOnce(calls, count))
}

func sendInBatches(ctx context.Context, client *mq.Client, l load, message func(i int) mq.Message) error {
	_, err := l.each(ctx, func(ctx context.Context, from, to int) error {
		batch := make([]mq.Message, to-from)
		for i := range batch {
			batch[i] = message(from + i)
		}
		_, err := client.SendBatch(ctx, batch)
		return err
	})
	return err
}

// startReplicas runs consumers and reapers in this process, each with a client and connections of its own.
func (s *side) startReplicas(ctx context.Context, l layout, handler mq.Handler) (stop func() error, err error) {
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
		client, rdb, err := duestream{addr: s.rdb.Options().Addr}.connect()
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
