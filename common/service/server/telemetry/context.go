package telemetry

import (
	"context"
	"os"

	"go.opentelemetry.io/otel/propagation"
)

// FromEnvironment continues the trace of TRACEPARENT and TRACESTATE, if they name one.
func FromEnvironment(ctx context.Context) context.Context {
	return propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier{
		"traceparent": os.Getenv("TRACEPARENT"), "tracestate": os.Getenv("TRACESTATE"),
	})
}
