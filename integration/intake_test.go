package integration

import (
	"crypto/x509"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"strings"
	"syscall"
	"testing"

	"github.com/duestream/duestream/integration/redistopo"
)

// problem checks that an answer is a problem document with a status, whose detail names the cause.
func (s *site) problem(got answer, status int, words string) {
	s.Helper()
	equal(s, got.status, status)
	equal(s, got.header.Get("Content-Type"), "application/problem+json")
	s.contains(decode[struct{ Detail string }](s, got.body).Detail, words)
}

func TestTheSendRoute(t *testing.T) {
	s := newSite(t)
	_, url := s.serve()
	route := url + "/v1/queues/%E8%AE%A2%E5%8D%95/messages"
	created := s.request(http.MethodPost, route+"?key=a%2Fb&kind=k&header=h%3D1&backoff_min=2s&backoff_max=1m&at=2099-03-04T09:30:00+08:00", "a=1&delay=2",
		"Content-Type", "application/x-www-form-urlencoded")
	equal(s, created.status, http.StatusCreated)
	s.contains(created.body, `"queue":"订单","key":"a/b","outcome":"created","due_at":"2099-03-04T01:30:00.000Z"`)
	stored := s.list("订单", "scheduled")[0]
	equal(s, []string{stored.Body, stored.Kind, stored.Headers["h"]}, []string{"a=1&delay=2", "k", "1"})
	s.contains(s.request(http.MethodGet, url+"/v1/queues/%E8%AE%A2%E5%8D%95/keys/a%2Fb", "").body, `"backoff_min":"2s","backoff_max":"1m"`)
	equal(s, s.request(http.MethodPost, route+"?key=a%2Fb", "").status, http.StatusOK)
	s.contains(s.request(http.MethodPost, route+"?key=a%2Fb&replace=true", "").body, "replaced")

	for query, words := range map[string]string{
		"dealy=5s": `no option "dealy"`, "delay=5": "no unit", "delay=1s&delay=2s": "twice", "at=2099-01-01T00:00:00": "no time zone",
		"delay=1s&at=2099-01-01T00:00:00Z": "cannot go together", "replace=true": "needs a key", "key=": "empty", "key=%zz": "malformed",
	} {
		s.problem(s.request(http.MethodPost, route+"?"+query, "x"), http.StatusBadRequest, words)
	}
	s.problem(s.request(http.MethodPost, route, strings.Repeat("x", 1<<20+1)), http.StatusRequestEntityTooLarge, "limit")
	s.problem(s.request(http.MethodGet, route, ""), http.StatusMethodNotAllowed, "POST")
	s.problem(s.request(http.MethodPost, url+"/nowhere", ""), http.StatusNotFound, "no such route")
	s.problem(s.request(http.MethodPost, route, "", "Origin", "http://other.example"), http.StatusForbidden, "other sites")
	s.problem(s.request(http.MethodPost, route, "", "Host", "rebound.example"), http.StatusForbidden, "Host")

	s.run("duectl", "set", "--queue", "订单", "--capacity", "1")
	full := s.request(http.MethodPost, route, "x")
	s.problem(full, http.StatusTooManyRequests, "is full")
	equal(s, full.header.Get("Retry-After"), "1")
	equal(s, s.stats("订单").Totals.Sent, 2)
}

func TestATokenGuardsTheIntake(t *testing.T) {
	s := newSite(t)
	s.env = append(s.env, "DUESTREAM_TOKEN=hunter2")
	producer, url := s.serve()
	for _, header := range []string{"", "Bearer ", "Bearer hunter", "Basic hunter2"} {
		s.problem(s.request(http.MethodPost, url+"/v1/queues/q/messages", "x", "Authorization", header), http.StatusUnauthorized, "Bearer")
	}
	equal(s, s.request(http.MethodPost, url+"/v1/queues/q/messages", "x", "Authorization", "Bearer hunter2").status, http.StatusCreated)
	equal(s, s.stats("q").Totals.Sent, 1)
	equal(s, strings.Contains(producer.stderr.String(), "hunter2"), false)
}

func TestServeAppliesItsFileOnceRedisIsThereAndAgainOnSIGHUP(t *testing.T) {
	s := newSite(t)
	s.write("d.yml", "queues: {q: {bind: a}}\nschedules: {s: {queue: q, cron: '@yearly'}}")
	address := redistopo.ReserveAddress(s)
	producer, url := s.serve("--config", "d.yml", "--redis", "redis://"+address)
	publish := func(topic string) int {
		return s.request(http.MethodPost, url+"/v1/topics/"+topic+"/messages", "x").status
	}
	equal(s, publish("a"), http.StatusServiceUnavailable)
	s.forward(address)
	s.waitFor("Redis to be found", func() bool { return publish("b") != http.StatusServiceUnavailable })
	equal(s, publish("a"), http.StatusCreated)

	s.write("d.yml", "queues:\n  q: {bind: b}\n  r: {capactiy: 1}")
	s.ok(producer.Signal(syscall.SIGHUP))
	producer.await(&producer.stderr, `d.yml:3: queues.r.capactiy: there is no such key: the nearest is capacity`)
	equal(s, []int{publish("a"), publish("b"), s.stats("q").Schedules}, []int{http.StatusCreated, http.StatusNotFound, 1})

	s.write("d.yml", "queues: {q: {bind: b}}")
	s.ok(producer.Signal(syscall.SIGHUP))
	producer.await(&producer.stderr, `update queue q: bind from a to b`)
	equal(s, []int{publish("a"), publish("b"), s.stats("q").Schedules}, []int{http.StatusNotFound, http.StatusCreated, 0})
	producer.end(syscall.SIGTERM)
}

func TestServeOverTLS(t *testing.T) {
	s := newSite(t)
	donor := httptest.NewTLSServer(nil) // of a certificate for 127.0.0.1, and a client that trusts it
	defer donor.Close()
	key, err := x509.MarshalPKCS8PrivateKey(donor.TLS.Certificates[0].PrivateKey)
	s.ok(err)
	s.write("cert.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: donor.Certificate().Raw})))
	s.write("key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	producer, url := s.serve("--tls-cert", "cert.pem", "--tls-key", "key.pem")
	s.contains(url, "https://")

	s.write("cert.pem", "half written")
	s.ok(producer.Signal(syscall.SIGHUP))
	producer.await(&producer.stderr, "keeping the old certificate")
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url+"/v1/queues/q/messages", nil)
	s.ok(err)
	response, err := donor.Client().Do(request)
	s.ok(err)
	defer response.Body.Close()
	equal(s, response.StatusCode, http.StatusCreated)
}
