package mq

import (
	"context"
	"testing"

	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"
)

// The binaries pass a provider that records nothing, so that must be as free as none.
func TestTelemetryThatIsOffAllocatesNothing(t *testing.T) {
	for _, provider := range []trace.TracerProvider{nil, noop.NewTracerProvider()} {
		off, err := newTelemetry(provider, nil)
		if err != nil {
			t.Fatal(err)
		}
		watches := off.newWatches([]string{"q"})
		handler := watches.wrap(func(context.Context, *Delivery) error { return nil })
		headers := map[string]string{"tenant": "a"}
		messages, receipts := []Message{{Queue: "q", Headers: headers}}, make([]Receipt, 1)
		delivery := &Delivery{Queue: "q", Headers: headers, followUps: messages}
		allocations := testing.AllocsPerRun(1000, func() {
			ctx, sending := off.startSend(t.Context(), messages)
			sending.stamped(messages)
			sending.end(ctx, receipts, handler(ctx, delivery))
			watches.countSettled(ctx, "q", nil)
		})
		if allocations != 0 {
			t.Errorf("with provider %T, a message costs %v allocations", provider, allocations)
		}
	}
}
