package mq

import (
	"context"
	"testing"

	"github.com/redis/go-redis/v9"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/duestream/duestream/common/internal/observe"
	"github.com/duestream/duestream/common/internal/redistest"
	"github.com/duestream/duestream/common/internal/store"
)

// The binaries pass a provider that records nothing, so that must be as free as none.
func TestTelemetryThatIsOffAllocatesNothing(t *testing.T) {
	rdb := redistest.Connect(t, &redis.Options{}) // It is never called.
	for _, provider := range []trace.TracerProvider{nil, noop.NewTracerProvider()} {
		client, err := New(rdb, Config{TracerProvider: provider})
		if err != nil {
			t.Fatal(err)
		}
		consumer, err := NewConsumer(client, func(context.Context, *Delivery) error { return nil }, ConsumerConfig{Queues: []string{"q"}})
		if err != nil {
			t.Fatal(err)
		}
		headers := map[string]string{"tenant": "a"}
		messages, receipts := []Message{{Queue: "q", Headers: headers}}, make([]Receipt, 1)
		delivery, entry := &Delivery{Queue: "q", Headers: headers, followUps: messages}, &store.Entry{}
		entry.Headers = headers
		allocations := testing.AllocsPerRun(1000, func() {
			ctx, record := client.recordSend(t.Context(), messages)
			withTrace(record.carrier, messages)
			record.end(ctx, receipts, consumer.call(ctx, delivery, entry))
			consumer.config.Attempts.CountSettled(ctx, "q", &observe.SettledCounts{})
		})
		if allocations != 0 {
			t.Errorf("with provider %T, a message costs %v allocations", provider, allocations)
		}
	}
}
