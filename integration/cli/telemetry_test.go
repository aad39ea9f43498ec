package cli

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/duestream/duestream/integration/harness/site"
)

const (
	tracedID     = "4bf92f3577b34da6a3ce929d0e0e4736"
	tracedSpan   = "00f067aa0ba902b7"
	tracedParent = "00-" + tracedID + "-" + tracedSpan + "-01"
	printTrace   = `echo "ran ${TRACEPARENT-none} ${TRACESTATE-none}"`
)

// A tracedRun is a message that went by HTTP, a delay and a retry to a webhook, and from there as a
// follow-up to a command. It has the context that each of those three calls was given.
type tracedRun struct{ first, second, command string }

func runTraced(s *site.Site) tracedRun {
	s.Helper()
	calls := make(chan string, 2)
	hook := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		calls <- r.Header.Get("Traceparent") + " " + r.Header.Get("Tracestate")
		if r.Header.Get("Due-Attempt") == "1" {
			w.Header().Set("Retry-After", "0.01")
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		w.Header().Set("Content-Type", "application/vnd.duestream.commit")
		fmt.Fprint(w, `{"queue": "mail", "body": "thanks"}`)
	}))
	defer hook.Close()
	producer, url := s.Serve()
	reaper := s.Start("reaper", "run")
	poster := s.Start("consumer", "run", "--queue", "orders", "--url", hook.URL)
	runner := s.Start("consumer", "run", "--queue", "mail", "--exec", printTrace)
	sent := s.Request("POST", url+"/v1/queues/orders/messages?delay=20ms", "42", "traceparent", tracedParent, "tracestate", "shop=1")
	site.Equal(s, sent.Status, http.StatusCreated)
	command := runner.Await(&runner.Stdout, `ran (.*)\n`)
	s.Drained("mail")
	for _, d := range []*site.Daemon{producer, reaper, poster, runner} {
		d.End(syscall.SIGTERM)
	}
	return tracedRun{<-calls, <-calls, command}
}

func TestATraceReachesTheCollectorAndTheHandlers(t *testing.T) {
	for _, protocol := range []string{"http/protobuf", "grpc"} {
		t.Run(protocol, func(t *testing.T) {
			s := site.New(t)
			c := startCollector(s)
			endpoint := map[string]string{"http/protobuf": c.httpURL, "grpc": c.grpcURL}[protocol]
			setTelemetry(s, "OTEL_EXPORTER_OTLP_ENDPOINT="+endpoint, "OTEL_EXPORTER_OTLP_PROTOCOL="+protocol,
				"OTEL_BSP_SCHEDULE_DELAY=600000", "OTEL_METRIC_EXPORT_INTERVAL=50")
			run := runTraced(s) // Only the flush at exit sends the spans.

			var spans []otlpSpan
			s.WaitFor("four spans", func() bool { spans, _ = c.received(); return len(spans) >= 4 })
			names := map[string]string{tracedSpan: "the caller"}
			for _, span := range spans {
				names[span.SpanID] = strings.TrimSpace(span.Name + " " + span.Attributes.get("duestream.message.attempt"))
			}
			var tree []string
			for _, span := range spans {
				site.Equal(s, span.TraceID, tracedID)
				tree = append(tree, fmt.Sprintf("%s: %s, under %s; %s", span.service, names[span.SpanID], names[span.ParentSpanID], span.Status.Message))
			}
			site.Equal(s, slices.Sorted(slices.Values(tree)), []string{
				"duestream-consumer: process mail 1, under process orders 2; ",
				"duestream-consumer: process orders 1, under send orders; HTTP 503 Service Unavailable",
				"duestream-consumer: process orders 2, under send orders; ",
				"duestream-producer: send orders, under the caller; ",
			})
			for name, given := range map[string]string{"process orders 1": run.first, "process orders 2": run.second, "process mail 1": run.command} {
				span := strings.TrimSuffix(strings.TrimPrefix(given, "00-"+tracedID+"-"), "-01 shop=1")
				site.Equal(s, names[span], name)
			}
			s.Start("reaper", "run")
			for _, metric := range []string{
				"duestream-producer messaging.client.sent.messages", "duestream-consumer messaging.process.duration", "duestream-consumer duestream.attempts",
				"duestream-reaper duestream.queue.messages",
			} {
				s.WaitFor(metric, func() bool { _, metrics := c.received(); return slices.Contains(metrics, metric) })
			}
		})
	}
}

