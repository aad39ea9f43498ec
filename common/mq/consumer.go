package mq

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/duestream/duestream/common/internal/store"
)

// NoTimeout is the [ConsumerConfig.Timeout] that lets handlers run for as long as they like.
const NoTimeout time.Duration = -1

// NoGrace is the [ConsumerConfig.Grace] that interrupts running handlers at once.
const NoGrace time.Duration = -1

// ConsumerConfig configures a [Consumer]. Only Queues is required.
type ConsumerConfig struct {
	// Queues are the queues to read.
	Queues []string
	// Weights, by queue, are the shares of the messages started while several queues have some ready.
	// A queue that is not named has weight 1.
	Weights map[string]int
	// Strict, in place of weights, reads a queue only while those before it have nothing ready.
	Strict bool
	// Concurrency is the most handlers that run at once, over all the queues. The default is 10.
	Concurrency int
	// Timeout ends a handler's context. A handler that ignores it loses its lease, and the message
	// runs again elsewhere. The default is 30 minutes.
	Timeout time.Duration
	// Grace is how long running handlers get to finish once Run's context ends. The default of
	// 8 seconds fits the 10 that supervisord and Docker allow.
	Grace time.Duration
	// Middleware wraps the handler, the first outermost.
	Middleware []Middleware
}

// Consumer runs a handler for the messages of some queues.
type Consumer struct {
	client  *Client
	handler Handler
	config  ConsumerConfig
	watches watches
}

// NewConsumer checks its arguments, and does not contact Redis.
func NewConsumer(client *Client, handler Handler, cfg ConsumerConfig) (*Consumer, error) {
	if client == nil || handler == nil {
		return nil, errorf(ErrInvalid, "a consumer needs a client and a handler")
	}
	if len(cfg.Queues) == 0 {
		return nil, errorf(ErrInvalid, "a consumer needs at least one queue")
	}
	for i, name := range cfg.Queues {
		if err := checkQueueName(name); err != nil {
			return nil, err
		}
		if slices.Contains(cfg.Queues[:i], name) {
			return nil, errorf(ErrInvalid, "queue %q is named twice", name)
		}
	}
	for name, weight := range cfg.Weights {
		if cfg.Strict || !slices.Contains(cfg.Queues, name) {
			return nil, errorf(ErrInvalid, "queue %q has a weight, but the order is strict or it is not among the queues", name)
		}
		if err := checkRange("weight of queue "+name, weight, 1, 1_000_000); err != nil {
			return nil, err
		}
	}
	cfg.Queues, cfg.Weights = slices.Clone(cfg.Queues), maps.Clone(cfg.Weights)
	cfg.Concurrency = cmp.Or(cfg.Concurrency, 10)
	cfg.Timeout = cmp.Or(cfg.Timeout, 30*time.Minute)
	cfg.Grace = cmp.Or(cfg.Grace, 8*time.Second)
	if err := checkRange("concurrency", cfg.Concurrency, 1, 1_000_000); err != nil {
		return nil, err
	}
	for _, middleware := range slices.Backward(cfg.Middleware) {
		if middleware == nil {
			return nil, errorf(ErrInvalid, "a middleware is nil")
		}
		handler = middleware(handler)
	}
	watches := client.telemetry.newWatches(cfg.Queues)
	return &Consumer{client: client, handler: watches.wrap(handler), config: cfg, watches: watches}, nil
}

// Run handles messages until ctx ends. Then it stops reading, lets running handlers finish within
// the grace time, hands back the rest without spending an attempt, and returns nil.
//
// While Redis is away, Run waits for it. It returns an error only for what waiting cannot mend, such
// as a wrong password.
func (c *Consumer) Run(ctx context.Context) error {
	if err := c.client.awaitRedis(ctx); err != nil || ctx.Err() != nil {
		return err
	}
	// Handlers and settling outlive ctx, so they get only its values.
	background, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	s := &session{
		Consumer: c, name: newConsumerName(), wake: make(chan struct{}, 1),
		handlerContext: context.WithoutCancel(ctx), background: background,
		workers: newWorkers(),
	}
	defer s.workers.dismiss()
	f := newFetcher(s)
	defer c.client.store.ListenToQueues(c.config.Queues, f.hear)()

	err := f.run(ctx)
	s.drain(f.allSources())
	return err
}

// A session is one Run of a consumer. A fetcher reads entries for it, a task runs the handler for
// each, and the source that an entry came from renews its lease and settles it.
type session struct {
	*Consumer
	name           string
	handlerContext context.Context //nolint:containedctx // Lives exactly as long as the session.
	background     context.Context //nolint:containedctx // Likewise, and ends its calls to Redis.

	// starting is held while a read's handlers start. Results wait for it, so that they reach Redis
	// just after the next read, and are settled while this process works on that.
	starting sync.Mutex

	workers *workers
	running atomic.Int64  // handlers
	wake    chan struct{} // tells the fetcher, and then drain, to look again
}

// newConsumerName is new at each start, so that no process can settle what another has read.
func newConsumerName() string {
	host, _ := os.Hostname()
	return fmt.Sprintf("%s-%d-%s", strings.ReplaceAll(host, " ", "-"), os.Getpid(), store.NewNonce())
}

// letQuickHandlersFinish yields for as long as that lets handlers finish, which makes the next read
// and the next batch of results full ones. It waits for nothing.
func (s *session) letQuickHandlersFinish() {
	s.workers.awaitStarts()
	for before, fruitless := s.running.Load(), 0; before > 0 && fruitless < 8; {
		runtime.Gosched()
		after := s.running.Load()
		if fruitless++; after < before {
			before, fruitless = after, 0
		}
	}
}

// signal wakes whoever waits on a channel with room for one, now or when they next do.
func signal(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

// How long handlers get to notice that their contexts have ended, and Redis to take the results.
const (
	interruptTime = 500 * time.Millisecond
	settleTime    = time.Second
)

// drain ends the session once the fetcher has stopped.
func (s *session) drain(sources []*source) {
	idle := func() bool { return s.running.Load() == 0 }
	if !idle() {
		s.client.log.Info("stopping: waiting for the handlers that are running", "count", s.running.Load(), "grace", max(s.config.Grace, 0))
	}
	if !s.await(s.config.Grace, idle) {
		for _, source := range sources {
			source.interruptAll()
		}
		s.await(interruptTime, idle)
	}

	ctx, cancel := context.WithTimeout(s.background, settleTime)
	defer cancel()
	for _, source := range sources {
		source.handBack(ctx)
	}
	settled := s.await(settleTime, func() bool { return !slices.ContainsFunc(sources, (*source).busy) })
	if !settled {
		s.client.log.Warn("Redis did not take the last results: those messages run again when their leases end")
	}
	for _, source := range sources {
		source.close(ctx)
	}
}

func (s *session) await(limit time.Duration, condition func() bool) bool {
	timeout := time.After(limit)
	for !condition() {
		select {
		case <-s.wake:
		case <-timeout:
			return condition()
		}
	}
	return true
}
