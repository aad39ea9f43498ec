package mailtest

import (
	"bytes"
	"io"
	"net/http"
	"sync"
	"time"
)

const maxRequestSize = 1 << 20

// Traffic delays and counts a handler's requests.
type Traffic struct {
	mu          sync.Mutex
	latency     time.Duration
	requests    int
	connections map[string]bool
}

// SetLatency delays each request from now on.
func (t *Traffic) SetLatency(latency time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.latency = latency
}

// Requests is how many have come.
func (t *Traffic) Requests() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.requests
}

// Connections is how many the requests have come on.
func (t *Traffic) Connections() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.connections)
}

// admit reports whether the client is still there after the latency.
func (t *Traffic) admit(r *http.Request) bool {
	// Until the body is read, the server does not notice a client that leaves.
	body, err := io.ReadAll(io.LimitReader(r.Body, maxRequestSize))
	r.Body = io.NopCloser(bytes.NewReader(body))
	t.mu.Lock()
	if t.connections == nil {
		t.connections = map[string]bool{}
	}
	t.requests++
	t.connections[r.RemoteAddr] = true
	latency := t.latency
	t.mu.Unlock()
	return err == nil && pause(r, latency)
}

func pause(r *http.Request, duration time.Duration) bool {
	select {
	case <-time.After(duration):
		return true
	case <-r.Context().Done():
		return false
	}
}
