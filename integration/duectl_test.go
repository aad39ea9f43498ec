package integration

import (
	"context"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"
	"github.com/redis/go-redis/v9"

	"github.com/duestream/duestream/common/mq"
	"github.com/duestream/duestream/common/mqtest"
	"github.com/duestream/duestream/common/process/child"
	"github.com/duestream/duestream/common/service/cli/render"
	"github.com/duestream/duestream/integration/redistopo"
)

// A ctlSite can arrange, through the library or behind its back, what duectl is to find.
type ctlSite struct {
	*site
	rdb    *redis.Client
	client *mq.Client
}

func newCtlSite(t *testing.T) ctlSite {
	t.Helper()
	s := ctlSite{site: newSite(t)}
	s.rdb = redis.NewClient(&redis.Options{Addr: s.addr, ReadTimeout: time.Minute})
	s.client = s.topoClient(s.rdb, 0)
	return s
}

func (s ctlSite) do(args ...any) {
	s.Helper()
	s.ok(s.rdb.Do(s.Context(), args...).Err())
}

func (s ctlSite) send(messages ...mq.Message) []mq.Receipt {
	s.Helper()
	receipts, err := s.client.SendBatch(s.Context(), messages)
	s.ok(err)
	return receipts
}

func (s ctlSite) snapshot(queue string) mq.QueueStats {
	s.Helper()
	stats, err := mq.NewInspector(s.client).Stats(s.Context(), queue)
	s.ok(err)
	return stats[0]
}

// exits returns what duectl writes, and requires an exit code.
func (s ctlSite) exits(code int, args ...string) (stdout, stderr string) {
	s.Helper()
	var out, log strings.Builder
	cmd := s.command("duectl", args...)
	cmd.Stdout, cmd.Stderr = &out, &log
	if err := cmd.Run(); cmd.ProcessState.ExitCode() != code {
		s.Fatalf("duectl %q: %v, want exit code %d\n%s%s", args, err, code, &out, &log)
	}
	return out.String(), log.String()
}

func (s ctlSite) shows(text, pattern string) {
	s.Helper()
	if !regexp.MustCompile("(?m)" + pattern).MatchString(text) {
		s.Fatalf("nothing like %s in:\n%s", pattern, text)
	}
}

// hold runs a reaper, and a consumer that rejects messages of the kind bad and never finishes another.
func (s ctlSite) hold(queue string) {
	mqtest.Consume(s.T, s.client, func(ctx context.Context, d *mq.Delivery) error {
		if d.Kind == "bad" {
			return mq.Permanent(fmt.Errorf("refused %s", d.Key))
		}
		<-ctx.Done()
		return ctx.Err()
	}, queue)
}

