package integration

import (
	"io"
	"net"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/duestream/duestream/integration/redistopo"
)

// forward makes the site's Redis answer at another address too, until stop is called.
func (s *site) forward(address string) (stop func()) {
	s.Helper()
	listener, err := new(net.ListenConfig).Listen(s.Context(), "tcp", address)
	s.ok(err)
	done := make(chan struct{})
	go func() {
		defer close(done)
		for {
			front, err := listener.Accept()
			if err != nil {
				return
			}
			defer front.Close()
			if back, err := new(net.Dialer).DialContext(s.Context(), "tcp", s.addr); err == nil {
				defer back.Close()
				go func() { _, _ = io.Copy(back, front) }()
				go func() { _, _ = io.Copy(front, back) }()
			}
		}
	}()
	stop = func() {
		listener.Close()
		<-done
	}
	s.Cleanup(stop)
	return stop
}

func TestDaemonsWaitForRedisAndResumeWithBoundedLogs(t *testing.T) {
	s := newSite(t)
	address := redistopo.ReserveAddress(s)
	redis := "--redis=redis://" + address
	start := time.Now()
	producer, url := s.serve(redis)
	reaper := s.start("reaper", "run", redis)
	consumer := s.start("consumer", "run", redis, "--queue", "q", "--print")
	reaper.await(&reaper.stderr, "cannot reach Redis")
	consumer.await(&consumer.stderr, "cannot reach Redis")

	for _, body := range []string{"first", "second"} {
		send := func() int { return s.request(http.MethodPost, url+"/v1/queues/q/messages?delay=10ms", body).status }
		for range 10 {
			equal(s, send(), http.StatusServiceUnavailable)
		}
		stop := s.forward(address)
		s.waitFor("a send to succeed", func() bool { return send() == http.StatusCreated })
		consumer.await(&consumer.stdout, body)
		s.drained("q")
		stop()
	}
	for _, d := range []*daemon{producer, reaper, consumer} {
		d.end(syscall.SIGTERM)
		// An outage is logged again every 30 seconds.
		if lines := strings.Count(d.stderr.String(), "\n"); lines > 8+int(time.Since(start)/(30*time.Second)) {
			t.Errorf("a daemon logged %d lines", lines)
		}
	}
}

func TestACommandGivesUpOnAServerThatNeverAnswers(t *testing.T) {
	s := newSite(t)
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	s.ok(err)
	defer listener.Close()
	command := s.start("duectl", "stats", "--redis", "redis://"+listener.Addr().String())
	command.await(&command.stderr, "Redis is unavailable")
}
