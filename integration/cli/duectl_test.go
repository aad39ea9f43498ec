package cli

import (
	"context"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"

	"github.com/duestream/duestream/common/mq"
	"github.com/duestream/duestream/common/mqtest"
	"github.com/duestream/duestream/common/process/child"
	"github.com/duestream/duestream/common/service/cli/render"
	"github.com/duestream/duestream/integration/harness/redistopo"
	"github.com/duestream/duestream/integration/harness/site"
)

func redisDo(s *site.Site, args ...any) {
	s.Helper()
	s.OK(s.Redis.Do(s.Context(), args...).Err())
}

func snapshot(s *site.Site, queue string) mq.QueueStats {
	s.Helper()
	stats, err := mq.NewInspector(s.Client).Stats(s.Context(), queue)
	s.OK(err)
	return stats[0]
}

// exits returns what duectl writes, and requires an exit code.
func exits(s *site.Site, code int, args ...string) (stdout, stderr string) {
	s.Helper()
	var out, log strings.Builder
	cmd := s.Command("duectl", args...)
	cmd.Stdout, cmd.Stderr = &out, &log
	if err := cmd.Run(); cmd.ProcessState.ExitCode() != code {
		s.Fatalf("duectl %q: %v, want exit code %d\n%s%s", args, err, code, &out, &log)
	}
	return out.String(), log.String()
}

func shows(s *site.Site, text, pattern string) {
	s.Helper()
	if !regexp.MustCompile("(?m)" + pattern).MatchString(text) {
		s.Fatalf("nothing like %s in:\n%s", pattern, text)
	}
}

// hold runs a reaper, and a consumer that rejects messages of the kind bad and never finishes another.
func hold(s *site.Site, queue string) {
	mqtest.Consume(s.T, s.Client, func(ctx context.Context, d *mq.Delivery) error {
		if d.Kind == "bad" {
			return mq.Permanent(fmt.Errorf("refused %s", d.Key))
		}
		<-ctx.Done()
		return ctx.Err()
	}, queue)
}

