package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"math"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/duestream/duestream/common/mq"
	"github.com/duestream/duestream/common/process/child"
	"github.com/duestream/duestream/integration/harness/mailtest"
)

const (
	mailUsers   = 10_000
	mailEvery   = 10 * time.Second
	mailLatency = 50 * time.Millisecond
	// loopSample is how many checks stand for a pass of the one-by-one loop.
	loopSample = 200
)

// mail runs the built binaries on the mail section of a config file, once at each size.
func (b *bench) mail(ctx context.Context, out io.Writer) error {
	ctx, cancel := context.WithTimeout(ctx, scenarioTimeout)
	defer cancel()
	log.Print("mail")
	pass, err := b.timeLoop(ctx)
	if err != nil {
		return err
	}
	small, err := b.timeReminders(ctx, mailUsers/10)
	if err != nil {
		return err
	}
	full, err := b.timeReminders(ctx, mailUsers)
	if err != nil {
		return err
	}

	first, last := mean(full.waits[:mailUsers/10]), mean(full.waits[mailUsers-mailUsers/10:])
	apart := math.Abs(first-last) / min(first, last)
	p99, bound := slices.Sorted(slices.Values(full.waits))[mailUsers*99/100], 1.2*mailEvery.Seconds()
	// A client opens connections as its calls overlap, up to the size of its pool.
	pools := 4 * (b.rdb.Options().PoolSize + 1)
	fmt.Fprintf(out, "\n| Mail reminders, %d mailboxes | duestream | A loop, from a sample | Target | |\n| --- | --- | --- | --- | --- |\n", mailUsers)
	fmt.Fprintf(out, "| p99 from arrival to reminder | %.1f s | %.0f s | ≤ %.0f s | %s |\n", p99, 0.99*pass.Seconds(), bound, verdict[p99 <= bound])
	fmt.Fprintf(out, "| mean wait, first and last tenth of the roster | %.2f s, %.2f s | | within 10%% | %s |\n", first, last, verdict[apart <= 0.1])
	fmt.Fprintf(out, "| most Redis connections, at %d and %d users | %d, %d | | ≤ %d, the pools of 4 processes | %s |\n",
		mailUsers/10, mailUsers, small.connections, full.connections, pools, verdict[full.connections <= pools])
	return nil
}

func mean(values []float64) (mean float64) {
	for _, value := range values {
		mean += value / float64(len(values))
	}
	return mean
}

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

func (b *bench) openPostOffice(ctx context.Context, users, replicas int, settings string) (*postOffice, error) {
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
		words := append(strings.Fields(command), "--config", file)
		var process *child.Process
		if process, err = child.Start(b.command(ctx, words[0], words[1:]...)); err == nil {
			p.stops = append(p.stops, func() { _ = process.Kill() })
		}
	}
	return p, err
}

func until(ctx context.Context, condition func() bool) error {
	for !condition() && ctx.Err() == nil {
		time.Sleep(50 * time.Millisecond)
	}
	return ctx.Err()
}

// timeLoop has one handler check mailboxes back to back, and scales that up to one pass of them all.
func (b *bench) timeLoop(ctx context.Context) (time.Duration, error) {
	p, err := b.openPostOffice(ctx, loopSample, 1, "every: 10ms, concurrency: 1")
	defer p.close()
	if err != nil {
		return 0, err
	}
	if err := until(ctx, func() bool { return p.graph.Requests() > 0 }); err != nil {
		return 0, err
	}
	start, before := time.Now(), p.graph.Requests()
	err = until(ctx, func() bool { return p.graph.Requests() >= before+loopSample })
	return time.Since(start) * mailUsers / time.Duration(max(p.graph.Requests()-before, 1)), err
}

type mailRun struct {
	waits       []float64 // in seconds, in the order of the roster
	connections int
}

// timeReminders gives each user one mail, at a random moment of two intervals.
func (b *bench) timeReminders(ctx context.Context, users int) (run mailRun, err error) {
	p, err := b.openPostOffice(ctx, users, 2, "every: "+mailEvery.String())
	defer p.close()
	if err != nil {
		return run, err
	}
	client, err := mq.New(b.rdb, mq.Config{})
	if err != nil {
		return run, err
	}
	countConnections := func() {
		connected, _ := strconv.Atoi(b.rdb.InfoMap(ctx, "clients").Item("Clients", "connected_clients"))
		run.connections = max(run.connections, connected-int(b.rdb.PoolStats().TotalConns))
	}
	for i := range users {
		err := until(ctx, func() bool { _, err := client.Checkpoint(ctx, "mail.checks", userName(i)); return err == nil })
		if err != nil {
			return run, fmt.Errorf("waiting for the first checks: %w", err)
		}
	}

	arrivals, start := make([]time.Time, users), time.Now().Add(time.Second)
	for n, i := range rand.Perm(users) {
		time.Sleep(time.Until(start.Add(2 * mailEvery * time.Duration(n) / time.Duration(users))))
		arrivals[i] = time.Now()
		if p.graph.Deliver(userName(i), mailtest.Message{Subject: "hello"}); n%100 == 0 {
			countConnections()
		}
	}
	err = until(ctx, func() bool {
		countConnections()
		p.mu.Lock()
		defer p.mu.Unlock()
		return len(p.reminded) >= users
	})
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, arrival := range arrivals {
		if times := p.reminded[userName(i)]; len(times) != 1 {
			return run, errors.Join(fmt.Errorf("%s had %d reminders", userName(i), len(times)), err)
		}
		run.waits = append(run.waits, p.reminded[userName(i)][0].Sub(arrival).Seconds())
	}
	return run, nil
}
