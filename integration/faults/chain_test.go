package faults_test

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/duestream/duestream/integration/harness/site"
)

// Stage one leads to a queue and stage two to a topic, and neither follow-up has a key to hide a
// second copy behind. Each request is a chance for a process to be killed.
func TestAChainHasEachStageExactlyOnceWhateverIsKilled(t *testing.T) {
	s := site.New(t)
	const chains = 1200
	var mu sync.Mutex
	ids := map[string]map[string]bool{} // by queue and chain
	var requests atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		chain, err := io.ReadAll(r.Body)
		if err != nil {
			return
		}
		stage := r.Header.Get("Due-Queue") + " " + string(chain)
		mu.Lock()
		if ids[stage] == nil {
			ids[stage] = map[string]bool{}
		}
		ids[stage][r.Header.Get("Webhook-Id")] = true
		mu.Unlock()
		requests.Add(1)
		w.Header().Set("Content-Type", "application/vnd.duestream.commit")
		switch r.Header.Get("Due-Queue") {
		case "one":
			if r.Header.Get("Due-Checkpoint") != "" {
				t.Errorf("%s runs again though its checkpoint was committed", stage)
			}
			fmt.Fprintf(w, `{"queue": "two", "body": "%s"} {"checkpoint": "done"}`, chain)
		case "two":
			fmt.Fprintf(w, `{"topic": "stage.three", "delay": "5ms", "body": "%s"}`, chain)
		}
	}))
	t.Cleanup(server.Close)

	s.WriteFile("chain.yml", `
queues:
  one: &quick {shards: 2, lease: 1s, backoff_min: 10ms, backoff_max: 50ms, max_attempts: 100}
  two: *quick
  three: {<<: *quick, bind: stage.*}
handlers:
  all: {queues: [three, two, one], strict: true, url: "`+server.URL+`"}
`)
	rows := []byte("key,body\n")
	for i := range chains {
		rows = fmt.Appendf(rows, "%d,%[1]d\n", i)
	}
	s.WriteFile("chains.csv", string(rows))
	s.Run("duectl", "apply", "--config", "chain.yml")
	s.Run("producer", "import", "--queue", "one", "chains.csv")

	commands := [][]string{{"reaper", "run"}, {"reaper", "run"}, {"consumer", "run", "--config", "chain.yml"}, {"consumer", "run", "--config", "chain.yml"}}
	var daemons []*site.Daemon
	for _, command := range commands {
		daemons = append(daemons, s.Start(command[0], command[1:]...))
	}
	random, kills := rand.New(rand.NewPCG(1, 1)), 0
	for at := int64(50); at < 3*chains; at += 50 + random.Int64N(100) {
		s.WaitFor("progress", func() bool { return requests.Load() >= at })
		i := kills % len(daemons)
		_ = daemons[i].Kill()
		daemons[i], kills = s.Start(commands[i][0], commands[i][1:]...), kills+1
	}

	reclaimed := 0
	for _, queue := range []string{"one", "two", "three"} {
		s.WaitFor("the outbox of "+queue, func() bool { return s.Drained(queue).Outbox == 0 })
		stats := s.Drained(queue)
		site.Equal(s, []int{stats.Totals.Sent, stats.Totals.Handled, stats.Dead}, []int{chains, chains, 0})
		reclaimed += stats.Totals.Reclaimed
	}
	t.Logf("%d kills, %d messages reclaimed", kills, reclaimed)
	mu.Lock()
	defer mu.Unlock()
	site.Equal(s, len(ids), 3*chains)
	for stage, seen := range ids {
		if len(seen) != 1 {
			t.Errorf("%s existed %d times", stage, len(seen))
		}
	}
	site.Equal(s, strings.TrimSpace(s.Run("duectl", "checkpoint", "--queue", "one", "--key", "0")), "done")
}
