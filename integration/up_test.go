package integration

import (
	"cmp"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/duestream/duestream/common/process/redisserver"
)

// onlyOnPath leaves the site a PATH with the named programs, by their paths, and no others.
func (s *site) onlyOnPath(programs map[string]string) {
	s.Helper()
	folder := s.TempDir()
	for _, name := range []string{"sh", "ps", "sleep"} {
		path, err := exec.LookPath(name)
		s.ok(err)
		programs[name] = path
	}
	for name, path := range programs {
		s.ok(os.Symlink(path, filepath.Join(folder, name)))
	}
	s.env = append(s.env, "PATH="+folder)
}

// descendants maps the ids of all the processes under one to their commands.
func (s *site) descendants(pid int) map[string]string {
	s.Helper()
	found := map[string]string{strconv.Itoa(pid): ""}
	table := s.run("/bin/sh", "-c", "ps -A -ww -o pid= -o ppid= -o args=")
	for range 3 {
		for line := range strings.Lines(table) {
			fields := strings.Fields(line)
			if _, under := found[fields[1]]; under {
				found[fields[0]] = filepath.Base(fields[2])
			}
		}
	}
	delete(found, strconv.Itoa(pid))
	return found
}

// tryUp runs the line that up suggests as it is shown, and returns the processes that up has.
func (s *site) tryUp(up *daemon, cmd *exec.Cmd) map[string]string {
	s.Helper()
	s.run("/bin/sh", "-c", up.await(&up.stderr, `another terminal:\s+(.*)\n`))
	up.await(&up.stdout, `"queue":"default".*"body":"hello"`)
	processes := s.descendants(cmd.Process.Pid)
	for _, name := range []string{"producer", "consumer", "reaper"} {
		s.contains(strings.Join(slices.Collect(maps.Values(processes)), " "), name)
	}
	return processes
}

// pressCtrlC signals the whole process group, as a terminal does.
func (s *site) pressCtrlC(up *daemon, cmd *exec.Cmd, processes map[string]string) {
	s.Helper()
	s.ok(syscall.Kill(-cmd.Process.Pid, syscall.SIGINT))
	s.waitFor("up to exit", up.exited)
	for pid, name := range processes {
		if !s.gone(pid) {
			s.Errorf("%s was left behind", name)
		}
	}
}

func TestUpFromACheckout(t *testing.T) {
	s := newSite(t)
	// The builds that up starts, and the one that it suggests, then share the tests' cache too.
	s.env = append(s.env, "GOFLAGS="+strings.Join(append(buildFlags(), os.Getenv("GOFLAGS")), " "))
	cmd := s.command(s.deployTool("go"), "run", "./common/cmd/duectl", "up", "--redis", "redis://"+s.addr, "--namespace", "try", "--listen", "127.0.0.1:0")
	cmd.Dir = ".."
	up := s.startCommand(cmd)
	// With an empty build cache, the wait for the compiler can be longer than any other.
	for !strings.Contains(up.stderr.String(), "duestream is up") && !up.exited() {
		time.Sleep(10 * time.Millisecond)
	}
	s.pressCtrlC(up, cmd, s.tryUp(up, cmd))
	s.contains(s.run("duectl", "stats", "--namespace", "try", "--json"), `"handled":1,`)
}

func TestUpKeepsMessagesInItsPrivateRedis(t *testing.T) {
	s := newSite(t)
	server := cmp.Or(os.Getenv("DUESTREAM_TEST_REDIS_SERVER"), redisserver.Find())
	if server == "" {
		t.Fatal("this test needs a redis-server or valkey-server binary")
	}
	s.onlyOnPath(map[string]string{"valkey-server": server})
	cmd := s.command("duectl", "up", "--data", "my data", "--listen", "127.0.0.1:0")
	up := s.startCommand(cmd)
	processes := s.tryUp(up, cmd)
	s.run("producer", "send", "--redis", up.await(&up.stderr, `Redis +(redis://[\d.:]+), a private`), "--queue", "q", "--key", "kept", "--delay", "1h", "x")

	second := s.start("duectl", "up", "--data", "my data", "--listen", "127.0.0.1:0")
	second.await(&second.stderr, "another duectl up is using")
	s.pressCtrlC(up, cmd, processes)
	s.ok(up.Wait())

	up = s.start("duectl", "up", "--data", "my data", "--listen", "127.0.0.1:0")
	s.contains(s.run("duectl", "get", "--redis", up.await(&up.stderr, `Redis +(redis://[\d.:]+)`), "--queue", "q", "--key", "kept"), "scheduled")
}

