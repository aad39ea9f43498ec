package integration

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
)

func TestPrintWritesOneLineForEachMessage(t *testing.T) {
	s := newSite(t)
	consumer := s.start("consumer", "run", "--queue", "a,b", "--queue", "c", "--print")
	receipt := decode[map[string]string](s, s.run("producer", "send", "--queue", "c", "--json", "hello"))
	equal(s, consumer.await(&consumer.stdout, `.*\n`),
		`{"id":"`+receipt["id"]+`","queue":"c","key":"","kind":"","attempt":1,"body":"hello","headers":{},"due_at":"`+receipt["due_at"]+"\"}\n")
	consumer.end(syscall.SIGTERM)
	equal(s, s.stats("c").Totals.Handled, 1)
}

func TestPrintAcksNothingThatItCouldNotWrite(t *testing.T) {
	s := newSite(t)
	s.run("producer", "send", "--queue", "q", "hello")
	reader, writer, err := os.Pipe()
	s.ok(err)
	s.ok(reader.Close())
	defer writer.Close()
	cmd := s.command("consumer", "run", "--queue", "q", "--print")
	cmd.Stdout = writer
	consumer := s.startCommand(cmd)
	s.waitFor("it to exit", consumer.exited)
	equal(s, cmd.ProcessState.ExitCode(), 1)
	s.contains(consumer.stderr.String(), "cannot write to standard output")
	equal(s, s.list("q", "ready")[0].Attempt, 1)
}

func TestATimeoutEndsTheCommandsWholeProcessGroup(t *testing.T) {
	s := newSite(t)
	s.run("producer", "send", "--queue", "q", "--max-attempts", "1", "x")
	s.start("consumer", "run", "--queue", "q", "--timeout", "3s", "--exec", `trap '' TERM; sleep 600 & echo $! > pid; echo stuck >&2; wait`)
	s.drained("q")
	s.contains(s.list("q", "dead")[0].LastError, "timed out after 3s")
	s.contains(s.list("q", "dead")[0].LastError, "stuck")
	pid := strings.TrimSpace(s.read("pid"))
	equal(s, pid != "", true)
	s.waitFor("the background process to end", func() bool { return s.gone(pid) })
}

func TestSIGTERMLetsHandlersFinishAndHandsBackTheRest(t *testing.T) {
	s := newSite(t)
	for _, key := range []string{"quick", "endless", "unread"} {
		s.run("producer", "send", "--queue", "q", "--key", key, "x")
	}
	consumer := s.start("consumer", "run", "--queue", "q", "--concurrency", "2", "--grace", "3s", "--exec",
		`echo $$ > $DUE_KEY; while [ ! -e $DUE_KEY.finish ]; do sleep 0.01; done`)
	s.waitFor("two to start", func() bool { return s.read("quick") != "" && s.read("endless") != "" })
	s.ok(consumer.Signal(syscall.SIGTERM))
	consumer.await(&consumer.stderr, "stopping")
	s.write("quick.finish", "")
	s.waitFor("it to exit", consumer.exited)
	s.ok(consumer.Wait())

	var left []string
	for _, m := range s.list("q", "ready") {
		left = append(left, m.Key+" "+strconv.Itoa(m.Attempt))
	}
	equal(s, left, []string{"unread 1", "endless 1"})
	equal(s, s.stats("q").Totals.Handled, 1)
	equal(s, s.gone(strings.TrimSpace(s.read("endless"))), true)
}

func TestAWebhookIsSignedAndItsStatusDecides(t *testing.T) {
	s := newSite(t)
	const secret = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"
	verifier, err := standardwebhooks.NewWebhook(secret)
	s.ok(err)
	headers := make(chan http.Header, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if err := verifier.Verify(body, r.Header); err != nil || r.URL.Path != "/hook" {
			t.Errorf("a request to %s has signature error %v", r.URL, err)
		}
		status, _ := strconv.Atoi(string(body))
		if status == http.StatusNoContent {
			headers <- r.Header
		}
		w.Header().Set("Location", "/elsewhere")
		if status == http.StatusTooManyRequests {
			w.Header().Set("Retry-After", "7200")
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, "no route for "+r.URL.String())
	}))
	defer server.Close()

	s.run("duectl", "set", "--queue", "q", "--backoff-min", "1m", "--backoff-max", "1m", "--bind", "order.*")
	sent := s.run("producer", "send", "--json", "--topic", "order.paid", "--kind", "close", "--key", "a b\r\nX-Evil: 键", "--header", "h=1&2", "204")
	for _, status := range []string{"307", "410", "422", "429", "500"} {
		s.run("producer", "send", "--queue", "q", "--key", status, status)
	}
	consumer := s.start("consumer", "run", "--queue", "q", "--url", server.URL+"/hook?token=hunter2", "--secret", secret)
	s.waitFor("all to be tried", func() bool { stats := s.stats("q"); return stats.Totals.Failed+stats.Totals.Handled == 6 })

	got := <-headers
	s.contains(sent, `"due_at":"`+got.Get("Due-At")+`"`)
	equal(s, []string{got.Get("Due-Queue"), got.Get("Due-Topic"), got.Get("Due-Kind")}, []string{"q", "order.paid", "close"})
	equal(s, []string{got.Get("Due-Key"), got.Get("Due-Headers"), got.Get("Due-Attempt"), got.Get("Content-Type"), got.Get("X-Evil")},
		[]string{"a%20b%0D%0AX-Evil%3A%20%E9%94%AE", "h=1%262", "1", "application/json", ""})
	fates := map[string]string{}
	for _, m := range append(s.list("q", "dead"), s.list("q", "scheduled")...) {
		s.contains(m.LastError, "HTTP "+m.Key)
		if fates[m.Key] = m.State; time.Until(m.DueAt) > time.Hour {
			fates[m.Key] = "much later"
		}
		equal(s, strings.Contains(m.LastError+consumer.stderr.String(), "hunter2"), false)
	}
	equal(s, fates, map[string]string{"307": "scheduled", "410": "dead", "422": "dead", "429": "much later", "500": "scheduled"})
}
