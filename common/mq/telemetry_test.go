package mq_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"testing"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/duestream/duestream/common/mq"
)

const (
	callerTrace  = "4bf92f3577b34da6a3ce929d0e0e4736"
	callerSpan   = "00f067aa0ba902b7"
	callerParent = "00-" + callerTrace + "-" + callerSpan + "-01"
	otherTrace   = "0af7651916cd43dd8448eb211c80319c"
	otherParent  = "00-" + otherTrace + "-b7ad6b7169203331-01"
)

// observe gives the rig a client with telemetry.
func (r *rig) observe(tracers trace.TracerProvider, meters metric.MeterProvider) {
	r.Helper()
	var err error
	r.Client, err = mq.New(r.rdb, mq.Config{Logger: slog.New(slog.NewTextHandler(r.logs, nil)), TracerProvider: tracers, MeterProvider: meters})
	r.ok(err)
}

func (r *rig) recordSpans() *tracetest.SpanRecorder {
	r.Helper()
	recorder := tracetest.NewSpanRecorder()
	r.observe(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorder)), nil)
	return recorder
}

func (r *rig) callerContext() context.Context {
	return propagation.TraceContext{}.Extract(r.Context(), propagation.MapCarrier{"traceparent": callerParent, "tracestate": "shop=1"})
}

func (r *rig) sendTraced(message mq.Message) mq.Receipt {
	r.Helper()
	message.Queue = queue
	receipt, err := r.Send(r.callerContext(), message)
	r.ok(err)
	return receipt
}

func traceID(ctx context.Context) string { return trace.SpanContextFromContext(ctx).TraceID().String() }

func spanAttribute(span sdktrace.ReadOnlySpan, key attribute.Key) string {
	set := attribute.NewSet(span.Attributes()...)
	if value, found := set.Value(key); found {
		return fmt.Sprint(value.AsInterface())
	}
	return ""
}

func TestOneTraceSpansADelayRetriesAndAFollowUp(t *testing.T) {
	r := newRig(t)
	recorder := r.recordSpans()
	r.reap()
	headers := map[string]string{"tenant": "a"}
	sent := r.sendTraced(mq.Message{Key: "k", Kind: "first", Headers: headers, When: mq.After(1), Retry: quickRetries(3)})
	equal(r, headers, map[string]string{"tenant": "a"})
	r.consume(mq.ConsumerConfig{Queues: []string{queue, "next"}}, func(_ context.Context, d *mq.Delivery) error {
		switch {
		case d.Queue == "next":
			return nil
		case d.Attempt == 1:
			return errors.New("not \xff yet")
		case d.Attempt == 2:
			panic("boom")
		}
		return d.FollowUp(mq.Message{Queue: "next"})
	})
	r.waitFor("five spans", func() bool { return len(recorder.Ended()) == 5 })

	spans := recorder.Ended()
	names := map[string]string{callerSpan: "caller"}
	var got []string
	for _, span := range spans {
		name := strings.TrimSpace(span.Name() + " " + spanAttribute(span, "duestream.message.attempt"))
		names[span.SpanContext().SpanID().String()] = name
		got = append(got, fmt.Sprintf("%s|%s|under %s|%d links|%s|%s", name, span.SpanKind(), names[span.Parent().SpanID().String()],
			len(span.Links()), spanAttribute(span, "error.type"), span.Status().Description))
		equal(r, span.SpanContext().TraceID().String(), callerTrace)
		equal(r, span.SpanContext().TraceState().String(), "shop=1")
		equal(r, spanAttribute(span, "messaging.system"), "duestream")
	}
	equal(r, got, []string{
		"send q|producer|under caller|0 links||",
		"process q 1|consumer|under send q|1 links|error|not \uFFFD yet",
		"process q 2|consumer|under send q|1 links|panic|the handler panicked",
		"process q 3|consumer|under send q|1 links||",
		"process next 1|consumer|under process q 3|1 links||",
	})
	for _, span := range spans[:4] {
		equal(r, spanAttribute(span, "messaging.message.id"), sent.ID)
	}
}