// onTerminal runs duectl on a terminal. All that it writes there is the daemon's stdout.
func onTerminal(s *site.Site, args ...string) (d *site.Daemon, keys io.Writer, resize func(rows, columns uint16)) {
	s.Helper()
	front, back, err := pty.Open()
	s.OK(err)
	defer back.Close()
	resize = func(rows, columns uint16) { s.OK(pty.Setsize(front, &pty.Winsize{Rows: rows, Cols: columns})) }
	resize(60, 160)
	cmd := s.Command("duectl", args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.Env = back, back, back, append(slices.Clone(cmd.Env), "TERM=xterm")
	d = &site.Daemon{Site: s}
	d.Process, err = child.Start(cmd)
	s.OK(err)
	go func() { _, _ = io.Copy(&d.Stdout, front) }()
	s.Cleanup(func() {
		d.Kill()
		front.Close()
	})
	return d, front, resize
}

// sees waits for text on a terminal, where it can arrive after the process has exited.
func sees(s *site.Site, d *site.Daemon, text string) {
	s.Helper()
	s.WaitFor(fmt.Sprintf("%q on the terminal", text), func() bool { return strings.Contains(d.Stdout.String(), text) })
}

func TestStatsSayWhatIsStuckAndWhy(t *testing.T) {
	s := site.New(t)
	s.OK(s.Client.ConfigureQueue(t.Context(), "orders", func(c *mq.QueueConfig) { c.Capacity = 1 }))
	now, err := s.Redis.Time(t.Context()).Result()
	s.OK(err)
	redisDo(s, "xadd", "due:{orders:0}:stream", fmt.Sprint(now.UnixMilli()-7_200_000, "-0"), "body", "x")
	text := s.Run("duectl", "stats")
	shows(s, text, `^orders +0 +1 +0 +0 +2h\S* +- +- +- +- +0 +none$`)
	shows(s, text, `^no reaper \(orders\): .*\nno consumer \(orders\): .*\nfull \(orders\): .*\n\z`)
	type figures struct {
		Oldest      float64 `json:"oldest_ready_seconds"`
		ReaperAlive bool    `json:"reaper_alive"`
		Consumers   int
		Rates       struct{ Died float64 }
	}
	read := func() figures { return site.Decode[[]figures](s, s.Run("duectl", "stats", "--json"))[0] }
	got := read()
	site.Equal(s, got.Oldest >= 7200 && got.Oldest < 7500 && !got.ReaperAlive, true)

	s.OK(s.Client.ConfigureQueue(t.Context(), "orders", func(c *mq.QueueConfig) { c.Capacity = 0 }))
	hold(s, "orders")
	s.Send(mq.Message{Queue: "orders", Key: "订单-1", Kind: "close"})
	s.WaitFor("both to be running", func() bool { return snapshot(s, "orders").Running == 2 })
	s.WaitFor("a rate", func() bool {
		s.Send(mq.Message{Queue: "orders", Kind: "bad"})
		got = read()
		return got.Rates.Died > 0 && got.ReaperAlive && got.Consumers == 1
	})
	shows(s, s.Run("duectl", "stats"), `^dead letters \(orders\): see duectl ls --queue orders --state dead$`)

	consumers := site.Decode[[]struct {
		Name    string
		Longest float64 `json:"oldest_running_seconds"`
		Holds   []struct{ Key string }
	}](s, s.Run("duectl", "consumers", "--json"))
	site.Equal(s, len(consumers) == 1 && consumers[0].Longest > 0 && len(consumers[0].Holds) >= 2, true)
	shows(s, s.Run("duectl", "consumers"), ` \d\w+ +\S+ +订单-1 +close +1$`)
	shows(s, s.Run("duectl", "ls", "--queue", "orders", "--state", "running", "--consumer", consumers[0].Name), `订单-1 +close +1 +`+regexp.QuoteMeta(consumers[0].Name))
}

func TestListingsPageThroughEveryMatchOnce(t *testing.T) {
	s := site.New(t)
	s.OK(s.Client.ConfigureQueue(t.Context(), "q", func(c *mq.QueueConfig) { c.Shards = 3 }))
	var messages []mq.Message
	var want, got []string
	for n := range 2000 {
		messages = append(messages, mq.Message{Queue: "q", Key: fmt.Sprint("k", n), Kind: fmt.Sprint(n % 7)})
		if n%7 == 3 && strings.HasPrefix(messages[n].Key, "k1") {
			want = append(want, messages[n].Key)
		}
	}
	s.Send(messages...)
	for cursor, more := "", true; more; {
		page, note := exits(s, 0, "ls", "--queue", "q", "--state", "ready", "--kind", "3", "--key-prefix", "k1", "--limit", "37", "--json", "--cursor", cursor)
		for line := range strings.Lines(page) {
			got = append(got, site.Decode[struct{ Key string }](s, line).Key)
		}
		if _, cursor, more = strings.Cut(strings.TrimSpace(note), "--cursor "); more {
			site.Equal(s, strings.Count(page, "\n"), 37)
		}
	}
	site.Equal(s, slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want)))
	site.Equal(s, strings.Count(s.Run("duectl", "ls", "--queue", "q", "--state", "ready", "--limit", "0"), " k"), 2000)
}

func TestBulkChangesAskOnATerminalAndShowProgress(t *testing.T) {
	s := site.New(t)
	s.Send(slices.Repeat([]mq.Message{{Queue: "q", Kind: "a"}, {Queue: "q", Kind: "b"}}, 600)...)
	purge := []string{"purge", "--queue", "q", "--state", "ready", "--all"}
	for _, answer := range []string{"\n", "yes please\n", "\x04", ""} {
		d, keys, _ := onTerminal(s, purge...)
		sees(s, d, "Really purge 1200 ready messages of queue q? [y/N] ")
		if fmt.Fprint(keys, answer); answer == "" {
			s.OK(d.Signal(syscall.SIGINT))
		}
		sees(s, d, "nothing was changed")
		site.Equal(s, d.Wait() != nil, true)
	}
	d, keys, _ := onTerminal(s, append(purge, "--kind", "a")...)
	sees(s, d, `Really purge 600 ready messages of queue q with the kind "a"?`)
	fmt.Fprint(keys, "Y\n")
	sees(s, d, "/600")
	sees(s, d, "purged 600 ready messages of queue q")
	s.OK(d.Wait())

	s.Send(slices.Repeat([]mq.Message{{Queue: "q"}}, 9900)...)
	result, log := exits(s, 0, append(purge, "--yes", "--json")...)
	site.Equal(s, result, `{"queue":"q","state":"ready","purged":10500}`+"\n")
	shows(s, log, `\Apurging: 10\d{3} so far\n\z`)
}

