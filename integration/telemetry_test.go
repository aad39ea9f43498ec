package integration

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

func (s *site) runTraced() tracedRun {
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
	producer, url := s.serve()
	reaper := s.start("reaper", "run")
	poster := s.start("consumer", "run", "--queue", "orders", "--url", hook.URL)
	runner := s.start("consumer", "run", "--queue", "mail", "--exec", printTrace)
	sent := s.request("POST", url+"/v1/queues/orders/messages?delay=20ms", "42", "traceparent", tracedParent, "tracestate", "shop=1")
	equal(s, sent.status, http.StatusCreated)
	command := runner.await(&runner.stdout, `ran (.*)\n`)
	s.drained("mail")
	for _, d := range []*daemon{producer, reaper, poster, runner} {
		d.end(syscall.SIGTERM)
	}
	return tracedRun{<-calls, <-calls, command}
}

func TestATraceReachesTheCollectorAndTheHandlers(t *testing.T) {
	for _, protocol := range []string{"http/protobuf", "grpc"} {
		t.Run(protocol, func(t *testing.T) {
			s := newSite(t)
			c := s.startCollector()
			endpoint := map[string]string{"http/protobuf": c.httpURL, "grpc": c.grpcURL}[protocol]
			s.setTelemetry("OTEL_EXPORTER_OTLP_ENDPOINT="+endpoint, "OTEL_EXPORTER_OTLP_PROTOCOL="+protocol,
				"OTEL_BSP_SCHEDULE_DELAY=600000", "OTEL_METRIC_EXPORT_INTERVAL=50")
			run := s.runTraced() // Only the flush at exit sends the spans.

			var spans []otlpSpan
			s.waitFor("four spans", func() bool { spans, _ = c.received(); return len(spans) >= 4 })
			names := map[string]string{tracedSpan: "the caller"}
			for _, span := range spans {
				names[span.SpanID] = strings.TrimSpace(span.Name + " " + span.Attributes.get("duestream.message.attempt"))
			}
			var tree []string
			for _, span := range spans {
				equal(s, span.TraceID, tracedID)
				tree = append(tree, fmt.Sprintf("%s: %s, under %s; %s", span.service, names[span.SpanID], names[span.ParentSpanID], span.Status.Message))
			}
			equal(s, slices.Sorted(slices.Values(tree)), []string{
				"duestream-consumer: process mail 1, under process orders 2; ",
				"duestream-consumer: process orders 1, under send orders; HTTP 503 Service Unavailable",
				"duestream-consumer: process orders 2, under send orders; ",
				"duestream-producer: send orders, under the caller; ",
			})
			for name, given := range map[string]string{"process orders 1": run.first, "process orders 2": run.second, "process mail 1": run.command} {
				span := strings.TrimSuffix(strings.TrimPrefix(given, "00-"+tracedID+"-"), "-01 shop=1")
				equal(s, names[span], name)
			}
			s.start("reaper", "run")
			for _, metric := range []string{
				"duestream-producer messaging.client.sent.messages", "duestream-consumer messaging.process.duration", "duestream-consumer duestream.attempts",
				"duestream-reaper duestream.queue.messages",
			} {
				s.waitFor(metric, func() bool { _, metrics := c.received(); return slices.Contains(metrics, metric) })
			}
		})
	}
}

func TestContextPassesThroughWithNoExporter(t *testing.T) {
	s := newSite(t)
	s.setTelemetry()
	same := tracedParent + " shop=1"
	run := s.runTraced()
	equal(s, []string{run.first, run.second, run.command}, []string{same, same, same})

	// The trace that a consumer was started in is not its messages'.
	s.run("producer", "send", "--queue", "q", "untraced")
	s.setTelemetry("TRACEPARENT="+tracedParent, "TRACESTATE=shop=1")
	s.run("producer", "send", "--queue", "q", "traced")
	s.run("producer", "import", "--queue", "q", s.numberedRows(1))
	runner := s.start("consumer", "run", "--queue", "q", "--concurrency", "1", "--exec", printTrace)
	equal(s, runner.await(&runner.stdout, `(?:ran.*\n){3}`), "ran none none\nran "+same+"\nran "+same+"\n")
}

func TestSendHeedsTheVariablesAndFlushes(t *testing.T) {
	s := newSite(t)
	c := s.startCollector()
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
		s.setTelemetry(step.variables...)
		sender := s.start("producer", "send", "--queue", step.queue, "hello")
		s.ok(sender.Wait())
		s.contains(sender.stderr.String(), step.warning)
	}
	var spans []otlpSpan
	s.waitFor("a span", func() bool {
		spans, _ = c.received()
		return spans != nil
	})
	equal(s, len(spans), 1)
	equal(s, []string{spans[0].Name, spans[0].service, spans[0].TraceID, spans[0].ParentSpanID}, []string{"send own", "shop", tracedID, tracedSpan})
}

func TestACollectorThatRefusesCostsOneLineAndShowsNoSecret(t *testing.T) {
	s := newSite(t)
	var exports atomic.Int64
	refuser := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		exports.Add(1)
		http.Error(w, "unknown key: "+r.Header.Get("Authorization"), http.StatusUnauthorized)
	}))
	defer refuser.Close()
	s.setTelemetry("OTEL_EXPORTER_OTLP_ENDPOINT="+refuser.URL, "OTEL_METRIC_EXPORT_INTERVAL=10",
		"OTEL_EXPORTER_OTLP_HEADERS=authorization=Bearer%20hunter2,nameless-hunter2,bad=%zzhunter2")
	start := time.Now()
	reaper := s.start("reaper", "run", "--log-format", "json")
	s.waitFor("many exports", func() bool { return exports.Load() > 10 })
	reaper.end(syscall.SIGTERM)

	log := reaper.stderr.String()
	s.contains(log, "unknown key")
	equal(s, strings.Count(log, "telemetry is failing") <= 1+int(time.Since(start)/(30*time.Second)), true)
	equal(s, strings.Contains(log, "hunter2"), false)
	s.jsonLog(log)
}

func TestACollectorThatHangsHoldsUpNeitherWorkNorExit(t *testing.T) {
	s := newSite(t)
	release := make(chan struct{})
	hanger := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { <-release }))
	defer hanger.Close()
	defer close(release)
	// Were anything to wait for an export, it would wait for longer than the test does.
	s.setTelemetry("OTEL_EXPORTER_OTLP_ENDPOINT="+hanger.URL, "OTEL_EXPORTER_OTLP_TIMEOUT=3600000", "OTEL_BSP_EXPORT_TIMEOUT=3600000",
		"OTEL_METRIC_EXPORT_TIMEOUT=3600000", "OTEL_BSP_MAX_QUEUE_SIZE=4", "OTEL_BSP_MAX_EXPORT_BATCH_SIZE=2")
	producer, url := s.serve()
	consumer := s.start("consumer", "run", "--queue", "q", "--print")
	for range 20 {
		equal(s, s.request("POST", url+"/v1/queues/q/messages", "hello").status, http.StatusCreated)
	}
	equal(s, s.drained("q").Totals.Handled, 20)
	s.ok(producer.Signal(syscall.SIGTERM))
	consumer.end(syscall.SIGTERM)
	s.waitFor("the producer to exit", producer.exited)
	s.ok(producer.Wait())
	s.contains(consumer.stderr.String(), "did not take the last export")
}
