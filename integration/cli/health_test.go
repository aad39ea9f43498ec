package cli

import (
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/duestream/duestream/integration/harness/redistopo"
	"github.com/duestream/duestream/integration/harness/site"
)

func awaitStatus(s *site.Site, url string, status int) (got site.Response) {
	s.Helper()
	s.WaitFor(url+" to answer "+http.StatusText(status), func() bool {
		got = s.Request("GET", url, "")
		return got.Status == status
	})
	return got
}

func TestDaemonsAreAliveWithoutRedisAndReadyWithIt(t *testing.T) {
	s := site.New(t)
	address := redistopo.ReserveAddress(s)
	s.Env = append(s.Env, "DUESTREAM_REDIS=redis://"+address)
	s.WriteFile("duestream.yml", "queues: {q: {capacity: 7}}")
	producer, producerURL := startWithMetrics(s, "producer", "serve", "--listen", "127.0.0.1:0", "--token", "secret", "--config", "duestream.yml")
	_, reaperURL := startWithMetrics(s, "reaper", "run")
	_, consumerURL := startWithMetrics(s, "consumer", "run", "--queue", "q", "--print")
	urls := []string{producerURL, reaperURL, consumerURL, producer.Await(&producer.Stderr, `listening url=(\S+)`)}
	away := func() {
		for _, url := range urls {
			s.Contains(awaitStatus(s, url+"/readyz", http.StatusServiceUnavailable).Body, "Redis does not answer")
			site.Equal(s, s.Request("GET", url+"/healthz", "").Status, http.StatusOK)
		}
	}
	away()

	cut := s.Forward(address)
	for _, url := range urls {
		awaitStatus(s, url+"/readyz", http.StatusOK)
	}
	scrapeUntil(s, reaperURL, `duestream_queue_capacity{queue="q"} 7`, "duestream_redis_up 1")

	cut()
	away()
	page := scrapeUntil(s, reaperURL, "duestream_redis_up 0")
	s.Contains(page, "\nduestream_queues_readable 0\n")
	site.Equal(s, strings.Contains(page, `queue="q"`), false)
}

func TestAConsumerThatIsFinishingIsAliveAndNotReady(t *testing.T) {
	s := site.New(t)
	s.Run("producer", "send", "--queue", "q", "hello")
	consumer, url := startWithMetrics(s, "consumer", "run", "--queue", "q", "--grace", "5m", "--exec", "echo started; until [ -e done ]; do sleep 0.02; done")
	consumer.Await(&consumer.Stdout, "started")
	awaitStatus(s, url+"/readyz", http.StatusOK)
	s.OK(consumer.Signal(syscall.SIGTERM))
	s.Contains(awaitStatus(s, url+"/readyz", http.StatusServiceUnavailable).Body, "shutting down")
	site.Equal(s, s.Request("HEAD", url+"/healthz", "").Status, http.StatusOK)
	s.WriteFile("done", "")
	s.OK(consumer.Wait())
}

func TestMetricsAreGuardedAndProbesAreNot(t *testing.T) {
	s := site.New(t)
	exposed := s.Start("reaper", "run", "--metrics-listen", "0.0.0.0:0")
	exposed.Await(&exposed.Stderr, "needs a token: set --metrics-token")
	site.Equal(s, exposed.Wait().Error(), "exit status 2")

	_, open := startWithMetrics(s, "reaper", "run")
	site.Equal(s, s.Request("GET", open+"/metrics", "", "Host", "rebound.example").Status, http.StatusForbidden)
	site.Equal(s, s.Request("GET", open+"/", "").Status, http.StatusNotFound)

	s.Env = append(s.Env, "DUESTREAM_METRICS_TOKEN=secret", "DUESTREAM_METRICS_LISTEN=127.0.0.1:0")
	guarded := s.Start("reaper", "run")
	url := guarded.Await(&guarded.Stderr, `metrics" url=(\S+)`)
	site.Equal(s, s.Request("GET", url+"/metrics", "").Status, http.StatusUnauthorized)
	site.Equal(s, s.Request("GET", url+"/metrics", "", "Authorization", "Bearer secret").Status, http.StatusOK)
	site.Equal(s, s.Request("GET", url+"/healthz", "").Status, http.StatusOK)
	awaitStatus(s, url+"/readyz", http.StatusOK)
}

type logLine struct{ Time, Level, Msg, Error, Redis string }

// jsonLog requires every line of a log to be JSON.
func jsonLog(s *site.Site, log string) (lines []logLine) {
	s.Helper()
	for line := range strings.Lines(log) {
		lines = append(lines, site.Decode[logLine](s, line))
	}
	return lines
}

func TestLogsAsJSON(t *testing.T) {
	s := site.New(t)
	refused := s.Start("reaper", "run", "--log-format", "json", "--redis", "redis://nobody:hunter2@"+s.Addr)
	site.Equal(s, refused.Wait() != nil, true)
	lines := jsonLog(s, refused.Stderr.String())
	s.Contains(lines[0].Redis, s.Addr)
	site.Equal(s, lines[len(lines)-1].Level, "ERROR")
	s.Contains(lines[len(lines)-1].Error, "WRONGPASS")
	site.Equal(s, strings.Contains(refused.Stderr.String(), "hunter2"), false)

	s.Run("producer", "send", "--queue", "q", "hello")
	s.Env = append(s.Env, "DUESTREAM_LOG_FORMAT=json", "DUESTREAM_LOG_LEVEL=warn")
	consumer := s.Start("consumer", "run", "--queue", "q", "--exec", "exit 65")
	consumer.Await(&consumer.Stderr, "message died")
	consumer.End(syscall.SIGTERM)
	lines = jsonLog(s, consumer.Stderr.String())
	site.Equal(s, []string{lines[0].Level, lines[0].Msg, lines[0].Error}, []string{"WARN", "message died", "exit status 65"})

	for flag, words := range map[string]string{"--log-format=xml": "must be text or json", "--log-level=loud": "must be debug, info, warn or error"} {
		wrong := s.Start("reaper", "run", flag)
		wrong.Await(&wrong.Stderr, words)
		site.Equal(s, wrong.Wait().Error(), "exit status 2")
	}
}
