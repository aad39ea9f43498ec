package cli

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
	"github.com/duestream/duestream/integration/harness/site"
)

// descendants maps the ids of all the processes under one to their commands.
func descendants(s *site.Site, pid int) map[string]string {
	s.Helper()
	found := map[string]string{strconv.Itoa(pid): ""}
	table := s.Run("/bin/sh", "-c", "ps -A -ww -o pid= -o ppid= -o args=")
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
func tryUp(s *site.Site, up *site.Daemon, cmd *exec.Cmd) map[string]string {
	s.Helper()
	s.Run("/bin/sh", "-c", up.Await(&up.Stderr, `another terminal:\s+(.*)\n`))
	up.Await(&up.Stdout, `"queue":"default".*"body":"hello"`)
	processes := descendants(s, cmd.Process.Pid)
	for _, name := range []string{"producer", "consumer", "reaper"} {
		s.Contains(strings.Join(slices.Collect(maps.Values(processes)), " "), name)
	}
	return processes
}

// pressCtrlC signals the whole process group, as a terminal does.
func pressCtrlC(s *site.Site, up *site.Daemon, cmd *exec.Cmd, processes map[string]string) {
	s.Helper()
	s.OK(syscall.Kill(-cmd.Process.Pid, syscall.SIGINT))
	s.WaitFor("up to exit", up.Exited)
	for pid, name := range processes {
		if !s.Gone(pid) {
			s.Errorf("%s was left behind", name)
		}
	}
}

func TestUpFromACheckout(t *testing.T) {
	s := site.New(t)
	// The builds that up starts, and the one that it suggests, then share the tests' cache too.
	s.Env = append(s.Env, "GOFLAGS="+strings.Join(append(site.BuildFlags(), os.Getenv("GOFLAGS")), " "))
	cmd := s.Command(s.Tool("go"), "run", "./common/cmd/duectl", "up", "--redis", "redis://"+s.Addr, "--namespace", "try", "--listen", "127.0.0.1:0")
	cmd.Dir = site.Path(".")
	up := s.StartCommand(cmd)
	// With an empty build cache, the wait for the compiler can be longer than any other.
	for !strings.Contains(up.Stderr.String(), "duestream is up") && !up.Exited() {
		time.Sleep(10 * time.Millisecond)
	}
	pressCtrlC(s, up, cmd, tryUp(s, up, cmd))
	s.Contains(s.Run("duectl", "stats", "--namespace", "try", "--json"), `"handled":1,`)
}

func TestUpKeepsMessagesInItsPrivateRedis(t *testing.T) {
	s := site.New(t)
	server := cmp.Or(os.Getenv("DUESTREAM_TEST_REDIS_SERVER"), redisserver.Find())
	if server == "" {
		t.Fatal("this test needs a redis-server or valkey-server binary")
	}
	s.OnlyOnPath(map[string]string{"valkey-server": server})
	cmd := s.Command("duectl", "up", "--data", "my data", "--listen", "127.0.0.1:0")
	up := s.StartCommand(cmd)
	processes := tryUp(s, up, cmd)
	s.Run("producer", "send", "--redis", up.Await(&up.Stderr, `Redis +(redis://[\d.:]+), a private`), "--queue", "q", "--key", "kept", "--delay", "1h", "x")

	second := s.Start("duectl", "up", "--data", "my data", "--listen", "127.0.0.1:0")
	second.Await(&second.Stderr, "another duectl up is using")
	pressCtrlC(s, up, cmd, processes)
	s.OK(up.Wait())

	up = s.Start("duectl", "up", "--data", "my data", "--listen", "127.0.0.1:0")
	s.Contains(s.Run("duectl", "get", "--redis", up.Await(&up.Stderr, `Redis +(redis://[\d.:]+)`), "--queue", "q", "--key", "kept"), "scheduled")
}

func TestUpWithNoRedisAtAll(t *testing.T) {
	s := site.New(t)
	s.OnlyOnPath(map[string]string{})
	cmd := s.Command("duectl", "up", "--listen", "127.0.0.1:0")
	up := s.StartCommand(cmd)
	up.Await(&up.Stderr, "nothing is saved")
	for pid, name := range tryUp(s, up, cmd) {
		if id, _ := strconv.Atoi(pid); name == "consumer" {
			s.OK(syscall.Kill(id, syscall.SIGKILL))
		}
	}
	site.Equal(s, s.Request(http.MethodPost, up.Await(&up.Stderr, `curl -d hello '(\S+)\?`), "after the kill").Status, http.StatusCreated)
	up.Await(&up.Stdout, "after the kill")

	// The stand-in runs every script, and not only those of the quick start.
	s.Env = append(s.Env, "DUESTREAM_REDIS="+up.Await(&up.Stderr, `Redis +(redis://[\d.:]+)`))
	s.Run("duectl", "set", "--queue", "q", "--shards", "2", "--lease", "1s", "--max-attempts", "2", "--capacity", "10")
	s.Run("producer", "send", "--queue", "q", "--key", "k", "--delay", "1h", "--header", "a=b", "x")
	s.Run("producer", "send", "--queue", "q", "--key", "k", "--delay", "1h", "--replace", "x")
	site.Equal(s, len(s.List("q", "scheduled")), 1)
	s.Run("duectl", "reschedule", "--queue", "q", "--key", "k", "--delay", "0")
	site.Equal(s, len(s.List("q", "ready")), 1)
	victim := s.Start("consumer", "run", "--queue", "q", "--exec", "exec sleep 30")
	s.WaitFor("it to run", func() bool { return len(s.List("q", "running")) == 1 })
	_ = victim.Kill()
	s.Start("consumer", "run", "--queue", "q", "--exec", "[ $DUE_ATTEMPT = 1 ]")
	site.Equal(s, s.Drained("q").Dead, 1)
	s.Run("duectl", "redrive", "--queue", "q", "--all", "--yes")
	site.Equal(s, s.Drained("q").Totals.Handled, 1)

	s.Run("duectl", "set", "--queue", "wait", "--ttl", "10ms", "--dead-letter-topic", "t")
	s.Run("duectl", "set", "--queue", "default", "--bind", "#", "--rate", "100/s")
	s.Run("duectl", "pause", "--queue", "default")
	s.Run("duectl", "resume", "--queue", "default")
	s.Run("duectl", "schedule", "--queue", "wait", "--name", "a", "--every", "50ms", "by interval")
	s.Run("duectl", "schedule", "--queue", "wait", "--name", "b", "--cron", "* * * * * *", "by cron")
	up.Await(&up.Stdout, "by interval")
	up.Await(&up.Stdout, "by cron")
	s.Contains(s.Run("duectl", "schedules"), "every 50ms")

	pressCtrlC(s, up, cmd, descendants(s, cmd.Process.Pid))
	s.OK(up.Wait())
}

// watchDemo waits until every view of the dashboard has something to show, and mends a queue.
func watchDemo(s *site.Site, up *site.Daemon) {
	s.Helper()
	url := up.Await(&up.Stderr, `Dashboard (http://[\d.:]+)`)
	s.AwaitPage(url, `No consumer invoices .* Paused emails .* Dead letters webhooks .* in this span [1-9]`)
	s.AwaitPage(url+"/queue?queue=orders", `Cancelled [1-9]`)
	s.AwaitPage(url+"/messages?queue=webhooks&state=dead&error=503", `order-\d+ order.paid .* 3 POST`)
	s.AwaitPage(url+"/search?key=coupon-0598", `coupons scheduled`)
	s.AwaitPage(url+"/consumers", `webhooks Alive`)
	s.AwaitPage(url+"/schedules", `daily-sales reports .* stock-sync reports every 10s`)
	site.Equal(s, s.Request(http.MethodPost, url+"/resume?queue=emails", "").Status, http.StatusOK)
	s.AwaitPage(url+"/queue?queue=emails", `Handled [1-9]`)
}

func TestUpDemoLeavesRealQueuesAlone(t *testing.T) {
	w := site.New(t)
	for _, queue := range []string{"default", "orders"} {
		w.Run("producer", "send", "--queue", queue, "real")
	}
	keys := func() []string { return slices.Sorted(slices.Values(w.Redis.Keys(t.Context(), "*").Val())) }
	before := keys()
	up := w.Start("duectl", "up", "--demo", "--redis", "redis://"+w.Addr, "--listen", "127.0.0.1:0")
	watchDemo(w, up)
	up.End(syscall.SIGTERM)
	site.Equal(w, keys(), before)
	site.Equal(w, []int{w.Stats("default").Ready, w.Stats("orders").Ready, w.Stats("orders").Totals.Sent}, []int{1, 1, 1})
}

func TestUpDemoOnTheStandIn(t *testing.T) {
	s := site.New(t)
	s.OnlyOnPath(map[string]string{})
	// These are meant for another pipeline.
	s.Env = append(s.Env, "DUESTREAM_METRICS_LISTEN="+s.Addr, "DUESTREAM_WAIT_REPLICAS=2", "DUESTREAM_REDIS_CA=absent.pem")
	up := s.Start("duectl", "up", "--demo", "--listen", "127.0.0.1:0")
	watchDemo(s, up)
	site.Equal(s, s.Request(http.MethodPost, up.Await(&up.Stderr, `curl -d hello '(\S+)\?`), "hello").Status, http.StatusCreated)
	up.Await(&up.Stdout, `"body":"hello"`)
	up.End(syscall.SIGTERM)
	if log := up.Stderr.String(); strings.Contains(log, "still in namespace") {
		t.Error(log)
	}
}
