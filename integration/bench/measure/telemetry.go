package measure

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync/atomic"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/duestream/duestream/common/mq"
)

// A spanCounter is an exporter that discards spans.
type spanCounter struct{ atomic.Int64 }

func (c *spanCounter) ExportSpans(_ context.Context, spans []sdktrace.ReadOnlySpan) error {
	c.Add(int64(len(spans)))
	return nil
}

func (*spanCounter) Shutdown(context.Context) error { return nil }

// telemetry sends and drains with it off, with metrics, and with metrics and traces, back to back.
func (t *trial) telemetry(ctx context.Context) error {
	var spans spanCounter
	// By default the processor would drop the spans that it has no room for.
	tracers := sdktrace.NewTracerProvider(sdktrace.WithSampler(sdktrace.AlwaysSample()), sdktrace.WithBatcher(&spans, sdktrace.WithBlocking()))
	reader := sdkmetric.NewManualReader()
	meters := sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))
	for _, variant := range []struct {
		send, drain Figure
		config      mq.Config
	}{
		// The first pass is overwritten, so that warming up does not count against telemetry being off.
		{SendRate, DrainRate, mq.Config{}},
		{SendRate, DrainRate, mq.Config{}},
		{MeteredSendRate, MeteredDrainRate, mq.Config{MeterProvider: meters}},
		{TracedSendRate, TracedDrainRate, mq.Config{MeterProvider: meters, TracerProvider: tracers}},
	} {
		if err := t.rdb.FlushAll(ctx).Err(); err != nil {
			return err
		}
		runtime.GC()
		t.system = duestream{addr: t.Addr, config: variant.config}
		if err := t.sendTimed(ctx, variant.send, load{Count: t.Count, Callers: 64, Batch: 1}); err != nil {
			return err
		}
		if err := t.drainTimed(ctx, variant.drain, work{Count: t.Count, Handlers: 100}); err != nil {
			return err
		}
	}

	var collected metricdata.ResourceMetrics
	if err := errors.Join(reader.Collect(ctx, &collected), meters.Shutdown(ctx), tracers.Shutdown(ctx)); err != nil {
		return err
	}
	if spans.Load() < 2*int64(t.Count) || len(collected.ScopeMetrics) == 0 {
		return fmt.Errorf("it was not all on: %d spans for %d messages, and metrics of %d scopes", spans.Load(), t.Count, len(collected.ScopeMetrics))
	}
	return nil
}
