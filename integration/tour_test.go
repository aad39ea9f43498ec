package integration

import (
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"syscall"

	"github.com/redis/go-redis/v9"

	"github.com/duestream/duestream/common/mq"
)

// topoClient is the library on a go-redis client, which ends with the test.
func (s *site) topoClient(rdb redis.UniversalClient, waitReplicas int) *mq.Client {
	s.Helper()
	s.Cleanup(func() { rdb.Close() })
	client, err := mq.New(rdb, mq.Config{WaitReplicas: waitReplicas, Logger: slog.New(slog.NewTextHandler(s.Output(), nil))})
	s.ok(err)
	return client
}

// topoRefusal returns what a program says as it exits by itself with a code.
func (s *site) topoRefusal(code int, program string, args ...string) string {
	s.Helper()
	cmd := s.command(program, args...)
	d := s.startCommand(cmd)
	s.waitFor(fmt.Sprintf("%s %q to give up", program, args), d.exited)
	equal(s, cmd.ProcessState.ExitCode(), code)
	return d.stderr.String()
}

// tourPost sends a message over HTTP, which costs less than a process.
func (s *site) tourPost(url, body string) {
	s.Helper()
	if got := s.request(http.MethodPost, url, body); got.status != http.StatusCreated {
		s.Fatalf("POST %s: %d %s", url, got.status, got.body)
	}
}

// tourBriefly passes a delayed message through each of the binaries, and one through the library.
func (s *site) tourBriefly(rdb redis.UniversalClient, args ...string) {
	s.Helper()
	s.start("reaper", append([]string{"run"}, args...)...)
	consumer := s.start("consumer", append([]string{"run", "--queue", "brief", "--print"}, args...)...)
	s.run("producer", append([]string{"send", "--queue", "brief", "--delay", "1ms", "from-the-command"}, args...)...)
	_, err := s.topoClient(rdb, 0).Send(s.Context(), mq.Message{Queue: "brief", Body: []byte("from-the-library")})
	s.ok(err)
	consumer.await(&consumer.stdout, "from-the-command")
	consumer.await(&consumer.stdout, "from-the-library")
	equal(s, decode[[]queueStats](s, s.run("duectl", append([]string{"stats", "--json"}, args...)...))[0].Totals.Sent, 2)
}

const tourConfig = `
queues:
  orders: {shards: 6, bind: ["order.*"]}
  audit: {shards: 3, bind: ["#"]}
  steady: {shards: 3, rate: 20/s}
  steps: {shards: 3}
  stale: {shards: 2, ttl: 1ms, dead_letter_to: audit}
  parked: {shards: 3}
schedules:
  often: {every: 1s, queue: audit, body: by-interval}
  clock: {cron: "* * * * * *", queue: orders, body: by-cron}
handlers:
  all: {queues: [orders, audit, steady], print: true}
  steps:
    exec: 'read -r body; test "$body" = bad && exit 65; echo "{\"queue\": \"orders\", \"body\": \"after-$body\"} {\"checkpoint\": \"at-$body\"}" >&3'
`

// tour uses every feature through the binaries, and stops them.
func (s *site) tour() {
	s.Helper()
	s.write("tour.yml", tourConfig)
	producer, url := s.serve("--config", "tour.yml")
	reaper, consumer := s.start("reaper", "run"), s.start("consumer", "run", "--config", "tour.yml")
	printed := func(pattern string) { s.Helper(); consumer.await(&consumer.stdout, pattern) }

	s.tourKeys(url)
	printed(`"key":"kept".*"body":"replaced"`)
	printed("by-interval")
	printed("by-cron")

	s.run("producer", "send", "--topic", "order.paid", "by-topic")
	printed(`"queue":"orders".*by-topic`)
	printed(`"queue":"audit".*by-topic`)

	s.tourPost(url+"/v1/queues/stale/messages", "expired")
	printed(`"queue":"audit".*expired`)

	for i := range 6 {
		s.tourPost(fmt.Sprintf("%s/v1/queues/steps/messages?key=k%d", url, i), fmt.Sprint("step", i))
		s.tourPost(url+"/v1/queues/steady/messages", fmt.Sprint("steady", i))
	}
	for i := range 6 {
		printed(fmt.Sprint("after-step", i))
		printed(fmt.Sprint("steady", i))
	}
	s.contains(s.run("duectl", "checkpoint", "--queue", "steps", "--key", "k3", "--clear"), "at-step3")

	s.tourPost(url+"/v1/queues/steps/messages", "bad")
	s.waitFor("a dead letter", func() bool { return s.stats("steps").Dead == 1 })
	s.contains(s.run("duectl", "redrive", "--queue", "steps", "--all", "--yes", "--json"), `"redriven":1`)

	s.tourInspection()
	for _, d := range []*daemon{producer, reaper, consumer} {
		d.end(syscall.SIGTERM)
	}
	equal(s, strings.Count(consumer.stdout.String(), `"key":"gone"`), 0)
	equal(s, strings.Count(consumer.stdout.String(), "after-step"), 6)
}

