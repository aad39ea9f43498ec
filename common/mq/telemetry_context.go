package mq

import (
	"context"
	"maps"
	"strings"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
)

// The headers of W3C Trace Context. As ordinary headers, they go wherever their message goes.
const (
	parentHeader = "traceparent"
	stateHeader  = "tracestate"
)

// findHeader ignores case, as a header may have been copied from HTTP.
func findHeader(headers map[string]string, name string) (value string, found bool) {
	if value, found = headers[name]; found {
		return value, true
	}
	for other, value := range headers {
		if strings.EqualFold(other, name) {
			return value, true
		}
	}
	return "", false
}

// traceOf returns the context that headers carry, which is not valid if they have none.
func traceOf(headers map[string]string) trace.SpanContext {
	parent, _ := findHeader(headers, parentHeader)
	if parent == "" {
		return trace.SpanContext{}
	}
	state, _ := findHeader(headers, stateHeader)
	carrier := propagation.MapCarrier{parentHeader: parent, stateHeader: state}
	return trace.SpanContextFromContext(propagation.TraceContext{}.Extract(context.Background(), carrier))
}

// A stamp is the headers that carry one span's context. It is nil if there is no span.
type stamp map[string]string

func newStamp(ctx context.Context) stamp {
	if !trace.SpanContextFromContext(ctx).IsValid() {
		return nil
	}
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	return stamp(carrier)
}

// apply gives each message headers that have the stamp, and changes no map.
func (s stamp) apply(messages []Message) {
	for i := 0; s != nil && i < len(messages); i++ {
		messages[i].Headers = s.on(messages[i].Headers)
	}
}

// on leaves alone headers that have a context of their own, or no room for one.
func (s stamp) on(headers map[string]string) map[string]string {
	if len(headers) == 0 && checkHeaders(s) == nil {
		return s
	}
	if _, own := findHeader(headers, parentHeader); own {
		return headers
	}
	stamped := make(map[string]string, len(headers)+len(s))
	maps.Copy(stamped, s)
	maps.Copy(stamped, headers)
	if checkHeaders(stamped) == nil {
		return stamped
	}
	if _, own := headers[stateHeader]; !own {
		delete(stamped, stateHeader)
	}
	if checkHeaders(stamped) == nil {
		return stamped
	}
	return headers
}
