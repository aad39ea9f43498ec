package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/duestream/duestream/common/process/child"
	"github.com/duestream/duestream/integration/harness/mailtest"
)

// A postOffice is a mail server, a webhook, and the pipeline between them.
type postOffice struct {
	graph mailtest.Graph
	stops []func()

	mu       sync.Mutex
	reminded map[string][]time.Time // by user
}

func (p *postOffice) ServeHTTP(_ http.ResponseWriter, r *http.Request) {
	var notice struct{ User string }
	_ = json.NewDecoder(r.Body).Decode(&notice) // One that is unreadable leaves its user waiting.
	p.mu.Lock()
	defer p.mu.Unlock()
	p.reminded[notice.User] = append(p.reminded[notice.User], time.Now())
}

func (p *postOffice) close() {
	for _, stop := range slices.Backward(p.stops) {
		stop()
	}
}

func userName(i int) string { return fmt.Sprintf("user%05d", i) }

func (b *mailBench) openPostOffice(ctx context.Context, users, replicas int, settings string) (*postOffice, error) {
	p := &postOffice{reminded: map[string][]time.Time{}}
	roster := []byte("user\n")
	for i := range users {
		p.graph.Add(userName(i))
		roster = fmt.Appendln(roster, userName(i))
	}
	p.graph.SetLatency(mailLatency)
	server, hook := httptest.NewServer(&p.graph), httptest.NewServer(p)
	p.stops = append(p.stops, server.Close, hook.Close)

	file := filepath.Join(b.folder, "mail.yml")
	text := fmt.Sprintf(`mail: {roster: users.csv, %s, notify: {webhook: {url: %q}},
  source: {protocol: graph, address: %q, oauth: {token_url: %q, client_id: %q, client_secret: %q}}}`,
		settings, hook.URL, server.URL+"/v1.0", server.URL+mailtest.TokenPath, mailtest.ClientID, mailtest.ClientSecret)
	err := errors.Join(b.rdb.FlushAll(ctx).Err(),
		os.WriteFile(file, []byte(text), 0o600), os.WriteFile(filepath.Join(b.folder, "users.csv"), roster, 0o600))
	commands := append([]string{"producer serve --listen 127.0.0.1:0", "reaper run"}, slices.Repeat([]string{"consumer run"}, replicas)...)
	for _, command := range commands {
		if err != nil {
			break
		}
		words := append(strings.Fields(command), "--config", file, "--redis", "redis://"+b.rdb.Options().Addr)
		var process *child.Process
		process, err = child.Start(exec.CommandContext(ctx, filepath.Join(b.programs, words[0]), words[1:]...))
		if err == nil {
			p.stops = append(p.stops, func() { _ = process.Kill() })
		}
	}
	return p, err
}