func (s *site) tourKeys(url string) {
	s.Helper()
	orders := url + "/v1/queues/orders"
	s.tourPost(orders+"/messages?key=kept&delay=1h", "first")
	s.tourPost(orders+"/messages?key=gone&delay=1h", "cancelled")
	s.contains(s.request(http.MethodPost, orders+"/messages?key=kept", "second").body, `"duplicate"`)
	s.tourPost(orders+"/messages?key=kept&delay=1h&replace=true", "replaced")
	s.contains(s.run("duectl", "get", "--queue", "orders", "--key", "kept"), "replaced")
	s.run("duectl", "cancel", "--queue", "orders", "--key", "gone")
	s.run("duectl", "reschedule", "--queue", "orders", "--key", "kept", "--delay", "1ms")
}

func (s *site) tourInspection() {
	s.Helper()
	s.write("rows.csv", "key,body\nrow-a,1\nrow-b,2\nrow-c,3\nrow-d,4\nrow-e,5\nrow-f,6\n")
	s.run("producer", "import", "--queue", "parked", "rows.csv")
	s.run("duectl", "pause", "--queue", "parked")
	s.run("duectl", "resume", "--queue", "parked")
	equal(s, strings.Count(s.run("duectl", "ls", "--queue", "parked", "--state", "ready", "--json"), "\n"), 6)
	equal(s, len(decode[[]queueStats](s, s.run("duectl", "stats", "--json"))), 6)
	s.contains(s.run("duectl", "schedules"), "often")
	s.run("duectl", "unschedule", "--queue", "audit", "--name", "often")
	s.contains(s.run("duectl", "consumers"), "steady")
	s.tourCheck()
	equal(s, len(decode[[]struct{}](s, s.run("duectl", "export", "--queue", "parked"))), 6)

	streams := s.run("duectl", "streams")
	for shard := range 6 {
		s.contains(streams, clusterStream("orders", shard))
	}
	s.contains(s.run("duectl", "streams", clusterStream("orders", 1)), "due")
	follower := s.start("duectl", "streams", clusterStream("parked", 0), "--tail", "1", "--follow")
	follower.await(&follower.stdout, "body")
	s.tourDashboard()
	follower.end(syscall.SIGTERM)

	s.run("duectl", "purge", "--queue", "parked", "--state", "ready", "--all", "--yes")
	equal(s, s.stats("parked").Ready, 0)
	s.run("duectl", "delete", "--queue", "parked", "--yes")
}

// tourCheck expects only what is true of the tour: its Redis saves nothing, and one queue has no consumer.
func (s *site) tourCheck() {
	s.Helper()
	report, _ := s.command("duectl", "check", "--json").Output() // Those make it exit with 1.
	codes := map[string]bool{}
	for _, finding := range decode[[]struct{ Code string }](s, string(report)) {
		codes[finding.Code] = true
	}
	delete(codes, "overdue") // A busy machine can cause that warning.
	equal(s, codes, map[string]bool{"no_persistence": true, "no_consumer": true})
}

func (s *site) tourDashboard() {
	s.Helper()
	web := s.start("duectl", "web", "--listen", "127.0.0.1:0")
	url := web.await(&web.stderr, `listening url=(\S+)`)
	for page, words := range map[string]string{
		"/": "steady", "/queue?queue=orders": "order.*", "/messages?queue=parked&state=ready": "row-f", "/search?key=row-c": "parked",
		"/consumers": "steps", "/schedules": "clock",
	} {
		s.waitFor(words+" on the page "+page, func() bool {
			got := s.request(http.MethodGet, url+page, "")
			return got.status == http.StatusOK && strings.Contains(got.body, words)
		})
	}
	web.end(syscall.SIGTERM)
}
