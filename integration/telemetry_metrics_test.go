package integration

import (
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

// watch starts a daemon with --metrics-listen, and returns the URL of that.
func (s *site) watch(program string, args ...string) (*daemon, string) {
	s.Helper()
	d := s.start(program, append(args, "--metrics-listen", "127.0.0.1:0")...)
	return d, d.await(&d.stderr, `metrics".*(http://[\d.:]+)`)
}

// scrapeUntil returns the first page of metrics that has all the lines.
func (s *site) scrapeUntil(url string, lines ...string) (page string) {
	s.Helper()
	for _, line := range lines {
		s.waitFor("the metric "+line, func() bool {
			got := s.request("GET", url+"/metrics", "")
			equal(s, got.status, http.StatusOK)
			page = got.body
			return strings.Contains(page, "\n"+line+"\n")
		})
	}
	return page
}

func (s *site) promtool(input string, args ...string) {
	s.Helper()
	cmd := exec.CommandContext(s.Context(), s.deployTool("promtool"), args...)
	cmd.Stdin = strings.NewReader(input)
	if output, err := cmd.CombinedOutput(); err != nil {
		s.Fatalf("promtool %q: %v\n%s", args, err, output)
	}
}

func TestTheDaemonsServeTheMetricsThatTheAlertsName(t *testing.T) {
	s := newSite(t)
	s.setTelemetry()
	producer, producerURL := s.watch("producer", "serve", "--listen", "127.0.0.1:0")
	_, reaperURL := s.watch("reaper", "run")
	intake := producer.await(&producer.stderr, `listening url=(\S+)`)
	for _, body := range []string{"0", "0", "65"} {
		equal(s, s.request("POST", intake+"/v1/queues/订单/messages", body).status, http.StatusCreated)
	}
	s.scrapeUntil(reaperURL, `duestream_queue_demand{queue="订单"} 3`, `duestream_queue_consumers{queue="订单"} 0`)

	_, consumerURL := s.watch("consumer", "run", "--queue", "订单", "--exec", `exit "$(cat)"`)
	const conventional = `{messaging_destination_name="订单",messaging_operation_name="%",messaging_operation_type="%",messaging_system="duestream"}`
	pages := []string{
		s.scrapeUntil(consumerURL, `duestream_attempts_total{outcome="handled",queue="订单"} 2`, `duestream_attempts_total{outcome="died",queue="订单"} 1`,
			`duestream_lateness_seconds_count{queue="订单"} 3`, "messaging_process_duration_seconds_count"+strings.ReplaceAll(conventional, "%", "process")+" 2"),
		s.scrapeUntil(producerURL, "messaging_client_sent_messages_total"+strings.ReplaceAll(conventional, "%", "send")+" 3", "duestream_redis_up 1"),
		s.scrapeUntil(reaperURL, `duestream_queue_messages{queue="订单",state="dead"} 1`, `duestream_queue_demand{queue="订单"} 0`,
			`duestream_queue_events_total{event="handled",queue="订单"} 2`, `duestream_queue_consumers{queue="订单"} 1`, "duestream_queues_readable 1"),
	}
	for _, page := range pages {
		s.promtool(page, "check", "metrics")
	}

	rules, err := os.ReadFile("../deploy/alerts.yml")
	s.ok(err)
	named := regexp.MustCompile(`(duestream_\w+)(?:\{(\w+)=~?"([^"]+)"\})?`).FindAllStringSubmatch(string(rules), -1)
	equal(s, len(named) > 10, true)
	for _, selector := range named {
		for value := range strings.SplitSeq(selector[3], "|") {
			pattern := `(?m)^` + selector[1] + `\b`
			if value != "" {
				pattern += `.*\b` + selector[2] + `="` + value + `"`
			}
			if !regexp.MustCompile(pattern).MatchString(strings.Join(pages, "")) {
				t.Errorf("the rules name %s, and no daemon serves %s", selector[0], pattern)
			}
		}
	}
}

func TestPromtoolAcceptsTheAlertsAndEachHasATest(t *testing.T) {
	t.Parallel()
	s := &site{T: t}
	s.promtool("", "check", "rules", "../deploy/alerts.yml")
	s.promtool("", "test", "rules", "../deploy/alerts_test.yml")
	rules, err := os.ReadFile("../deploy/alerts.yml")
	s.ok(err)
	tests, err := os.ReadFile("../deploy/alerts_test.yml")
	s.ok(err)
	for _, alert := range regexp.MustCompile(`- alert: (\w+)`).FindAllStringSubmatch(string(rules), -1) {
		s.contains(string(tests), "- alertname: "+alert[1]+"\n")
	}
}
