package integration

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/duestream/duestream/integration/redistopo"
)

// buildCollector builds as the tests were built, in order to reuse the packages that they compiled.
var buildCollector = sync.OnceValue(func() error {
	build := exec.CommandContext(context.Background(), "go", goLikeTests("build", "collector", "-o", filepath.Join(binaries, "collector"))...)
	if output, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("building the collector: %w\n%s", err, output)
	}
	return nil
})

// A collector is the OpenTelemetry Collector's OTLP receiver.
type collector struct {
	*daemon
	grpcURL, httpURL string
}

func (s *site) startCollector() *collector {
	s.Helper()
	s.ok(buildCollector())
	grpc, http := redistopo.ReserveAddress(s), redistopo.ReserveAddress(s)
	c := &collector{s.start("collector", "-grpc", grpc, "-http", http), "http://" + grpc, "http://" + http}
	c.await(&c.stderr, "receiving")
	return c
}

// setTelemetry makes these the only variables of OpenTelemetry for what starts next.
func (s *site) setTelemetry(variables ...string) {
	s.env = append(slices.DeleteFunc(slices.Clone(s.env), func(v string) bool {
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
	c.site.Helper()
	text := c.stdout.String()
	for line := range strings.Lines(text[:strings.LastIndex(text, "\n")+1]) {
		export := decode[otlpExport](c.site, line)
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
