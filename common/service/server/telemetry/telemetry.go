// Package telemetry sets up the OpenTelemetry SDK from the standard OTEL_* variables.
package telemetry

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/otel/attribute"
	otelprometheus "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/metric"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/duestream/duestream/common/service/cli/cliapp"
)

// Options say what a command wants.
type Options struct {
	Binary string
	// Prometheus keeps metrics for scraping, whatever the variables say.
	Prometheus bool
	// TracesOnly is for a command so brief that each run would leave series of one point.
	TracesOnly bool
}

// Providers are the telemetry of a process.
type Providers struct {
	// Meters is nil if nothing would read the metrics.
	Meters metric.MeterProvider
	// Prometheus is the handler of /metrics, if that was asked for.
	Prometheus http.Handler

	tracers   trace.TracerProvider
	errorLog  *errorLog
	shutdowns []func(context.Context) error
}

// Start gives env a client that records what the variables ask for, and passes on trace context in
// any case. A wrong variable costs its signal and a warning, and never the work.
func Start(ctx context.Context, env *cliapp.Env, options Options) (*Providers, error) {
	p := &Providers{tracers: noop.NewTracerProvider(), errorLog: installErrorLog(env.Log)}
	spans, err := newExporter(ctx, traces, newSpanExporter)
	if err != nil {
		env.Log.Warn("not exporting traces", "error", p.errorLog.redact(err))
	}
	if spans != nil {
		provider := sdktrace.NewTracerProvider(sdktrace.WithBatcher(spans), sdktrace.WithResource(p.describe(ctx, env, options.Binary)))
		p.tracers, p.shutdowns = provider, append(p.shutdowns, provider.Shutdown)
	}
	if !options.TracesOnly {
		if err := p.startMetrics(ctx, env, options); err != nil {
			return nil, err
		}
	}
	return p, env.Observe(p.tracers, p.Meters)
}

func (p *Providers) startMetrics(ctx context.Context, env *cliapp.Env, options Options) error {
	var settings []sdkmetric.Option
	exporter, err := newExporter(ctx, metrics, newMetricExporter)
	if err != nil {
		env.Log.Warn("not exporting metrics", "error", p.errorLog.redact(err))
	}
	if exporter != nil {
		settings = append(settings, sdkmetric.WithReader(sdkmetric.NewPeriodicReader(exporter)))
	}
	if options.Prometheus {
		registry := prometheus.NewRegistry()
		registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
		reader, err := otelprometheus.New(otelprometheus.WithRegisterer(registry), otelprometheus.WithoutScopeInfo())
		if err != nil {
			return err
		}
		settings = append(settings, sdkmetric.WithReader(reader))
		p.Prometheus = promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes})
	}
	if settings == nil {
		return nil
	}
	// mq bounds its labels. The SDK's own limit would add up unrelated series into one.
	settings = append(settings, sdkmetric.WithCardinalityLimit(0), sdkmetric.WithResource(p.describe(ctx, env, options.Binary)))
	provider := sdkmetric.NewMeterProvider(settings...)
	p.Meters, p.shutdowns = provider, append(p.shutdowns, provider.Shutdown)
	return nil
}

// maxScrapes bounds those that wait their turn while Redis is slow.
const maxScrapes = 16

// describe says whose telemetry this is. OTEL_SERVICE_NAME and OTEL_RESOURCE_ATTRIBUTES have the last word.
func (p *Providers) describe(ctx context.Context, env *cliapp.Env, binary string) *resource.Resource {
	host, _ := os.Hostname()
	described, err := resource.New(ctx, resource.WithAttributes(
		attribute.String("service.name", "duestream-"+binary),
		attribute.String("service.version", cliapp.Version()),
		attribute.String("service.instance.id", fmt.Sprintf("%s-%d", host, os.Getpid())),
		attribute.String("duestream.namespace", env.Namespace),
	), resource.WithTelemetrySDK(), resource.WithFromEnv())
	if err != nil {
		p.errorLog.Handle(err) // What it could read is still of use.
	}
	return described
}

// flushTime is the most that a collector can delay an exit.
const flushTime = 2 * time.Second

// Stop exports what is left, even if ctx has ended.
func (p *Providers) Stop(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), flushTime)
	defer cancel()
	done := make(chan error, len(p.shutdowns))
	for _, shutdown := range p.shutdowns {
		go func() { done <- shutdown(ctx) }()
	}
	for range p.shutdowns {
		var err error
		select {
		case err = <-done:
		case <-ctx.Done():
			err = ctx.Err()
		}
		if errors.Is(err, context.DeadlineExceeded) {
			err = fmt.Errorf("the collector did not take the last export within %v", flushTime)
		}
		if err != nil {
			p.errorLog.Handle(err)
		}
	}
}
