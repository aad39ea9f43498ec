package faults_test

import (
	"net"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/duestream/duestream/integration/harness/redistopo"
	"github.com/duestream/duestream/integration/harness/site"
)

func TestDaemonsWaitForRedisAndResumeWithBoundedLogs(t *testing.T) {
	s := site.New(t)
	address := redistopo.ReserveAddress(s)
	redis := "--redis=redis://" + address
	start := time.Now()
	producer, url := s.Serve(redis)
	reaper := s.Start("reaper", "run", redis)
	consumer := s.Start("consumer", "run", redis, "--queue", "q", "--print")
	reaper.Await(&reaper.Stderr, "cannot reach Redis")
	consumer.Await(&consumer.Stderr, "cannot reach Redis")

	for _, body := range []string{"first", "second"} {
		send := func() int { return s.Request(http.MethodPost, url+"/v1/queues/q/messages?delay=10ms", body).Status }
		for range 10 {
			site.Equal(s, send(), http.StatusServiceUnavailable)
		}
		stop := s.Forward(address)
		s.WaitFor("a send to succeed", func() bool { return send() == http.StatusCreated })
		consumer.Await(&consumer.Stdout, body)
		s.Drained("q")
		stop()
	}
	for _, d := range []*site.Daemon{producer, reaper, consumer} {
		d.End(syscall.SIGTERM)
		// An outage is logged again every 30 seconds.
		if lines := strings.Count(d.Stderr.String(), "\n"); lines > 8+int(time.Since(start)/(30*time.Second)) {
			t.Errorf("a daemon logged %d lines", lines)
		}
	}
}

func TestACommandGivesUpOnAServerThatNeverAnswers(t *testing.T) {
	s := site.New(t)
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	s.OK(err)
	defer listener.Close()
	command := s.Start("duectl", "stats", "--redis", "redis://"+listener.Addr().String())
	command.Await(&command.Stderr, "Redis is unavailable")
}
