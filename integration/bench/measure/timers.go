package measure

import (
	"context"
	"errors"
	"time"
)

// These scenarios send, cancel and fire timers as fast as they go.

// Delays, in milliseconds.
const (
	distant = 3_600_000
	soon    = 50
)

// timerOneCaller sends a fifth as many as the others, which still takes as long as they do.
func (t *trial) timerOneCaller(ctx context.Context) error {
	l := load{Count: t.Count / 5, Callers: 1, Batch: 1, Keyed: true, Delay: distant}
	if err := t.sendTimed(ctx, SendRate, l); err != nil {
		return err
	}
	return t.expect(ctx, census{Scheduled: l.Count})
}

func (t *trial) timerManyCallers(ctx context.Context) error {
	err := t.weigh(ctx, func() error {
		return t.sendTimed(ctx, SendRate, load{Count: t.Count, Callers: 64, Batch: 1, Keyed: true, Delay: distant})
	})
	if err != nil {
		return err
	}
	return t.expect(ctx, census{Scheduled: t.Count})
}

// timerCancel cancels each timer once it is sent, as for an order that is paid.
func (t *trial) timerCancel(ctx context.Context) error {
	err := t.sendTimed(ctx, SendRate, load{Count: t.Count, Callers: 64, Batch: 1, Keyed: true, Delay: distant, Cancel: true})
	if err != nil {
		return err
	}
	return t.expect(ctx, census{})
}

// timerFire times short timers from the first send to the last handler call.
func (t *trial) timerFire(ctx context.Context) error {
	w := work{Count: t.Count, Handlers: 100}
	var sent span
	calls, err := t.consumeBeside(ctx, w, func(ctx context.Context) (err error) {
		time.Sleep(connectTime)
		sent, err = t.system.send(ctx, load{Count: t.Count, Callers: 64, Batch: 1, Keyed: true, Delay: soon})
		return err
	})
	if err != nil {
		return err
	}
	if err := t.account(ctx, w, calls); err != nil {
		return err
	}
	t.figures[DrainRate] = untilLast(sent.Start, calls).rate(t.Count)
	return nil
}

// timerRetry has half as many messages as the others, and so as many handler calls.
func (t *trial) timerRetry(ctx context.Context) error {
	count := t.Count / 2
	if _, err := t.system.send(ctx, load{Count: count, Callers: 1, Batch: batchSize, Keyed: true, Retried: true}); err != nil {
		return err
	}
	return t.drainTimed(ctx, DrainRate, work{Count: count, Handlers: 100, FailOnce: true})
}

// backlog times, from the instant that they are all due, messages that were sent well before it.
func (t *trial) backlog(ctx context.Context) error {
	// Time enough to send them. Waiting for the slowest system's sake would only lengthen the run.
	perSecond := map[System]time.Duration{Duestream: 25_000, Asynq: 10_000, AsynqQuick: 10_000, BullMQ: 5000}[t.System]
	sendTime := t.System.headStart() + time.Duration(t.Count)*time.Second/perSecond
	due := time.Now().Add(sendTime + 2*time.Second).Truncate(time.Second) // asynq knows only whole seconds.
	err := t.weigh(ctx, func() error {
		_, err := t.system.send(ctx, load{Count: t.Count, Callers: 1, Batch: batchSize, FirstDue: due.UnixMilli()})
		return err
	})
	if err != nil {
		return err
	}
	w := work{Count: t.Count, Handlers: 100}
	calls, err := t.consumeBeside(ctx, w, func(context.Context) error {
		if time.Now().After(due) {
			return errors.New("the messages came due before their consumer had started")
		}
		return nil
	})
	if err != nil {
		return err
	}
	if err := t.account(ctx, w, calls); err != nil {
		return err
	}
	t.figures[DrainRate] = untilLast(due.UnixMicro(), calls).rate(t.Count)
	return nil
}
