package mq

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"go.opentelemetry.io/otel/trace"
)

// A sending is one call of Send or SendBatch, as telemetry sees it. All its messages carry the one
// span, so those that were alike still are, and go to Redis as one append.
type sending struct {
	*telemetry
	span  trace.Span // nil without a tracer
	stamp stamp
	start time.Time
}

func (t *telemetry) startSend(ctx context.Context, messages []Message) (context.Context, sending) {
	s := sending{telemetry: t}
	if t.off() || len(messages) == 0 {
		return ctx, s
	}
	if t.meters != nil {
		s.start = time.Now()
	}
	if t.tracer != nil {
		destination := sharedDestination(messages)
		ctx, s.span = t.tracer.Start(ctx, strings.TrimSpace("send "+destination),
			trace.WithSpanKind(trace.SpanKindProducer), trace.WithAttributes(describeOperation("send", destination, "")...))
		for i := 0; i < len(messages) && s.span.IsRecording(); i++ {
			if own := traceOf(messages[i].Headers); own.IsValid() {
				s.span.AddLink(trace.Link{SpanContext: own})
			}
		}
	}
	if t.propagates {
		s.stamp = newStamp(ctx)
	}
	return ctx, s
}

// sharedDestination is empty unless all the messages go to one queue or topic, with a proper name.
func sharedDestination(messages []Message) string {
	first := &messages[0]
	for i := range messages {
		if messages[i].Queue != first.Queue || messages[i].Topic != first.Topic {
			return ""
		}
	}
	if first.checkDestination() != nil {
		return ""
	}
	return first.Queue + first.Topic
}

// stamped returns messages that carry the span, and leaves the caller's as they are.
func (s sending) stamped(messages []Message) []Message {
	if s.stamp != nil {
		messages = slices.Clone(messages)
		s.stamp.apply(messages)
	}
	return messages
}

func (s sending) end(ctx context.Context, receipts []Receipt, err error) {
	if s.meters != nil && len(receipts) > 0 {
		s.meters.countSent(ctx, receipts)
		queue := receipts[0].Queue
		if slices.ContainsFunc(receipts, func(r Receipt) bool { return r.Queue != queue }) {
			queue = ""
		}
		recordSince(ctx, s.meters.sending, s.start, s.meters.sendLabels.of(queue, sendErrorType(err)))
	}
	if s.span == nil {
		return
	}
	if r := &receipts[0]; len(receipts) > 1 {
		s.span.SetAttributes(batchSizeAttribute.Int(len(receipts)))
	} else if err == nil && s.span.IsRecording() {
		s.span.SetAttributes(withoutEmpty(idAttribute.String(r.ID), keyAttribute.String(r.Key), outcomeAttribute.String(string(r.Outcome)))...)
	}
	if err != nil {
		markFailed(s.span, sendErrorType(err), err)
	}
	s.span.End()
}

// countSent counts a topic's copies under their queues, since the name of a topic often has an id in it.
func (m *meters) countSent(ctx context.Context, receipts []Receipt) {
	for len(receipts) > 0 {
		first, run := &receipts[0], 1
		if first.Copies != nil {
			m.countSent(ctx, first.Copies)
		} else {
			for first.Err == nil && run < len(receipts) && receipts[run].Err == nil && receipts[run].Queue == first.Queue {
				run++
			}
			m.sent.Add(ctx, int64(run), m.sendLabels.of(first.Queue, sendErrorType(first.Err)).add...)
		}
		receipts = receipts[run:]
	}
}

func sendErrorType(err error) string {
	switch {
	case err == nil:
		return ""
	case errors.Is(err, ErrFull):
		return "full"
	case errors.Is(err, ErrNoRoute):
		return "no_route"
	case errors.Is(err, ErrInvalid):
		return "invalid"
	case errors.Is(err, ErrUnavailable):
		return "unavailable"
	case errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		return "interrupted"
	}
	return "other"
}

// Whoever can send can make up queues, so only the first that a client sends to get labels of their own.
const (
	maxSendLabels = 200
	otherQueues   = "(other)" // No queue can have this name.
)

type sendLabels struct {
	mu     sync.RWMutex
	queues map[string]bool
	cache  map[[2]string]labels // by queue and type of error
}

func (l *sendLabels) of(queue, errorType string) labels {
	l.mu.RLock()
	if len(l.queues) == maxSendLabels && !l.queues[queue] && queue != "" {
		queue = otherQueues
	}
	found, cached := l.cache[[2]string{queue, errorType}]
	l.mu.RUnlock()
	if cached {
		return found
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	if l.cache == nil {
		l.queues, l.cache = map[string]bool{}, map[[2]string]labels{}
	}
	switch {
	case queue == "" || l.queues[queue]:
	case len(l.queues) == maxSendLabels || checkQueueName(queue) != nil:
		queue = otherQueues
	default:
		queue = strings.Clone(queue) // It may be a small part of a large request.
		l.queues[queue] = true
	}
	key := [2]string{queue, errorType}
	if found, cached = l.cache[key]; !cached {
		found = newLabels(describeOperation("send", queue, errorType)...)
		l.cache[key] = found
	}
	return found
}
