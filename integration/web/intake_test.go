package web

import (
	"crypto/x509"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"strings"
	"syscall"
	"testing"

	"github.com/duestream/duestream/integration/harness/redistopo"
	"github.com/duestream/duestream/integration/harness/site"
)

// isProblem checks that an answer is a problem document with a status, whose detail names the cause.
func isProblem(s *site.Site, got site.Response, status int, words string) {
	s.Helper()
	site.Equal(s, got.Status, status)
	site.Equal(s, got.Header.Get("Content-Type"), "application/problem+json")
	s.Contains(site.Decode[struct{ Detail string }](s, got.Body).Detail, words)
}

func TestTheSendRoute(t *testing.T) {
	s := site.New(t)
	_, url := s.Serve()
	route := url + "/v1/queues/%E8%AE%A2%E5%8D%95/messages"
	created := s.Request(http.MethodPost, route+"?key=a%2Fb&kind=k&header=h%3D1&backoff_min=2s&backoff_max=1m&at=2099-03-04T09:30:00+08:00", "a=1&delay=2",
		"Content-Type", "application/x-www-form-urlencoded")
	site.Equal(s, created.Status, http.StatusCreated)
	s.Contains(created.Body, `"queue":"订单","key":"a/b","outcome":"created","due_at":"2099-03-04T01:30:00.000Z"`)
	stored := s.List("订单", "scheduled")[0]
	site.Equal(s, []string{stored.Body, stored.Kind, stored.Headers["h"]}, []string{"a=1&delay=2", "k", "1"})
	s.Contains(s.Request(http.MethodGet, url+"/v1/queues/%E8%AE%A2%E5%8D%95/keys/a%2Fb", "").Body, `"backoff_min":"2s","backoff_max":"1m"`)
	site.Equal(s, s.Request(http.MethodPost, route+"?key=a%2Fb", "").Status, http.StatusOK)
	s.Contains(s.Request(http.MethodPost, route+"?key=a%2Fb&replace=true", "").Body, "replaced")

	for query, words := range map[string]string{
		"dealy=5s": `no option "dealy"`, "delay=5": "no unit", "delay=1s&delay=2s": "twice", "at=2099-01-01T00:00:00": "no time zone",
		"delay=1s&at=2099-01-01T00:00:00Z": "cannot go together", "replace=true": "needs a key", "key=": "empty", "key=%zz": "malformed",
	} {
		isProblem(s, s.Request(http.MethodPost, route+"?"+query, "x"), http.StatusBadRequest, words)
	}
	isProblem(s, s.Request(http.MethodPost, route, strings.Repeat("x", 1<<20+1)), http.StatusRequestEntityTooLarge, "limit")
	isProblem(s, s.Request(http.MethodGet, route, ""), http.StatusMethodNotAllowed, "POST")
	isProblem(s, s.Request(http.MethodPost, url+"/nowhere", ""), http.StatusNotFound, "no such route")
	isProblem(s, s.Request(http.MethodPost, route, "", "Origin", "http://other.example"), http.StatusForbidden, "other sites")
	isProblem(s, s.Request(http.MethodPost, route, "", "Host", "rebound.example"), http.StatusForbidden, "Host")

	s.Run("duectl", "set", "--queue", "订单", "--capacity", "1")
	full := s.Request(http.MethodPost, route, "x")
	isProblem(s, full, http.StatusTooManyRequests, "is full")
	site.Equal(s, full.Header.Get("Retry-After"), "1")
	site.Equal(s, s.Stats("订单").Totals.Sent, 2)
}

func TestATokenGuardsTheIntake(t *testing.T) {
	s := site.New(t)
	s.Env = append(s.Env, "DUESTREAM_TOKEN=hunter2")
	producer, url := s.Serve()
	for _, header := range []string{"", "Bearer ", "Bearer hunter", "Basic hunter2"} {
		isProblem(s, s.Request(http.MethodPost, url+"/v1/queues/q/messages", "x", "Authorization", header), http.StatusUnauthorized, "Bearer")
	}
	site.Equal(s, s.Request(http.MethodPost, url+"/v1/queues/q/messages", "x", "Authorization", "Bearer hunter2").Status, http.StatusCreated)
	site.Equal(s, s.Stats("q").Totals.Sent, 1)
	site.Equal(s, strings.Contains(producer.Stderr.String(), "hunter2"), false)
}

func TestServeAppliesItsFileOnceRedisIsThereAndAgainOnSIGHUP(t *testing.T) {
	s := site.New(t)
	s.WriteFile("d.yml", "queues: {q: {bind: a}}\nschedules: {s: {queue: q, cron: '@yearly'}}")
	address := redistopo.ReserveAddress(s)
	producer, url := s.Serve("--config", "d.yml", "--redis", "redis://"+address)
	publish := func(topic string) int {
		return s.Request(http.MethodPost, url+"/v1/topics/"+topic+"/messages", "x").Status
	}
	site.Equal(s, publish("a"), http.StatusServiceUnavailable)
	s.Forward(address)
	s.WaitFor("Redis to be found", func() bool { return publish("b") != http.StatusServiceUnavailable })
	site.Equal(s, publish("a"), http.StatusCreated)

	s.WriteFile("d.yml", "queues:\n  q: {bind: b}\n  r: {capactiy: 1}")
	s.OK(producer.Signal(syscall.SIGHUP))
	producer.Await(&producer.Stderr, `d.yml:3: queues.r.capactiy: there is no such key: the nearest is capacity`)
	site.Equal(s, []int{publish("a"), publish("b"), s.Stats("q").Schedules}, []int{http.StatusCreated, http.StatusNotFound, 1})

	s.WriteFile("d.yml", "queues: {q: {bind: b}}")
	s.OK(producer.Signal(syscall.SIGHUP))
	producer.Await(&producer.Stderr, `update queue q: bind from a to b`)
	site.Equal(s, []int{publish("a"), publish("b"), s.Stats("q").Schedules}, []int{http.StatusNotFound, http.StatusCreated, 0})
	producer.End(syscall.SIGTERM)
}

func TestServeOverTLS(t *testing.T) {
	s := site.New(t)
	donor := httptest.NewTLSServer(nil) // of a certificate for 127.0.0.1, and a client that trusts it
	defer donor.Close()
	key, err := x509.MarshalPKCS8PrivateKey(donor.TLS.Certificates[0].PrivateKey)
	s.OK(err)
	s.WriteFile("cert.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: donor.Certificate().Raw})))
	s.WriteFile("key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	producer, url := s.Serve("--tls-cert", "cert.pem", "--tls-key", "key.pem")
	s.Contains(url, "https://")

	s.WriteFile("cert.pem", "half written")
	s.OK(producer.Signal(syscall.SIGHUP))
	producer.Await(&producer.Stderr, "keeping the old certificate")
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url+"/v1/queues/q/messages", nil)
	s.OK(err)
	response, err := donor.Client().Do(request)
	s.OK(err)
	defer response.Body.Close()
	site.Equal(s, response.StatusCode, http.StatusCreated)
}
