package integration

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// A ledger is the record, outside Redis, of what was accepted and what ran.
type ledger struct {
	mu       sync.Mutex
	accepted map[string]message   // by body
	firstRun map[string]time.Time // by body
	ids      map[string]string    // by body
	done     map[string]int       // successes by body
	gone     map[string]bool      // cancelled before it started

	hold    atomic.Bool  // keep new requests waiting, so that a kill finds them in flight
	holding atomic.Int64 // requests that wait so
	handled atomic.Int64
}

// ServeHTTP is the handler. It fails the first attempt of every fifth message.
func (l *ledger) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	text, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	body := string(text)
	l.mu.Lock()
	if _, ran := l.firstRun[body]; !ran {
		l.firstRun[body], l.ids[body] = time.Now(), r.Header.Get("Webhook-Id")
	} else if l.ids[body] != r.Header.Get("Webhook-Id") {
		l.ids[body] = "two messages have this body"
	}
	l.mu.Unlock()

	if l.hold.Load() {
		l.holding.Add(1)
		<-r.Context().Done()
		l.holding.Add(-1)
		return
	}
	if n, _ := strconv.Atoi(body); n%5 == 0 && r.Header.Get("Due-Attempt") == "1" {
		w.WriteHeader(http.StatusInternalServerError)
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.done[body]++
	l.handled.Add(1)
}

// send offers message n until it is accepted. Its key makes that safe.
func (l *ledger) send(s *site, url string, n int64) {
	body := strconv.FormatInt(n, 10)
	query := fmt.Sprintf("?key=%d&dedupe_for=1h&delay=%dms", n, n%3*100)
	if n%100 == 99 {
		query = fmt.Sprintf("?key=%d&delay=1h", n)
	}
	for s.Context().Err() == nil {
		got, err := s.try(http.MethodPost, url+"/v1/queues/q/messages"+query, body)
		if err != nil || got.status/100 != 2 {
			time.Sleep(5 * time.Millisecond)
			continue
		}
		receipt := decode[message](s, got.body)
		switch n % 200 {
		case 99:
			s.run("duectl", "cancel", "--queue", "q", "--key", body)
		case 199:
			receipt = decode[message](s, s.run("duectl", "reschedule", "--queue", "q", "--key", body, "--delay", "50ms", "--json"))
		}
		l.mu.Lock()
		l.accepted[body], l.gone[body] = receipt, n%200 == 99
		l.mu.Unlock()
		return
	}
}

func TestKillingEachProcessUnderLoadLosesNothing(t *testing.T) {
	s := newSite(t)
	l := &ledger{accepted: map[string]message{}, firstRun: map[string]time.Time{}, ids: map[string]string{}, done: map[string]int{}, gone: map[string]bool{}}
	server := httptest.NewServer(l)
	t.Cleanup(server.Close)

	const concurrency, rounds = 8, 3
	s.run("duectl", "set", "--queue", "q", "--shards", "2", "--capacity", "400", "--lease", "2s", "--backoff-min", "10ms", "--backoff-max", "50ms")
	address := s.freeAddress()
	consumer := []string{"consumer", "run", "--queue", "q", "--url", server.URL, "--concurrency", strconv.Itoa(concurrency)}
	commands := [][]string{{"producer", "serve", "--listen", address}, {"reaper", "run"}, consumer, consumer}
	var daemons []*daemon
	for _, command := range commands {
		daemons = append(daemons, s.start(command[0], command[1:]...))
	}
	restart := func(i int) {
		_ = daemons[i].Kill()
		daemons[i] = s.start(commands[i][0], commands[i][1:]...)
	}

	var next atomic.Int64
	var enough atomic.Bool
	var senders sync.WaitGroup
	t.Cleanup(senders.Wait)
	for range 4 {
		senders.Go(func() {
			for !enough.Load() && t.Context().Err() == nil {
				l.send(s, "http://"+address, next.Add(1))
			}
		})
	}
	progress := func() {
		target := l.handled.Load() + 150
		s.waitFor("messages to be handled", func() bool { return l.handled.Load() >= target })
	}
	for range rounds {
		for i := range daemons {
			progress()
			restart(i)
		}
	}
	// Once more, with every handler of both replicas known to be in the middle of a message.
	l.hold.Store(true)
	s.waitFor("every handler to be busy", func() bool { return l.holding.Load() == 2*concurrency })
	l.hold.Store(false)
	restart(2)
	restart(3)
	progress()
	enough.Store(true)
	senders.Wait()
	stats := s.drained("q")

	l.mu.Lock()
	defer l.mu.Unlock()
	cancelled, repeats := 0, 0
	for body, receipt := range l.accepted {
		ran, hasRun := l.firstRun[body]
		switch {
		case l.gone[body] && hasRun:
			t.Errorf("message %s ran though it was cancelled", body)
		case l.gone[body]:
			cancelled++
		case l.done[body] == 0:
			t.Errorf("message %s was lost", body)
		case l.ids[body] != receipt.ID:
			t.Errorf("message %s was accepted as %s, but ran as %s", body, receipt.ID, l.ids[body])
		// A duplicate's receipt has the due time of the next attempt, which may not be the first.
		case receipt.Outcome != "duplicate" && ran.Before(receipt.DueAt):
			t.Errorf("message %s ran %v early", body, receipt.DueAt.Sub(ran))
		default:
			repeats += l.done[body] - 1
		}
	}
	t.Logf("%d accepted, %d cancelled, %d reclaimed, %d repeated", len(l.accepted), cancelled, stats.Totals.Reclaimed, repeats)
	equal(s, []int{stats.Totals.Sent, stats.Totals.Handled, stats.Totals.Cancelled, stats.Dead}, []int{len(l.accepted), len(l.accepted) - cancelled, cancelled, 0})
	if stats.Totals.Reclaimed < 2*concurrency || repeats > stats.Totals.Reclaimed {
		t.Errorf("the messages in flight must be reclaimed, and only they may repeat")
	}
}
