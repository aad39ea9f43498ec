package cli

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

	"github.com/duestream/duestream/integration/harness/site"
)

func TestPrintWritesOneLineForEachMessage(t *testing.T) {
	s := site.New(t)
	consumer := s.Start("consumer", "run", "--queue", "a,b", "--queue", "c", "--print")
	receipt := site.Decode[map[string]string](s, s.Run("producer", "send", "--queue", "c", "--json", "hello"))
	site.Equal(s, consumer.Await(&consumer.Stdout, `.*\n`),
		`{"id":"`+receipt["id"]+`","queue":"c","key":"","kind":"","attempt":1,"body":"hello","headers":{},"due_at":"`+receipt["due_at"]+"\"}\n")
	consumer.End(syscall.SIGTERM)
	site.Equal(s, s.Stats("c").Totals.Handled, 1)
}

func TestPrintAcksNothingThatItCouldNotWrite(t *testing.T) {
	s := site.New(t)
	s.Run("producer", "send", "--queue", "q", "hello")
	reader, writer, err := os.Pipe()
	s.OK(err)
	s.OK(reader.Close())
	defer writer.Close()
	cmd := s.Command("consumer", "run", "--queue", "q", "--print")
	cmd.Stdout = writer
	consumer := s.StartCommand(cmd)
	s.WaitFor("it to exit", consumer.Exited)
	site.Equal(s, cmd.ProcessState.ExitCode(), 1)
	s.Contains(consumer.Stderr.String(), "cannot write to standard output")
	site.Equal(s, s.List("q", "ready")[0].Attempt, 1)
}

func TestATimeoutEndsTheCommandsWholeProcessGroup(t *testing.T) {
	s := site.New(t)
	s.Run("producer", "send", "--queue", "q", "--max-attempts", "1", "x")
	s.Start("consumer", "run", "--queue", "q", "--timeout", "3s", "--exec", `trap '' TERM; sleep 600 & echo $! > pid; echo stuck >&2; wait`)
	s.Drained("q")
	s.Contains(s.List("q", "dead")[0].LastError, "timed out after 3s")
	s.Contains(s.List("q", "dead")[0].LastError, "stuck")
	pid := strings.TrimSpace(s.ReadFile("pid"))
	site.Equal(s, pid != "", true)
	s.WaitFor("the background process to end", func() bool { return s.Gone(pid) })
}

func TestSIGTERMLetsHandlersFinishAndHandsBackTheRest(t *testing.T) {
	s := site.New(t)
	for _, key := range []string{"quick", "endless", "unread"} {
		s.Run("producer", "send", "--queue", "q", "--key", key, "x")
	}
	consumer := s.Start("consumer", "run", "--queue", "q", "--concurrency", "2", "--grace", "3s", "--exec",
		`echo $$ > $DUE_KEY; while [ ! -e $DUE_KEY.finish ]; do sleep 0.01; done`)
	s.WaitFor("two to start", func() bool { return s.ReadFile("quick") != "" && s.ReadFile("endless") != "" })
	s.OK(consumer.Signal(syscall.SIGTERM))
	consumer.Await(&consumer.Stderr, "stopping")
	s.WriteFile("quick.finish", "")
	s.WaitFor("it to exit", consumer.Exited)
	s.OK(consumer.Wait())

	var left []string
	for _, m := range s.List("q", "ready") {
		left = append(left, m.Key+" "+strconv.Itoa(m.Attempt))
	}
	site.Equal(s, left, []string{"unread 1", "endless 1"})
	site.Equal(s, s.Stats("q").Totals.Handled, 1)
	site.Equal(s, s.Gone(strings.TrimSpace(s.ReadFile("endless"))), true)
}

func TestAWebhookIsSignedAndItsStatusDecides(t *testing.T) {
	s := site.New(t)
	const secret = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"
	verifier, err := standardwebhooks.NewWebhook(secret)
	s.OK(err)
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

	s.Run("duectl", "set", "--queue", "q", "--backoff-min", "1m", "--backoff-max", "1m", "--bind", "order.*")
	sent := s.Run("producer", "send", "--json", "--topic", "order.paid", "--kind", "close", "--key", "a b\r\nX-Evil: 键", "--header", "h=1&2", "204")
	for _, status := range []string{"307", "410", "422", "429", "500"} {
		s.Run("producer", "send", "--queue", "q", "--key", status, status)
	}
	consumer := s.Start("consumer", "run", "--queue", "q", "--url", server.URL+"/hook?token=hunter2", "--secret", secret)
	s.WaitFor("all to be tried", func() bool { stats := s.Stats("q"); return stats.Totals.Failed+stats.Totals.Handled == 6 })

	got := <-headers
	s.Contains(sent, `"due_at":"`+got.Get("Due-At")+`"`)
	site.Equal(s, []string{got.Get("Due-Queue"), got.Get("Due-Topic"), got.Get("Due-Kind")}, []string{"q", "order.paid", "close"})
	site.Equal(s, []string{got.Get("Due-Key"), got.Get("Due-Headers"), got.Get("Due-Attempt"), got.Get("Content-Type"), got.Get("X-Evil")},
		[]string{"a%20b%0D%0AX-Evil%3A%20%E9%94%AE", "h=1%262", "1", "application/json", ""})
	fates := map[string]string{}
	for _, m := range append(s.List("q", "dead"), s.List("q", "scheduled")...) {
		s.Contains(m.LastError, "HTTP "+m.Key)
		if fates[m.Key] = m.State; time.Until(m.DueAt) > time.Hour {
			fates[m.Key] = "much later"
		}
		site.Equal(s, strings.Contains(m.LastError+consumer.Stderr.String(), "hunter2"), false)
	}
	site.Equal(s, fates, map[string]string{"307": "scheduled", "410": "dead", "422": "dead", "429": "much later", "500": "scheduled"})
}
