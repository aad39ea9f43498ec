package integration

import (
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/duestream/duestream/integration/redistopo"
)

func (s *site) awaitStatus(url string, status int) (got answer) {
	s.Helper()
	s.waitFor(url+" to answer "+http.StatusText(status), func() bool {
		got = s.request("GET", url, "")
		return got.status == status
	})
	return got
}

func TestDaemonsAreAliveWithoutRedisAndReadyWithIt(t *testing.T) {
	s := newSite(t)
	address := redistopo.ReserveAddress(s)
	s.env = append(s.env, "DUESTREAM_REDIS=redis://"+address)
	s.write("duestream.yml", "queues: {q: {capacity: 7}}")
	producer, producerURL := s.watch("producer", "serve", "--listen", "127.0.0.1:0", "--token", "secret", "--config", "duestream.yml")
	_, reaperURL := s.watch("reaper", "run")
	_, consumerURL := s.watch("consumer", "run", "--queue", "q", "--print")
	urls := []string{producerURL, reaperURL, consumerURL, producer.await(&producer.stderr, `listening url=(\S+)`)}
	away := func() {
		for _, url := range urls {
			s.contains(s.awaitStatus(url+"/readyz", http.StatusServiceUnavailable).body, "Redis does not answer")
			equal(s, s.request("GET", url+"/healthz", "").status, http.StatusOK)
		}
	}
	away()

	cut := s.forward(address)
	for _, url := range urls {
		s.awaitStatus(url+"/readyz", http.StatusOK)
	}
	s.scrapeUntil(reaperURL, `duestream_queue_capacity{queue="q"} 7`, "duestream_redis_up 1")

	cut()
	away()
	page := s.scrapeUntil(reaperURL, "duestream_redis_up 0")
	s.contains(page, "\nduestream_queues_readable 0\n")
	equal(s, strings.Contains(page, `queue="q"`), false)
}

func TestAConsumerThatIsFinishingIsAliveAndNotReady(t *testing.T) {
	s := newSite(t)
	s.run("producer", "send", "--queue", "q", "hello")
	consumer, url := s.watch("consumer", "run", "--queue", "q", "--grace", "5m", "--exec", "echo started; until [ -e done ]; do sleep 0.02; done")
	consumer.await(&consumer.stdout, "started")
	s.awaitStatus(url+"/readyz", http.StatusOK)
	s.ok(consumer.Signal(syscall.SIGTERM))
	s.contains(s.awaitStatus(url+"/readyz", http.StatusServiceUnavailable).body, "shutting down")
	equal(s, s.request("HEAD", url+"/healthz", "").status, http.StatusOK)
	s.write("done", "")
	s.ok(consumer.Wait())
}

func TestMetricsAreGuardedAndProbesAreNot(t *testing.T) {
	s := newSite(t)
	exposed := s.start("reaper", "run", "--metrics-listen", "0.0.0.0:0")
	exposed.await(&exposed.stderr, "needs a token: set --metrics-token")
	equal(s, exposed.Wait().Error(), "exit status 2")

	_, open := s.watch("reaper", "run")
	equal(s, s.request("GET", open+"/metrics", "", "Host", "rebound.example").status, http.StatusForbidden)
	equal(s, s.request("GET", open+"/", "").status, http.StatusNotFound)

	s.env = append(s.env, "DUESTREAM_METRICS_TOKEN=secret", "DUESTREAM_METRICS_LISTEN=127.0.0.1:0")
	guarded := s.start("reaper", "run")
	url := guarded.await(&guarded.stderr, `metrics" url=(\S+)`)
	equal(s, s.request("GET", url+"/metrics", "").status, http.StatusUnauthorized)
	equal(s, s.request("GET", url+"/metrics", "", "Authorization", "Bearer secret").status, http.StatusOK)
	equal(s, s.request("GET", url+"/healthz", "").status, http.StatusOK)
	s.awaitStatus(url+"/readyz", http.StatusOK)
}

type logLine struct{ Time, Level, Msg, Error, Redis string }

// jsonLog requires every line of a log to be JSON.
func (s *site) jsonLog(log string) (lines []logLine) {
	s.Helper()
	for line := range strings.Lines(log) {
		lines = append(lines, decode[logLine](s, line))
	}
	return lines
}

func TestLogsAsJSON(t *testing.T) {
	s := newSite(t)
	refused := s.start("reaper", "run", "--log-format", "json", "--redis", "redis://nobody:hunter2@"+s.addr)
	equal(s, refused.Wait() != nil, true)
	lines := s.jsonLog(refused.stderr.String())
	s.contains(lines[0].Redis, s.addr)
	equal(s, lines[len(lines)-1].Level, "ERROR")
	s.contains(lines[len(lines)-1].Error, "WRONGPASS")
	equal(s, strings.Contains(refused.stderr.String(), "hunter2"), false)

	s.run("producer", "send", "--queue", "q", "hello")
	s.env = append(s.env, "DUESTREAM_LOG_FORMAT=json", "DUESTREAM_LOG_LEVEL=warn")
	consumer := s.start("consumer", "run", "--queue", "q", "--exec", "exit 65")
	consumer.await(&consumer.stderr, "message died")
	consumer.end(syscall.SIGTERM)
	lines = s.jsonLog(consumer.stderr.String())
	equal(s, []string{lines[0].Level, lines[0].Msg, lines[0].Error}, []string{"WARN", "message died", "exit status 65"})

	for flag, words := range map[string]string{"--log-format=xml": "must be text or json", "--log-level=loud": "must be debug, info, warn or error"} {
		wrong := s.start("reaper", "run", flag)
		wrong.await(&wrong.stderr, words)
		equal(s, wrong.Wait().Error(), "exit status 2")
	}
}