func TestContextPassesThroughAClientThatRecordsNothing(t *testing.T) {
	r := newRig(t)
	r.observe(noop.NewTracerProvider(), nil)
	r.reap()
	r.configure(mq.QueueConfig{DeadLetterTo: "graveyard"})
	r.sendTraced(mq.Message{})
	calls, _ := r.intercept(mq.ConsumerConfig{Queues: []string{queue, "graveyard"}})
	want := map[string]string{"traceparent": callerParent, "tracestate": "shop=1"}

	first := receive(r, calls)
	equal(r, first.Headers, want)
	r.ok(first.FollowUp(mq.Message{Queue: queue}))
	first.result <- nil
	second := receive(r, calls)
	equal(r, second.Headers, want)
	second.result <- mq.Permanent(errors.New("no"))
	routed := receive(r, calls)
	equal(r, []string{routed.Queue, traceID(routed.ctx)}, []string{"graveyard", callerTrace})

	// An empty traceparent is how an endless chain leaves its trace.
	r.ok(routed.FollowUp(mq.Message{Queue: queue, Headers: map[string]string{"traceparent": ""}}))
	routed.result <- nil
	fresh := receive(r, calls)
	equal(r, trace.SpanContextFromContext(fresh.ctx).IsValid(), false)
	fresh.result <- nil

	r.xadd("body", "foreign", "Traceparent", otherParent)
	foreign := receive(r, calls)
	equal(r, traceID(foreign.ctx), otherTrace)
	foreign.result <- nil
}

func TestWithoutAProviderNoHeaderIsAdded(t *testing.T) {
	r := newRig(t)
	equal(r, r.get(r.sendTraced(mq.Message{}).ID).Headers, nil)
}

func TestASpanAroundRunIsNoParent(t *testing.T) {
	r := newRig(t)
	r.send(mq.Message{Headers: map[string]string{"traceparent": "garbage"}})
	r.recordSpans()
	ctx, stop := context.WithCancel(r.callerContext())
	var inHandler trace.SpanContext
	consumer, err := mq.NewConsumer(r.Client, func(ctx context.Context, _ *mq.Delivery) error {
		inHandler = trace.SpanContextFromContext(ctx)
		stop()
		return nil
	}, mq.ConsumerConfig{Queues: []string{queue}})
	r.ok(err)
	r.ok(consumer.Run(ctx))
	equal(r, inHandler.IsValid() && inHandler.TraceID().String() != callerTrace, true)
}

func TestABatchSharesOneSpanAndAMessageKeepsItsOwnContext(t *testing.T) {
	r := newRig(t)
	recorder := r.recordSpans()
	messages := slices.Repeat([]mq.Message{{Queue: queue}}, 1500)
	messages[1499].Headers = map[string]string{"traceparent": otherParent}
	receipts, err := r.SendBatch(r.callerContext(), messages)
	r.ok(err)
	equal(r, messages[0].Headers, nil)
	equal(r, len(recorder.Ended()), 1)
	span := recorder.Ended()[0]
	equal(r, spanAttribute(span, "messaging.batch.message_count"), "1500")
	equal(r, span.Links()[0].SpanContext.TraceID().String(), otherTrace)
	for _, i := range []int{0, 1498} {
		equal(r, r.get(receipts[i].ID).Headers["traceparent"], "00-"+callerTrace+"-"+span.SpanContext().SpanID().String()+"-01")
	}
	equal(r, r.get(receipts[1499].ID).Headers, messages[1499].Headers)
	// The messages of one append share the end of their IDs.
	nonce := func(i int) string { return receipts[i].ID[strings.LastIndex(receipts[i].ID, "-"):] }
	equal(r, nonce(0), nonce(1))

	_, err = r.SendBatch(r.Context(), nil)
	r.ok(err)
	_, err = r.Send(r.Context(), mq.Message{Queue: "no \xff name"})
	r.fails(err, mq.ErrInvalid, "queue name")
	refused := recorder.Ended()[1]
	equal(r, []any{refused.Name(), refused.Status().Code, spanAttribute(refused, "error.type")}, []any{"send", codes.Error, "invalid"})
}

func TestContextGivesWayToAMessagesOwnHeaders(t *testing.T) {
	r := newRig(t)
	r.observe(noop.NewTracerProvider(), nil)
	many := func(count int) map[string]string {
		headers := map[string]string{}
		for i := range count {
			headers[fmt.Sprint(i)] = "v"
		}
		return headers
	}
	large := func(room int) map[string]string { return map[string]string{"h": strings.Repeat("v", 16<<10-1-room)} }
	parent := map[string]string{"traceparent": callerParent}
	for _, c := range []struct{ own, added map[string]string }{
		{many(62), map[string]string{"traceparent": callerParent, "tracestate": "shop=1"}},
		{many(63), parent},
		{many(64), nil},
		{large(66), parent},
		{large(65), nil},
	} {
		want := maps.Clone(c.own)
		maps.Copy(want, c.added)
		equal(r, r.get(r.sendTraced(mq.Message{Headers: c.own}).ID).Headers, want)
	}
}
