package mq

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/duestream/duestream/common/internal/store"
)

// handlerFault is how a handler failed. Unlike its error, it is one of a few.
type handlerFault int

const (
	noFault handlerFault = iota
	faultError
	faultPermanent
	faultTimeout
	faultInterrupted
	faultPanic
)

var faultNames = [...]string{"", "error", "rejected", "timeout", "interrupted", "panic"}

// attemptOutcome is what Redis made of an attempt's result.
type attemptOutcome int

const (
	outcomeHandled attemptOutcome = iota
	outcomeRetried
	outcomeSnoozed
	outcomeDied
	outcomeReturned
	outcomeCancelled
	outcomeLost
)

var outcomeNames = [...]string{"handled", "retried", "snoozed", "died", "returned", "cancelled", "lease_lost"}

// A watch is the telemetry of one queue of a consumer, with all that can be worked out beforehand.
type watch struct {
	*telemetry
	spanName    string
	spanOptions []trace.SpanStartOption
	queue       labels
	faults      [len(faultNames)]labels
	outcomes    [len(outcomeNames)]labels
}

// watches are by queue. A consumer has none if telemetry is off.
type watches map[string]*watch

func (t *telemetry) newWatches(queues []string) watches {
	if t.off() {
		return nil
	}
	all := watches{}
	for _, queue := range queues {
		w := &watch{telemetry: t, spanName: "process " + queue, queue: newLabels(queueLabel.String(queue))}
		w.spanOptions = []trace.SpanStartOption{trace.WithSpanKind(trace.SpanKindConsumer), trace.WithAttributes(describeOperation("process", queue, "")...)}
		for i, name := range faultNames {
			w.faults[i] = newLabels(describeOperation("process", queue, name)...)
		}
		for i, name := range outcomeNames {
			w.outcomes[i] = newLabels(queueLabel.String(queue), outcomeLabel.String(name))
			if t.meters != nil {
				t.meters.attempts.Add(context.Background(), 0, w.outcomes[i].add...) // A rate misses the first of a series.
			}
		}
		all[queue] = w
	}
	return all
}

func (all watches) wrap(handler Handler) Handler {
	if all == nil {
		return handler
	}
	return func(ctx context.Context, delivery *Delivery) error {
		return all[delivery.Queue].run(ctx, handler, delivery)
	}
}

var errNoReturn = errors.New("the handler panicked")

func (w *watch) run(ctx context.Context, handler Handler, delivery *Delivery) error {
	var span trace.Span
	if w.propagates {
		ctx, span = w.continueTrace(ctx, delivery)
	}
	var start time.Time
	if w.meters != nil {
		start = time.Now()
		w.meters.consumed.Add(ctx, 1, w.faults[noFault].add...)
		w.meters.lateness.Record(ctx, max(start.Sub(delivery.DueAt), 0).Seconds(), w.queue.record...)
	}
	fault, err := faultPanic, errNoReturn
	defer func() {
		if w.meters != nil {
			recordSince(ctx, w.meters.handling, start, w.faults[fault])
		}
		if span == nil {
			return
		}
		if fault != noFault {
			markFailed(span, faultNames[fault], err)
		}
		span.End()
	}()
	err = handler(ctx, delivery)
	if fault = faultOf(ctx, err); w.propagates && len(delivery.followUps) > 0 {
		newStamp(ctx).apply(delivery.followUps)
	}
	return err
}

// continueTrace makes an attempt part of the trace that sent its message, however long ago, so that
// whatever the handler calls has the sender's trace id. The span is nil without a tracer.
func (w *watch) continueTrace(ctx context.Context, delivery *Delivery) (context.Context, trace.Span) {
	sender := traceOf(delivery.Headers)
	// A span around Run is no parent: it would gather every message of the process in one trace.
	if sender.IsValid() || trace.SpanContextFromContext(ctx).IsValid() {
		ctx = trace.ContextWithSpanContext(ctx, sender)
	}
	if w.tracer == nil {
		return ctx, nil
	}
	ctx, span := w.tracer.Start(ctx, w.spanName, w.spanOptions...)
	if span.IsRecording() {
		span.SetAttributes(withoutEmpty(idAttribute.String(delivery.ID), attemptAttribute.Int(delivery.Attempt),
			keyAttribute.String(delivery.Key), kindAttribute.String(delivery.Kind))...)
		if sender.IsValid() {
			span.AddLink(trace.Link{SpanContext: sender})
		}
	}
	return ctx, span
}

func faultOf(ctx context.Context, err error) handlerFault {
	if err == nil {
		return noFault
	}
	_, snoozed := errors.AsType[*SnoozeError](err)
	_, permanent := errors.AsType[*PermanentError](err)
	switch {
	case snoozed:
		return noFault
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return faultTimeout
	case ctx.Err() != nil:
		return faultInterrupted
	case permanent:
		return faultPermanent
	}
	return faultError
}

// countSettled counts the outcomes of a batch of one queue.
func (all watches) countSettled(ctx context.Context, queue string, batch []*task) {
	w := all[queue]
	if w == nil || w.meters == nil {
		return
	}
	var counts [len(outcomeNames)]int64
	for _, t := range batch {
		counts[t.outcome()]++
	}
	for outcome, count := range counts {
		if count > 0 {
			w.meters.attempts.Add(ctx, count, w.outcomes[outcome].add...)
		}
	}
}

func (t *task) outcome() attemptOutcome {
	switch result := &t.result; {
	case result.Lost && errors.Is(context.Cause(&t.ctx), ErrCancelled):
		return outcomeCancelled
	case result.Lost:
		return outcomeLost
	case result.Died:
		return outcomeDied
	case result.Verdict == store.Handled:
		return outcomeHandled
	case result.Verdict == store.Snoozed:
		return outcomeSnoozed
	case result.Verdict == store.Failed:
		return outcomeRetried
	}
	return outcomeReturned
}
