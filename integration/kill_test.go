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

	"github.com/duestream/duestream/integration/redistopo"
)

// A ledger is the record, outside Redis, of what was accepted and what ran.
type ledger struct {
	site  *site
	queue string
	url   string // of the handler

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

// newLedger also sets the queue up for quick retries and reclaims.
func (s *site) newLedger(queue string) *ledger {
	s.Helper()
	l := &ledger{
		site: s, queue: queue,
		accepted: map[string]message{}, firstRun: map[string]time.Time{}, ids: map[string]string{}, done: map[string]int{}, gone: map[string]bool{},
	}
	server := httptest.NewServer(l)
	s.Cleanup(server.Close)
	l.url = server.URL
	s.run("duectl", "set", "--queue", queue, "--shards", "2", "--lease", "2s", "--backoff-min", "10ms", "--backoff-max", "50ms")
	return l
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
func (l *ledger) send(url string, n int64) {
	s, body := l.site, strconv.FormatInt(n, 10)
	query := fmt.Sprintf("?key=%d&dedupe_for=1h&delay=%dms", n, n%3*100)
	if n%100 == 99 {
		query = fmt.Sprintf("?key=%d&delay=1h", n)
	}
	for s.Context().Err() == nil {
		got, err := s.try(http.MethodPost, url+"/v1/queues/"+l.queue+"/messages"+query, body)
		if err != nil || got.status/100 != 2 {
			time.Sleep(5 * time.Millisecond)
			continue
		}
		receipt := decode[message](s, got.body)
		switch n % 200 {
		case 99:
			s.run("duectl", "cancel", "--queue", l.queue, "--key", body)
		case 199:
			receipt = decode[message](s, s.run("duectl", "reschedule", "--queue", l.queue, "--key", body, "--delay", "50ms", "--json"))
		}
		l.mu.Lock()
		l.accepted[body], l.gone[body] = receipt, n%200 == 99
		l.mu.Unlock()
		return
	}
}

// load has four senders go on, each with a pause between its messages, until stop is called.
func (l *ledger) load(url string, pause time.Duration) (stop func()) {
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

func (l *ledger) awaitProgress() {
	l.site.Helper()
	target := l.handled.Load() + 150
	l.site.waitFor("messages to be handled", func() bool { return l.handled.Load() >= target })
}

// occupy returns once so many handlers are in the middle of a message. They stay there until killed.
func (l *ledger) occupy(handlers int) {
	l.site.Helper()
	l.hold.Store(true)
	l.site.waitFor("every handler to be busy", func() bool { return l.holding.Load() == int64(handlers) })
	l.hold.Store(false)
}

// audit accounts for every message, of which at least inFlight were running at a kill.
func (l *ledger) audit(inFlight int) {
	s := l.site
	s.Helper()
	stats := s.drained(l.queue)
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
	equal(s, []int{stats.Totals.Sent, stats.Totals.Handled, stats.Totals.Cancelled, stats.Dead}, []int{len(l.accepted), len(l.accepted) - cancelled, cancelled, 0})
	if stats.Totals.Reclaimed < inFlight || repeats > stats.Totals.Reclaimed {
		s.Errorf("the messages in flight must be reclaimed, and only they may repeat")
	}
}

func TestKillingEachProcessUnderLoadLosesNothing(t *testing.T) {
	const concurrency, rounds = 8, 3
	s := newSite(t)
	l := s.newLedger("q")
	s.run("duectl", "set", "--queue", "q", "--capacity", "400")
	address := redistopo.ReserveAddress(s)
	consumer := []string{"consumer", "run", "--queue", "q", "--url", l.url, "--concurrency", strconv.Itoa(concurrency)}
	commands := [][]string{{"producer", "serve", "--listen", address}, {"reaper", "run"}, consumer, consumer}
	var daemons []*daemon
	for _, command := range commands {
		daemons = append(daemons, s.start(command[0], command[1:]...))
	}
	restart := func(i int) {
		_ = daemons[i].Kill()
		daemons[i] = s.start(commands[i][0], commands[i][1:]...)
	}

	stopLoad := l.load("http://"+address, 0)
	for range rounds {
		for i := range daemons {
			l.awaitProgress()
			restart(i)
		}
	}
	// Once more, with every handler of both replicas known to be in the middle of a message.
	l.occupy(2 * concurrency)
	restart(2)
	restart(3)
	l.awaitProgress()
	stopLoad()
	l.audit(2 * concurrency)
}
