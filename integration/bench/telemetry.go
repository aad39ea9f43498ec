package main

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
		send, drain *row
		config      mq.Config
	}{
		{sendUnobserved, drainUnobserved, mq.Config{}},
		{sendMetered, drainMetered, mq.Config{MeterProvider: meters}},
		{sendTraced, drainTraced, mq.Config{MeterProvider: meters, TracerProvider: tracers}},
	} {
		if err := t.rdb.FlushAll(ctx).Err(); err != nil {
			return err
		}
		runtime.GC()
		observed := &trial{bench: t.bench, system: duestream{addr: t.rdb.Options().Addr, config: variant.config}}
		if err := observed.send(ctx, variant.send, load{Count: *count, Callers: 64, Batch: 1}); err != nil {
			return err
		}
		if err := observed.drainTimed(ctx, variant.drain, 100); err != nil {
			return err
		}
	}

	var collected metricdata.ResourceMetrics
	if err := errors.Join(reader.Collect(ctx, &collected), meters.Shutdown(ctx), tracers.Shutdown(ctx)); err != nil {
		return err
	}
	if spans.Load() < 2*int64(*count) || len(collected.ScopeMetrics) == 0 {
		return fmt.Errorf("it was not all on: %d spans for %d messages, and metrics of %d scopes", spans.Load(), *count, len(collected.ScopeMetrics))
	}
	return nil
}