// onTerminal runs duectl on a terminal. All that it writes there is the daemon's stdout.
func (s ctlSite) onTerminal(args ...string) (d *daemon, keys io.Writer, resize func(rows, columns uint16)) {
	s.Helper()
	front, back, err := pty.Open()
	s.ok(err)
	defer back.Close()
	resize = func(rows, columns uint16) { s.ok(pty.Setsize(front, &pty.Winsize{Rows: rows, Cols: columns})) }
	resize(60, 160)
	cmd := s.command("duectl", args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.Env = back, back, back, append(slices.Clone(cmd.Env), "TERM=xterm")
	d = &daemon{site: s.site}
	d.Process, err = child.Start(cmd)
	s.ok(err)
	go func() { _, _ = io.Copy(&d.stdout, front) }()
	s.Cleanup(func() {
		d.Kill()
		front.Close()
	})
	return d, front, resize
}

// sees waits for text on a terminal, where it can arrive after the process has exited.
func (s ctlSite) sees(d *daemon, text string) {
	s.Helper()
	s.waitFor(fmt.Sprintf("%q on the terminal", text), func() bool { return strings.Contains(d.stdout.String(), text) })
}

func TestStatsSayWhatIsStuckAndWhy(t *testing.T) {
	s := newCtlSite(t)
	s.ok(s.client.ConfigureQueue(t.Context(), "orders", func(c *mq.QueueConfig) { c.Capacity = 1 }))
	now, err := s.rdb.Time(t.Context()).Result()
	s.ok(err)
	s.do("xadd", "due:{orders:0}:stream", fmt.Sprint(now.UnixMilli()-7_200_000, "-0"), "body", "x")
	text := s.run("duectl", "stats")
	s.shows(text, `^orders +0 +1 +0 +0 +2h\S* +- +- +- +- +0 +none$`)
	s.shows(text, `^no reaper \(orders\): .*\nno consumer \(orders\): .*\nfull \(orders\): .*\n\z`)
	type figures struct {
		Oldest      float64 `json:"oldest_ready_seconds"`
		ReaperAlive bool    `json:"reaper_alive"`
		Consumers   int
		Rates       struct{ Died float64 }
	}
	read := func() figures { return decode[[]figures](s.site, s.run("duectl", "stats", "--json"))[0] }
	got := read()
	equal(s.site, got.Oldest >= 7200 && got.Oldest < 7500 && !got.ReaperAlive, true)

	s.ok(s.client.ConfigureQueue(t.Context(), "orders", func(c *mq.QueueConfig) { c.Capacity = 0 }))
	s.hold("orders")
	s.send(mq.Message{Queue: "orders", Key: "订单-1", Kind: "close"})
	s.waitFor("both to be running", func() bool { return s.snapshot("orders").Running == 2 })
	s.waitFor("a rate", func() bool {
		s.send(mq.Message{Queue: "orders", Kind: "bad"})
		got = read()
		return got.Rates.Died > 0 && got.ReaperAlive && got.Consumers == 1
	})
	s.shows(s.run("duectl", "stats"), `^dead letters \(orders\): see duectl ls --queue orders --state dead$`)

	consumers := decode[[]struct {
		Name    string
		Longest float64 `json:"oldest_running_seconds"`
		Holds   []struct{ Key string }
	}](s.site, s.run("duectl", "consumers", "--json"))
	equal(s.site, len(consumers) == 1 && consumers[0].Longest > 0 && len(consumers[0].Holds) >= 2, true)
	s.shows(s.run("duectl", "consumers"), ` \d\w+ +\S+ +订单-1 +close +1$`)
	s.shows(s.run("duectl", "ls", "--queue", "orders", "--state", "running", "--consumer", consumers[0].Name), `订单-1 +close +1 +`+regexp.QuoteMeta(consumers[0].Name))
}

func TestListingsPageThroughEveryMatchOnce(t *testing.T) {
	s := newCtlSite(t)
	s.ok(s.client.ConfigureQueue(t.Context(), "q", func(c *mq.QueueConfig) { c.Shards = 3 }))
	var messages []mq.Message
	var want, got []string
	for n := range 2000 {
		messages = append(messages, mq.Message{Queue: "q", Key: fmt.Sprint("k", n), Kind: fmt.Sprint(n % 7)})
		if n%7 == 3 && strings.HasPrefix(messages[n].Key, "k1") {
			want = append(want, messages[n].Key)
		}
	}
	s.send(messages...)
	for cursor, more := "", true; more; {
		page, note := s.exits(0, "ls", "--queue", "q", "--state", "ready", "--kind", "3", "--key-prefix", "k1", "--limit", "37", "--json", "--cursor", cursor)
		for line := range strings.Lines(page) {
			got = append(got, decode[struct{ Key string }](s.site, line).Key)
		}
		if _, cursor, more = strings.Cut(strings.TrimSpace(note), "--cursor "); more {
			equal(s.site, strings.Count(page, "\n"), 37)
		}
	}
	equal(s.site, slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want)))
	equal(s.site, strings.Count(s.run("duectl", "ls", "--queue", "q", "--state", "ready", "--limit", "0"), " k"), 2000)
}

func TestBulkChangesAskOnATerminalAndShowProgress(t *testing.T) {
	s := newCtlSite(t)
	s.send(slices.Repeat([]mq.Message{{Queue: "q", Kind: "a"}, {Queue: "q", Kind: "b"}}, 600)...)
	purge := []string{"purge", "--queue", "q", "--state", "ready", "--all"}
	for _, answer := range []string{"\n", "yes please\n", "\x04", ""} {
		d, keys, _ := s.onTerminal(purge...)
		s.sees(d, "Really purge 1200 ready messages of queue q? [y/N] ")
		if fmt.Fprint(keys, answer); answer == "" {
			s.ok(d.Signal(syscall.SIGINT))
		}
		s.sees(d, "nothing was changed")
		equal(s.site, d.Wait() != nil, true)
	}
	d, keys, _ := s.onTerminal(append(purge, "--kind", "a")...)
	s.sees(d, `Really purge 600 ready messages of queue q with the kind "a"?`)
	fmt.Fprint(keys, "Y\n")
	s.sees(d, "/600")
	s.sees(d, "purged 600 ready messages of queue q")
	s.ok(d.Wait())

	s.send(slices.Repeat([]mq.Message{{Queue: "q"}}, 9900)...)
	result, log := s.exits(0, append(purge, "--yes", "--json")...)
	equal(s.site, result, `{"queue":"q","state":"ready","purged":10500}`+"\n")
	s.shows(log, `\Apurging: 10\d{3} so far\n\z`)
}