func TestUpWithNoRedisAtAll(t *testing.T) {
	s := newSite(t)
	s.onlyOnPath(map[string]string{})
	cmd := s.command("duectl", "up", "--listen", "127.0.0.1:0")
	up := s.startCommand(cmd)
	up.await(&up.stderr, "nothing is saved")
	for pid, name := range s.tryUp(up, cmd) {
		if id, _ := strconv.Atoi(pid); name == "consumer" {
			s.ok(syscall.Kill(id, syscall.SIGKILL))
		}
	}
	equal(s, s.request(http.MethodPost, up.await(&up.stderr, `curl -d hello '(\S+)\?`), "after the kill").status, http.StatusCreated)
	up.await(&up.stdout, "after the kill")

	// The stand-in runs every script, and not only those of the quick start.
	s.env = append(s.env, "DUESTREAM_REDIS="+up.await(&up.stderr, `Redis +(redis://[\d.:]+)`))
	s.run("duectl", "set", "--queue", "q", "--shards", "2", "--lease", "1s", "--max-attempts", "2", "--capacity", "10")
	s.run("producer", "send", "--queue", "q", "--key", "k", "--delay", "1h", "--header", "a=b", "x")
	s.run("producer", "send", "--queue", "q", "--key", "k", "--delay", "1h", "--replace", "x")
	equal(s, len(s.list("q", "scheduled")), 1)
	s.run("duectl", "reschedule", "--queue", "q", "--key", "k", "--delay", "0")
	equal(s, len(s.list("q", "ready")), 1)
	victim := s.start("consumer", "run", "--queue", "q", "--exec", "exec sleep 30")
	s.waitFor("it to run", func() bool { return len(s.list("q", "running")) == 1 })
	_ = victim.Kill()
	s.start("consumer", "run", "--queue", "q", "--exec", "[ $DUE_ATTEMPT = 1 ]")
	equal(s, s.drained("q").Dead, 1)
	s.run("duectl", "redrive", "--queue", "q", "--all", "--yes")
	equal(s, s.drained("q").Totals.Handled, 1)

	s.run("duectl", "set", "--queue", "wait", "--ttl", "10ms", "--dead-letter-topic", "t")
	s.run("duectl", "set", "--queue", "default", "--bind", "#", "--rate", "100/s")
	s.run("duectl", "pause", "--queue", "default")
	s.run("duectl", "resume", "--queue", "default")
	s.run("duectl", "schedule", "--queue", "wait", "--name", "a", "--every", "50ms", "by interval")
	s.run("duectl", "schedule", "--queue", "wait", "--name", "b", "--cron", "* * * * * *", "by cron")
	up.await(&up.stdout, "by interval")
	up.await(&up.stdout, "by cron")
	s.contains(s.run("duectl", "schedules"), "every 50ms")

	s.pressCtrlC(up, cmd, s.descendants(cmd.Process.Pid))
	s.ok(up.Wait())
}

// watchDemo waits until every view of the dashboard has something to show, and mends a queue.
func (s *site) watchDemo(up *daemon) {
	s.Helper()
	url := up.await(&up.stderr, `Dashboard (http://[\d.:]+)`)
	webAwait(s, url, `No consumer invoices .* Paused emails .* Dead letters webhooks .* in this span [1-9]`)
	webAwait(s, url+"/queue?queue=orders", `Cancelled [1-9]`)
	webAwait(s, url+"/messages?queue=webhooks&state=dead&error=503", `order-\d+ order.paid .* 3 POST`)
	webAwait(s, url+"/search?key=coupon-0598", `coupons scheduled`)
	webAwait(s, url+"/consumers", `webhooks Alive`)
	webAwait(s, url+"/schedules", `daily-sales reports .* stock-sync reports every 10s`)
	equal(s, s.request(http.MethodPost, url+"/resume?queue=emails", "").status, http.StatusOK)
	webAwait(s, url+"/queue?queue=emails", `Handled [1-9]`)
}

func TestUpDemoLeavesRealQueuesAlone(t *testing.T) {
	w := newCtlSite(t)
	for _, queue := range []string{"default", "orders"} {
		w.run("producer", "send", "--queue", queue, "real")
	}
	keys := func() []string { return slices.Sorted(slices.Values(w.rdb.Keys(t.Context(), "*").Val())) }
	before := keys()
	up := w.start("duectl", "up", "--demo", "--redis", "redis://"+w.addr, "--listen", "127.0.0.1:0")
	w.watchDemo(up)
	up.end(syscall.SIGTERM)
	equal(w.site, keys(), before)
	equal(w.site, []int{w.stats("default").Ready, w.stats("orders").Ready, w.stats("orders").Totals.Sent}, []int{1, 1, 1})
}

func TestUpDemoOnTheStandIn(t *testing.T) {
	s := newSite(t)
	s.onlyOnPath(map[string]string{})
	// These are meant for another pipeline.
	s.env = append(s.env, "DUESTREAM_METRICS_LISTEN="+s.addr, "DUESTREAM_WAIT_REPLICAS=2", "DUESTREAM_REDIS_CA=absent.pem")
	up := s.start("duectl", "up", "--demo", "--listen", "127.0.0.1:0")
	s.watchDemo(up)
	equal(s, s.request(http.MethodPost, up.await(&up.stderr, `curl -d hello '(\S+)\?`), "hello").status, http.StatusCreated)
	up.await(&up.stdout, `"body":"hello"`)
	up.end(syscall.SIGTERM)
	if log := up.stderr.String(); strings.Contains(log, "still in namespace") {
		t.Error(log)
	}
}
