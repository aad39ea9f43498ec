package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/duestream/duestream/common/mq"
	"github.com/duestream/duestream/integration/bench/measure"
	"github.com/duestream/duestream/integration/harness/mailtest"
)

const (
	mailUsers   = 10_000
	mailEvery   = 10 * time.Second
	mailLatency = 50 * time.Millisecond
	// loopSample is how many checks stand for a pass of the one-by-one loop.
	loopSample = 200
)

// A mailBench runs one build's programs on the mail section of a config file.
type mailBench struct {
	folder, programs string
	rdb              *redis.Client
}

// mailFigures are in seconds, but for the connections.
type mailFigures struct {
	p99, loopP99, firstTenth, lastTenth    float64
	fewConnections, connections, poolsHold float64
}

// mail measures each version of duestream once.
func (b *bench) mail(ctx context.Context, out io.Writer) error {
	users := b.scale.Of(mailUsers)
	t, targets := &table{header: []string{fmt.Sprintf("Mail reminders, %d mailboxes", users)}}, newTargets()
	var measured []mailFigures
	for _, c := range b.columns {
		if c.system != measure.Duestream {
			continue
		}
		log.Print("mail: ", c.name)
		f, err := b.measureMail(ctx, c, users)
		if err != nil {
			return fmt.Errorf("mail: %s: %w", c.name, err)
		}
		t.header, measured = append(t.header, c.name), append(measured, f)
		if c.isCurrent() {
			apart := 100 * math.Abs(f.firstTenth-f.lastTenth) / min(f.firstTenth, f.lastTenth)
			targets.judge("p99 from arrival to reminder", seconds, target{itself, 1.2 * mailEvery.Seconds()}, f.p99)
			targets.judge("mean waits of the first and last tenth, apart", percent, target{itself, 10}, apart)
			targets.judge("most Redis connections, against the pools of 4 processes", number, target{itself, f.poolsHold}, f.connections)
		}
	}
	if len(measured) == 0 {
		return nil
	}

	t.header = append(t.header, "To "+b.against)
	add := func(work string, u unit, figure func(mailFigures) float64) {
		cells, ratio := []string{work}, math.NaN()
		for _, f := range measured {
			cells = append(cells, u.show(figure(f)))
		}
		if len(measured) == 2 {
			ratio = divide(figure(measured[0]), figure(measured[1]))
		}
		t.add(append(cells, times.show(ratio))...)
	}
	add("p99 from arrival to reminder", seconds, func(f mailFigures) float64 { return f.p99 })
	add("p99 of a loop, from a sample", seconds, func(f mailFigures) float64 { return f.loopP99 })
	add("mean wait, first tenth of the roster", seconds, func(f mailFigures) float64 { return f.firstTenth })
	add("mean wait, last tenth of the roster", seconds, func(f mailFigures) float64 { return f.lastTenth })
	add("most Redis connections", number, func(f mailFigures) float64 { return f.connections })
	add("most Redis connections, with a tenth of the users", number, func(f mailFigures) float64 { return f.fewConnections })
	t.print(out)
	targets.print(out)
	return nil
}

func (b *bench) measureMail(ctx context.Context, c *column, users int) (mailFigures, error) {
	ctx, cancel := context.WithTimeout(ctx, b.timeout)
	defer cancel()
	rdb, stop, err := startRedis(ctx)
	if err != nil {
		return mailFigures{}, err
	}
	defer stop()
	m := &mailBench{folder: b.folder, programs: c.build.programs, rdb: rdb}
	check, err := m.timeLoop(ctx)
	if err != nil {
		return mailFigures{}, err
	}
	small, err := m.timeReminders(ctx, users/10)
	if err != nil {
		return mailFigures{}, err
	}
	full, err := m.timeReminders(ctx, users)
	if err != nil {
		return mailFigures{}, err
	}
	return mailFigures{
		p99: slices.Sorted(slices.Values(full.waits))[users*99/100], loopP99: 0.99 * check.Seconds() * float64(users),
		firstTenth: mean(full.waits[:users/10]), lastTenth: mean(full.waits[users-users/10:]),
		fewConnections: float64(small.connections), connections: float64(full.connections),
		// A client opens connections as its calls overlap, up to the size of its pool.
		poolsHold: float64(4 * (rdb.Options().PoolSize + 1)),
	}, nil
}

func mean(values []float64) (mean float64) {
	for _, value := range values {
		mean += value / float64(len(values))
	}
	return mean
}

func until(ctx context.Context, condition func() bool) error {
	for !condition() && ctx.Err() == nil {
		time.Sleep(50 * time.Millisecond)
	}
	return ctx.Err()
}

// timeLoop has one handler check mailboxes back to back, and returns how long a check takes.
func (b *mailBench) timeLoop(ctx context.Context) (time.Duration, error) {
	p, err := b.openPostOffice(ctx, loopSample, 1, "every: 10ms, concurrency: 1")
	defer p.close()
	if err != nil {
		return 0, err
	}
	if err := until(ctx, func() bool { return p.graph.Requests() > 0 }); err != nil {
		return 0, err
	}
	start, before := time.Now(), p.graph.Requests()
	err = until(ctx, func() bool { return p.graph.Requests() >= before+loopSample })
	return time.Since(start) / time.Duration(max(p.graph.Requests()-before, 1)), err
}

type mailRun struct {
	waits       []float64 // in seconds, in the order of the roster
	connections int
}

// timeReminders gives each user one mail, at a random moment of two intervals.
func (b *mailBench) timeReminders(ctx context.Context, users int) (run mailRun, err error) {
	p, err := b.openPostOffice(ctx, users, 2, "every: "+mailEvery.String())
	defer p.close()
	if err != nil {
		return run, err
	}
	client, err := mq.New(b.rdb, mq.Config{})
	if err != nil {
		return run, err
	}
	countConnections := func() {
		connected, _ := strconv.Atoi(b.rdb.InfoMap(ctx, "clients").Item("Clients", "connected_clients"))
		run.connections = max(run.connections, connected-int(b.rdb.PoolStats().TotalConns))
	}
	for i := range users {
		err := until(ctx, func() bool { _, err := client.Checkpoint(ctx, "mail.checks", userName(i)); return err == nil })
		if err != nil {
			return run, fmt.Errorf("waiting for the first checks: %w", err)
		}
	}

	arrivals, start := make([]time.Time, users), time.Now().Add(time.Second)
	for n, i := range rand.Perm(users) {
		time.Sleep(time.Until(start.Add(2 * mailEvery * time.Duration(n) / time.Duration(users))))
		arrivals[i] = time.Now()
		p.graph.Deliver(userName(i), mailtest.Message{Subject: "hello"})
		if n%100 == 0 {
			countConnections()
		}
	}
	err = until(ctx, func() bool {
		countConnections()
		p.mu.Lock()
		defer p.mu.Unlock()
		return len(p.reminded) >= users
	})
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, arrival := range arrivals {
		if times := p.reminded[userName(i)]; len(times) != 1 {
			return run, errors.Join(fmt.Errorf("%s had %d reminders", userName(i), len(times)), err)
		}
		run.waits = append(run.waits, p.reminded[userName(i)][0].Sub(arrival).Seconds())
	}
	return run, nil
}
