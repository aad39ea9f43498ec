// Collector runs the OpenTelemetry Collector's OTLP receiver for the integration tests, and prints
// each export as a line of OTLP JSON. It is a module of its own, to keep its dependencies from users.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/confmap"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/collector/receiver"
	"go.opentelemetry.io/collector/receiver/otlpreceiver"
	noopmetric "go.opentelemetry.io/otel/metric/noop"
	nooptrace "go.opentelemetry.io/otel/trace/noop"
	"go.uber.org/zap"
)

func main() {
	grpc, http := flag.String("grpc", "127.0.0.1:4317", "the address for gRPC"), flag.String("http", "127.0.0.1:4318", "the address for HTTP")
	flag.Parse()
	if err := run(*grpc, *http); err != nil {
		log.Fatal(err)
	}
}

type host struct{}

func (host) GetExtensions() map[component.ID]component.Component { return nil }

func run(grpc, http string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	factory := otlpreceiver.NewFactory()
	config := factory.CreateDefaultConfig()
	configErr := confmap.NewFromStringMap(map[string]any{"protocols::grpc::endpoint": grpc, "protocols::http::endpoint": http}).Unmarshal(config)
	spans, spansErr := consumer.NewTraces(printer(new(ptrace.JSONMarshaler).MarshalTraces))
	points, pointsErr := consumer.NewMetrics(printer(new(pmetric.JSONMarshaler).MarshalMetrics))
	if err := errors.Join(configErr, spansErr, pointsErr); err != nil {
		return err
	}

	settings := receiver.Settings{ID: component.NewID(factory.Type()), TelemetrySettings: component.TelemetrySettings{
		Logger: zap.NewNop(), TracerProvider: nooptrace.NewTracerProvider(), MeterProvider: noopmetric.NewMeterProvider(),
	}}
	// With one config, both calls make the same receiver.
	_, spansErr = factory.CreateTraces(ctx, settings, config, spans)
	both, pointsErr := factory.CreateMetrics(ctx, settings, config, points)
	if err := errors.Join(spansErr, pointsErr); err != nil {
		return err
	}
	if err := both.Start(ctx, host{}); err != nil {
		return err
	}
	log.Print("receiving")
	<-ctx.Done()
	return both.Shutdown(context.WithoutCancel(ctx))
}

func printer[T any](marshal func(T) ([]byte, error)) func(context.Context, T) error {
	return func(_ context.Context, export T) error {
		line, err := marshal(export)
		if err == nil {
			_, err = fmt.Printf("%s\n", line)
		}
		return err
	}
}