func TestWatchFitsATerminalAndGivesItBack(t *testing.T) {
	s := newCtlSite(t)
	for n := range 20 {
		s.send(mq.Message{Queue: fmt.Sprintf("订单%02d", n)})
	}
	d, _, resize := s.onTerminal("watch", "--every", "1h")
	s.sees(d, "订单19")
	resize(14, 64)
	s.sees(d, "more lines do not fit")
	d.end(syscall.SIGINT)
	s.sees(d, "\x1b[?1049l")
	frames := strings.Split(d.stdout.String(), "\x1b[H")
	lines := strings.Split(frames[len(frames)-1], "\r\n")
	equal(s.site, len(lines), 14)
	for _, line := range lines[:13] {
		if line = strings.TrimSpace(strings.ReplaceAll(line, "\x1b[K", "")); render.Width(line) > 64 {
			t.Errorf("too wide: %s", line)
		}
	}
	s.contains(frames[len(frames)-1], "no reaper (订单00, ")
}

func TestWatchAndFollowRideOutAnOutage(t *testing.T) {
	s := newCtlSite(t)
	s.send(mq.Message{Queue: "q", Body: []byte("first")})
	address := redistopo.ReserveAddress(s)
	stop := s.forward(address)
	url := "--redis=redis://" + address
	piped := s.start("duectl", "watch", url, "--every", "20ms", "--json")
	follower := s.start("duectl", "streams", url, "due:{q:0}:stream", "--follow")
	screen, _, _ := s.onTerminal("watch", url, "--every", "20ms")
	piped.await(&piped.stdout, `"ready":1,`)
	follower.await(&follower.stdout, "body=first")
	s.sees(screen, "READY")

	stop()
	piped.await(&piped.stderr, "still trying")
	follower.await(&follower.stderr, "still trying")
	s.sees(screen, "NOT CURRENT")
	s.send(mq.Message{Queue: "q", Body: []byte("second")}, mq.Message{Queue: "latecomer"})
	s.forward(address)
	piped.await(&piped.stdout, `"ready":2,`)
	follower.await(&follower.stdout, "body=second")
	s.sees(screen, "latecomer")
	for _, d := range []*daemon{piped, follower, screen} {
		d.end(syscall.SIGINT)
	}
	equal(s.site, strings.Count(follower.stdout.String(), "\n"), 2)
	equal(s.site, strings.Contains(piped.stdout.String(), "\x1b"), false)
}

func TestDuectlShowsWhatIsLeftOfACluster(t *testing.T) {
	s := newCtlSite(t)
	cluster := redistopo.NewCluster(t, redistopo.Options{FailAfter: redistopo.Tolerant})
	s.env = append(s.env, "DUESTREAM_REDIS="+cluster.URL())
	s.run("duectl", "set", "--queue", "q", "--shards", "12")
	equal(s.site, strings.Count(s.run("duectl", "streams", "--json"), "\n"), 12)
	spared := 0
	for cluster.NodeOf(fmt.Sprintf("{r%d:0}", spared)) != cluster.NodeOf("{q:0}") {
		spared++
	}
	s.run("duectl", "schedule", "--queue", fmt.Sprint("r", spared), "--name", "yearly", "--cron", "@yearly")

	needed := []*redistopo.Node{cluster.NodeOf("due:queues"), cluster.NodeOf("{q:0}")}
	slices.DeleteFunc(cluster.Masters(), func(n *redistopo.Node) bool { return slices.Contains(needed, n) })[0].Kill()
	for command, pattern := range map[string]string{
		"stats": `^shards down \(q\)`, "streams": `^due:\{q:0\}:stream +0 `, "schedules": `^r\d+ +yearly `,
	} {
		text, log := s.exits(1, command)
		s.shows(text, pattern)
		s.contains(log, "this is incomplete")
	}
}
