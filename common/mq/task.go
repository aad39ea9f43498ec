package mq

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/duestream/duestream/common/internal/store"
)

// A task is one attempt, from the read until it is settled.
type task struct {
	source   *source
	queue    *store.Queue
	entry    *store.Entry
	delivery Delivery
	ctx      lazyContext // the handler's
	timeout  *timeout

	// The source's lock guards these until finished is true.
	finished bool
	result   store.Result
	// displaced means that its entry id was given out again. The source's lock guards it.
	displaced bool
}

// A timeout is the deadline that the tasks of one read share, which saves a timer for each.
type timeout struct {
	deadline time.Time // zero for none
	stop     context.CancelFunc
	tasks    atomic.Int64 // that have yet to finish
}

func newTasks(s *source, queue *store.Queue, entries []store.Entry) []task {
	ctx, shared := s.handlerContext, &timeout{stop: func() {}}
	if s.config.Timeout > 0 {
		shared.deadline = time.Now().Add(s.config.Timeout)
		ctx, shared.stop = context.WithDeadline(ctx, shared.deadline)
	}
	shared.tasks.Store(int64(len(entries)))
	tasks := make([]task, len(entries))
	for i := range tasks {
		t, entry := &tasks[i], &entries[i]
		t.source, t.queue, t.entry, t.timeout = s, queue, entry, shared
		t.delivery = Delivery{
			ID: entry.ID, Queue: s.shard.Queue, Key: entry.Key, Kind: entry.Kind, Body: entry.Body, Headers: entry.Headers,
			Topic: entry.Topic, Attempt: entry.Spent + 1, DueAt: instant(entry.Due), Checkpoint: entry.Checkpoint,
		}
		t.ctx.parent = ctx
	}
	return tasks
}

func (t *task) timedOut() bool {
	return !t.timeout.deadline.IsZero() && !time.Now().Before(t.timeout.deadline)
}

func (t *task) timeoutError(err error) error {
	return fmt.Errorf("timed out after %v: %w", t.source.config.Timeout, err)
}

// run calls the handler, and queues its result however it ends.
func (t *task) run() {
	s := t.source
	result := store.Result{Verdict: store.Failed, Error: errGoexit.Error()}
	defer func() {
		if value := recover(); value != nil {
			result.Error = errorText(fmt.Errorf("panic: %v", value))
			s.client.log.Error("handler panicked", "queue", s.shard.Queue, "id", t.entry.ID, "panic", value, "stack", string(debug.Stack()))
		}
		t.end(result)
		s.running.Add(-1)
		signal(s.wake)
	}()
	result = t.judge(s.handler(&t.ctx, &t.delivery))
}

// judge says what a handler's return value means for its message.
func (t *task) judge(err error) store.Result {
	if err == nil {
		return store.Result{Verdict: store.Handled, Commit: t.delivery.commit(t.queue, t.source.shard)}
	}
	if snooze, ok := errors.AsType[*SnoozeError](err); ok {
		return store.Result{Verdict: store.Snoozed, Delay: clampDelay(snooze.Delay), Commit: t.delivery.commit(t.queue, t.source.shard)}
	}
	if t.timedOut() {
		err = t.timeoutError(err)
	} else if errors.Is(context.Cause(&t.ctx), ErrShutdown) {
		return store.Result{Verdict: store.Returned}
	}
	result := store.Result{Verdict: store.Failed, Error: errorText(err)}
	if _, ok := errors.AsType[*PermanentError](err); ok {
		result.Verdict = store.Rejected
	} else if later, ok := errors.AsType[*RetryAfterError](err); ok {
		result.Delay = clampDelay(later.Delay)
	}
	return result
}

func clampDelay(delay time.Duration) *int64 { return new(millis(min(max(delay, 0), maxDelay))) }

// finish gives a result to a task whose handler was not called, or will not return.
func (t *task) finish(verdict store.Verdict, err error) {
	result := store.Result{Verdict: verdict}
	if err != nil {
		result.Error = errorText(err)
	}
	t.end(result)
}

func (t *task) end(result store.Result) {
	result.Entry = t.entry
	if !t.source.queueResult(t, result) {
		return
	}
	t.ctx.cancel(context.Canceled)
	if t.timeout.tasks.Add(-1) == 0 {
		t.timeout.stop()
	}
}