func TestContextPassesThroughWithNoExporter(t *testing.T) {
	s := site.New(t)
	setTelemetry(s)
	same := tracedParent + " shop=1"
	run := runTraced(s)
	site.Equal(s, []string{run.first, run.second, run.command}, []string{same, same, same})

	// The trace that a consumer was started in is not its messages'.
	s.Run("producer", "send", "--queue", "q", "untraced")
	setTelemetry(s, "TRACEPARENT="+tracedParent, "TRACESTATE=shop=1")
	s.Run("producer", "send", "--queue", "q", "traced")
	s.Run("producer", "import", "--queue", "q", numberedRows(s, 1))
	runner := s.Start("consumer", "run", "--queue", "q", "--concurrency", "1", "--exec", printTrace)
	site.Equal(s, runner.Await(&runner.Stdout, `(?:ran.*\n){3}`), "ran none none\nran "+same+"\nran "+same+"\n")
}

func TestSendHeedsTheVariablesAndFlushes(t *testing.T) {
	s := site.New(t)
	c := startCollector(s)
	endpoint := "OTEL_EXPORTER_OTLP_ENDPOINT=" + c.httpURL
	for _, step := range []struct {
		queue, warning string
		variables      []string
	}{
		{"disabled", "", []string{endpoint, "OTEL_SDK_DISABLED=true"}},
		{"none", "", []string{endpoint, "OTEL_TRACES_EXPORTER=none"}},
		{"unsampled", "", []string{endpoint, "OTEL_TRACES_SAMPLER=always_off"}},
		{"zipkin", "the choices are otlp and none", []string{endpoint, "OTEL_TRACES_EXPORTER=zipkin"}},
		{"pigeon", "the choices are http/protobuf and grpc", []string{endpoint, "OTEL_EXPORTER_OTLP_PROTOCOL=pigeon"}},
		{"own", "", []string{
			endpoint, "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=" + c.grpcURL, "OTEL_EXPORTER_OTLP_TRACES_PROTOCOL=grpc",
			"OTEL_SERVICE_NAME=shop", "TRACEPARENT=" + tracedParent,
		}},
	} {
		setTelemetry(s, step.variables...)
		sender := s.Start("producer", "send", "--queue", step.queue, "hello")
		s.OK(sender.Wait())
		s.Contains(sender.Stderr.String(), step.warning)
	}
	var spans []otlpSpan
	s.WaitFor("a span", func() bool {
		spans, _ = c.received()
		return spans != nil
	})
	site.Equal(s, len(spans), 1)
	site.Equal(s, []string{spans[0].Name, spans[0].service, spans[0].TraceID, spans[0].ParentSpanID}, []string{"send own", "shop", tracedID, tracedSpan})
}

func TestACollectorThatRefusesCostsOneLineAndShowsNoSecret(t *testing.T) {
	s := site.New(t)
	var exports atomic.Int64
	refuser := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		exports.Add(1)
		http.Error(w, "unknown key: "+r.Header.Get("Authorization"), http.StatusUnauthorized)
	}))
	defer refuser.Close()
	setTelemetry(s, "OTEL_EXPORTER_OTLP_ENDPOINT="+refuser.URL, "OTEL_METRIC_EXPORT_INTERVAL=10",
		"OTEL_EXPORTER_OTLP_HEADERS=authorization=Bearer%20hunter2,nameless-hunter2,bad=%zzhunter2")
	start := time.Now()
	reaper := s.Start("reaper", "run", "--log-format", "json")
	s.WaitFor("many exports", func() bool { return exports.Load() > 10 })
	reaper.End(syscall.SIGTERM)

	log := reaper.Stderr.String()
	s.Contains(log, "unknown key")
	site.Equal(s, strings.Count(log, "telemetry is failing") <= 1+int(time.Since(start)/(30*time.Second)), true)
	site.Equal(s, strings.Contains(log, "hunter2"), false)
	jsonLog(s, log)
}

func TestACollectorThatHangsHoldsUpNeitherWorkNorExit(t *testing.T) {
	s := site.New(t)
	release := make(chan struct{})
	hanger := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { <-release }))
	defer hanger.Close()
	defer close(release)
	// Were anything to wait for an export, it would wait for longer than the test does.
	setTelemetry(s, "OTEL_EXPORTER_OTLP_ENDPOINT="+hanger.URL, "OTEL_EXPORTER_OTLP_TIMEOUT=3600000", "OTEL_BSP_EXPORT_TIMEOUT=3600000",
		"OTEL_METRIC_EXPORT_TIMEOUT=3600000", "OTEL_BSP_MAX_QUEUE_SIZE=4", "OTEL_BSP_MAX_EXPORT_BATCH_SIZE=2")
	producer, url := s.Serve()
	consumer := s.Start("consumer", "run", "--queue", "q", "--print")
	for range 20 {
		site.Equal(s, s.Request("POST", url+"/v1/queues/q/messages", "hello").Status, http.StatusCreated)
	}
	site.Equal(s, s.Drained("q").Totals.Handled, 20)
	s.OK(producer.Signal(syscall.SIGTERM))
	consumer.End(syscall.SIGTERM)
	s.WaitFor("the producer to exit", producer.Exited)
	s.OK(producer.Wait())
	s.Contains(consumer.Stderr.String(), "did not take the last export")
}
