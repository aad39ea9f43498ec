package site

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

// A Ledger is the record, outside Redis, of what was accepted and what ran.
type Ledger struct {
	site  *Site
	queue string
	URL   string // of the handler

	mu       sync.Mutex
	accepted map[string]Message   // by body
	firstRun map[string]time.Time // by body
	ids      map[string]string    // by body
	done     map[string]int       // successes by body
	gone     map[string]bool      // cancelled before it started

	hold    atomic.Bool  // keep new requests waiting, so that a kill finds them in flight
	holding atomic.Int64 // requests that wait so
	handled atomic.Int64
}

// NewLedger starts a handler for a queue, and sets the queue up for quick retries and reclaims.
func (s *Site) NewLedger(queue string) *Ledger {
	s.Helper()
	l := &Ledger{
		site: s, queue: queue,
		accepted: map[string]Message{}, firstRun: map[string]time.Time{}, ids: map[string]string{}, done: map[string]int{}, gone: map[string]bool{},
	}
	server := httptest.NewServer(l)
	s.Cleanup(server.Close)
	l.URL = server.URL
	s.Run("duectl", "set", "--queue", queue, "--shards", "2", "--lease", "2s", "--backoff-min", "10ms", "--backoff-max", "50ms")
	return l
}

// ServeHTTP is the handler. It fails the first attempt of every fifth message.
func (l *Ledger) ServeHTTP(w http.ResponseWriter, r *http.Request) {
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
func (l *Ledger) send(url string, n int64) {
	s, body := l.site, strconv.FormatInt(n, 10)
	query := fmt.Sprintf("?key=%d&dedupe_for=1h&delay=%dms", n, n%3*100)
	if n%100 == 99 {
		query = fmt.Sprintf("?key=%d&delay=1h", n)
	}
	for s.Context().Err() == nil {
		got, err := s.TryRequest(http.MethodPost, url+"/v1/queues/"+l.queue+"/messages"+query, body)
		if err != nil || got.Status/100 != 2 {
			time.Sleep(5 * time.Millisecond)
			continue
		}
		receipt := Decode[Message](s, got.Body)
		switch n % 200 {
		case 99:
			s.Run("duectl", "cancel", "--queue", l.queue, "--key", body)
		case 199:
			receipt = Decode[Message](s, s.Run("duectl", "reschedule", "--queue", l.queue, "--key", body, "--delay", "50ms", "--json"))
		}
		l.mu.Lock()
		l.accepted[body], l.gone[body] = receipt, n%200 == 99
		l.mu.Unlock()
		return
	}
}

// Load has four senders go on, each with a pause between its messages, until stop is called.
func (l *Ledger) Load(url string, pause time.Duration) (stop func()) {
	var next atomic.Int64
	var enough atomic.Bool
	var senders sync.WaitGroup
	for range 4 {
		senders.Go(func() {
			for ; !enough.Load(); time.Sleep(pause) {
				l.send(url, next.Add(1))
			}
		})
	}
	stop = func() {
		enough.Store(true)
		senders.Wait()
	}
	l.site.Cleanup(stop)
	return stop
}

// AwaitProgress returns once more messages have been handled.
func (l *Ledger) AwaitProgress() {
	l.site.Helper()
	target := l.handled.Load() + 150
	l.site.WaitFor("messages to be handled", func() bool { return l.handled.Load() >= target })
}

// Occupy returns once so many handlers are in the middle of a message. They stay there until killed.
func (l *Ledger) Occupy(handlers int) {
	l.site.Helper()
	l.hold.Store(true)
	l.site.WaitFor("every handler to be busy", func() bool { return l.holding.Load() == int64(handlers) })
	l.hold.Store(false)
}

// Audit accounts for every message, of which at least inFlight were running at a kill.
func (l *Ledger) Audit(inFlight int) {
	s := l.site
	s.Helper()
	stats := s.Drained(l.queue)
	l.mu.Lock()
	defer l.mu.Unlock()
	cancelled, repeats := 0, 0
	for body, receipt := range l.accepted {
		ran, hasRun := l.firstRun[body]
		switch {
		case l.gone[body] && hasRun:
			s.Errorf("message %s ran though it was cancelled", body)
		case l.gone[body]:
			cancelled++
		case l.done[body] == 0:
			s.Errorf("message %s was lost", body)
		case l.ids[body] != receipt.ID:
			s.Errorf("message %s was accepted as %s, but ran as %s", body, receipt.ID, l.ids[body])
		// A duplicate's receipt has the due time of the next attempt, which may not be the first.
		case receipt.Outcome != "duplicate" && ran.Before(receipt.DueAt):
			s.Errorf("message %s ran %v early", body, receipt.DueAt.Sub(ran))
		default:
			repeats += l.done[body] - 1
		}
	}
	s.Logf("%d accepted, %d cancelled, %d reclaimed, %d repeated", len(l.accepted), cancelled, stats.Totals.Reclaimed, repeats)
	Equal(s, []int{stats.Totals.Sent, stats.Totals.Handled, stats.Totals.Cancelled, stats.Dead}, []int{len(l.accepted), len(l.accepted) - cancelled, cancelled, 0})
	if stats.Totals.Reclaimed < inFlight || repeats > stats.Totals.Reclaimed {
		s.Errorf("the messages in flight must be reclaimed, and only they may repeat")
	}
}