func TestWatchFitsATerminalAndGivesItBack(t *testing.T) {
	s := site.New(t)
	for n := range 20 {
		s.Send(mq.Message{Queue: fmt.Sprintf("订单%02d", n)})
	}
	d, _, resize := onTerminal(s, "watch", "--every", "1h")
	sees(s, d, "订单19")
	resize(14, 64)
	sees(s, d, "more lines do not fit")
	d.End(syscall.SIGINT)
	sees(s, d, "\x1b[?1049l")
	frames := strings.Split(d.Stdout.String(), "\x1b[H")
	lines := strings.Split(frames[len(frames)-1], "\r\n")
	site.Equal(s, len(lines), 14)
	for _, line := range lines[:13] {
		if line = strings.TrimSpace(strings.ReplaceAll(line, "\x1b[K", "")); render.Width(line) > 64 {
			t.Errorf("too wide: %s", line)
		}
	}
	s.Contains(frames[len(frames)-1], "no reaper (订单00, ")
}

func TestWatchAndFollowRideOutAnOutage(t *testing.T) {
	s := site.New(t)
	s.Send(mq.Message{Queue: "q", Body: []byte("first")})
	address := redistopo.ReserveAddress(s)
	stop := s.Forward(address)
	url := "--redis=redis://" + address
	piped := s.Start("duectl", "watch", url, "--every", "20ms", "--json")
	follower := s.Start("duectl", "streams", url, "due:{q:0}:stream", "--follow")
	screen, _, _ := onTerminal(s, "watch", url, "--every", "20ms")
	piped.Await(&piped.Stdout, `"ready":1,`)
	follower.Await(&follower.Stdout, "body=first")
	sees(s, screen, "READY")

	stop()
	piped.Await(&piped.Stderr, "still trying")
	follower.Await(&follower.Stderr, "still trying")
	sees(s, screen, "NOT CURRENT")
	s.Send(mq.Message{Queue: "q", Body: []byte("second")}, mq.Message{Queue: "latecomer"})
	s.Forward(address)
	piped.Await(&piped.Stdout, `"ready":2,`)
	follower.Await(&follower.Stdout, "body=second")
	sees(s, screen, "latecomer")
	for _, d := range []*site.Daemon{piped, follower, screen} {
		d.End(syscall.SIGINT)
	}
	site.Equal(s, strings.Count(follower.Stdout.String(), "\n"), 2)
	site.Equal(s, strings.Contains(piped.Stdout.String(), "\x1b"), false)
}

func TestDuectlShowsWhatIsLeftOfACluster(t *testing.T) {
	s := site.New(t)
	cluster := redistopo.NewCluster(t, redistopo.Options{FailAfter: redistopo.Tolerant})
	s.Env = append(s.Env, "DUESTREAM_REDIS="+cluster.URL())
	s.Run("duectl", "set", "--queue", "q", "--shards", "12")
	site.Equal(s, strings.Count(s.Run("duectl", "streams", "--json"), "\n"), 12)
	spared := 0
	for cluster.NodeOf(fmt.Sprintf("{r%d:0}", spared)) != cluster.NodeOf("{q:0}") {
		spared++
	}
	s.Run("duectl", "schedule", "--queue", fmt.Sprint("r", spared), "--name", "yearly", "--cron", "@yearly")

	needed := []*redistopo.Node{cluster.NodeOf("due:queues"), cluster.NodeOf("{q:0}")}
	slices.DeleteFunc(cluster.Masters(), func(n *redistopo.Node) bool { return slices.Contains(needed, n) })[0].Kill()
	for command, pattern := range map[string]string{
		"stats": `^shards down \(q\)`, "streams": `^due:\{q:0\}:stream +0 `, "schedules": `^r\d+ +yearly `,
	} {
		text, log := exits(s, 1, command)
		shows(s, text, pattern)
		s.Contains(log, "this is incomplete")
	}
}
