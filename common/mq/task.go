package mq

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/duestream/duestream/common/internal/store"
)

// A task is one attempt, from the read until it is settled.
type task struct {
	source   *source
	entry    *store.Entry
	delivery Delivery
	ctx      context.Context //nolint:containedctx // The handler's, which others must be able to end.
	cancel   context.CancelCauseFunc
	deadline time.Time // zero for none

	// The source's lock guards these until finished is true.
	finished bool
	result   store.Result
}

func newTasks(s *source, entries []store.Entry) []*task {
	var deadline time.Time
	if s.config.Timeout > 0 {
		deadline = time.Now().Add(s.config.Timeout)
	}
	tasks := make([]*task, len(entries))
	for i := range entries {
		entry := &entries[i]
		t := &task{source: s, entry: entry, deadline: deadline, delivery: Delivery{
			ID: entry.ID, Queue: s.shard.Queue, Key: entry.Key, Kind: entry.Kind, Body: entry.Body, Headers: entry.Headers,
			Attempt: entry.Spent + 1, DueAt: instant(entry.Due),
		}}
		t.ctx, t.cancel = context.WithCancelCause(s.handlerContext)
		tasks[i] = t
	}
	return tasks
}

func (t *task) timedOut() bool { return !t.deadline.IsZero() && !time.Now().Before(t.deadline) }

func (t *task) timeoutError(err error) error {
	return fmt.Errorf("timed out after %v: %w", t.source.config.Timeout, err)
}

// run calls the handler, and queues its result however it ends.
func (t *task) run() {
	s, ctx := t.source, t.ctx
	if !t.deadline.IsZero() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, t.deadline)
		defer cancel()
	}
	result := store.Result{Verdict: store.Failed, Error: errGoexit.Error()}
	defer func() {
		if value := recover(); value != nil {
			result.Error = errorText(fmt.Errorf("panic: %v", value))
			s.client.log.Error("handler panicked", "queue", s.shard.Queue, "id", t.entry.ID, "panic", value, "stack", string(debug.Stack()))
		}
		result.Entry = t.entry
		s.queueResult(t, result)
		t.cancel(nil)
		s.running.Add(-1)
		signal(s.wake)
	}()
	result = t.judge(s.handler(ctx, &t.delivery))
}

// judge says what a handler's return value means for its message.
func (t *task) judge(err error) store.Result {
	if err == nil {
		return store.Result{Verdict: store.Handled}
	}
	if snooze, ok := errors.AsType[*SnoozeError](err); ok {
		return store.Result{Verdict: store.Snoozed, Delay: clampDelay(snooze.Delay)}
	}
	if t.timedOut() {
		err = t.timeoutError(err)
	} else if errors.Is(context.Cause(t.ctx), ErrShutdown) {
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
	result := store.Result{Entry: t.entry, Verdict: verdict}
	if err != nil {
		result.Error = errorText(err)
	}
	t.source.queueResult(t, result)
}
