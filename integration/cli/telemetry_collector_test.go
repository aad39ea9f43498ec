package cli

import (
	"slices"
	"strings"

	"github.com/duestream/duestream/integration/harness/redistopo"
	"github.com/duestream/duestream/integration/harness/site"
)

// A collector is the OpenTelemetry Collector's OTLP receiver.
type collector struct {
	*site.Daemon
	grpcURL, httpURL string
}

func startCollector(s *site.Site) *collector {
	s.Helper()
	grpc, http := redistopo.ReserveAddress(s), redistopo.ReserveAddress(s)
	c := &collector{s.Start(site.Collector(s), "-grpc", grpc, "-http", http), "http://" + grpc, "http://" + http}
	c.Await(&c.Stderr, "receiving")
	return c
}

// setTelemetry makes these the only variables of OpenTelemetry for what starts next.
func setTelemetry(s *site.Site, variables ...string) {
	s.Env = append(slices.DeleteFunc(slices.Clone(s.Env), func(v string) bool {
		return strings.HasPrefix(v, "OTEL_") || strings.HasPrefix(v, "TRACEPARENT=") || strings.HasPrefix(v, "TRACESTATE=")
	}), variables...)
}

type otlpAttributes []struct {
	Key   string
	Value struct{ StringValue, IntValue string }
}

func (all otlpAttributes) get(key string) string {
	for _, a := range all {
		if a.Key == key {
			return a.Value.StringValue + a.Value.IntValue
		}
	}
	return ""
}

type otlpSpan struct {
	TraceID, SpanID, ParentSpanID, Name string
	Attributes                          otlpAttributes
	Status                              struct{ Message string }
	service                             string
}

type otlpExport struct {
	ResourceSpans []struct {
		Resource   struct{ Attributes otlpAttributes }
		ScopeSpans []struct{ Spans []otlpSpan }
	}
	ResourceMetrics []struct {
		Resource     struct{ Attributes otlpAttributes }
		ScopeMetrics []struct{ Metrics []struct{ Name string } }
	}
}

// received returns the spans so far, and each metric as its service and its name.
func (c *collector) received() (spans []otlpSpan, metrics []string) {
	c.Site.Helper()
	text := c.Stdout.String()
	for line := range strings.Lines(text[:strings.LastIndex(text, "\n")+1]) {
		export := site.Decode[otlpExport](c.Site, line)
		for _, process := range export.ResourceSpans {
			for _, scope := range process.ScopeSpans {
				for _, span := range scope.Spans {
					span.service = process.Resource.Attributes.get("service.name")
					spans = append(spans, span)
				}
			}
		}
		for _, process := range export.ResourceMetrics {
			for _, scope := range process.ScopeMetrics {
				for _, metric := range scope.Metrics {
					metrics = append(metrics, process.Resource.Attributes.get("service.name")+" "+metric.Name)
				}
			}
		}
	}
	return spans, metrics
}
