package integration

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"html"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/duestream/duestream/common/mq"
	"github.com/duestream/duestream/common/mqtest"
	"github.com/duestream/duestream/integration/redistopo"
)

func (s ctlSite) web(args ...string) (*daemon, string) {
	s.Helper()
	server := s.start("duectl", append([]string{"web", "--listen", "127.0.0.1:0"}, args...)...)
	return server, server.await(&server.stderr, `listening url=(\S+)`)
}

func (s ctlSite) get(queue, key string) mq.Info {
	s.Helper()
	info, err := s.client.Get(s.Context(), mq.Ref{Queue: queue, Key: key})
	s.ok(err)
	return info
}

// bury makes dead letters of messages for one queue, which must have no other that is live.
func (s ctlSite) bury(why string, messages ...mq.Message) []mq.Receipt {
	s.Helper()
	receipts, queue := s.send(messages...), messages[0].Queue
	reject := func(context.Context, *mq.Delivery) error { return mq.Permanent(errors.New(why)) }
	consumer, err := mq.NewConsumer(s.client, reject, mq.ConsumerConfig{Queues: []string{queue}})
	s.ok(err)
	defer mqtest.Run(s.T, consumer.Run)()
	mqtest.WaitUntilDrained(s.T, s.client, queue)
	return receipts
}

var webTag = regexp.MustCompile(`<[^>]*>`)

// webWords is the text of a page, with single spaces.
func webWords(page string) string {
	return strings.Join(strings.Fields(html.UnescapeString(webTag.ReplaceAllString(page, " "))), " ")
}

// webAwait returns the page once its text matches a pattern.
func webAwait(s *site, url, pattern string) (page string) {
	s.Helper()
	form := regexp.MustCompile(pattern)
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(50 * time.Millisecond) {
		if page = s.request(http.MethodGet, url, "").body; form.MatchString(webWords(page)) {
			return page
		}
		if time.Now().After(deadline) {
			s.Fatalf("waited a minute for %s at %s, which says:\n%s", pattern, url, webWords(page))
		}
	}
}

// everyMatch collects a pattern's group from a page and all that follow it.
func (s ctlSite) everyMatch(base, path, pattern string) (found map[string]int, pages int) {
	s.Helper()
	found = map[string]int{}
	for next := []string{"", path}; next != nil; pages++ {
		got := s.request(http.MethodGet, base+html.UnescapeString(next[1]), "")
		equal(s.site, got.status, http.StatusOK)
		for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(got.body, -1) {
			found[match[1]]++
		}
		next = regexp.MustCompile(`rel="next" href="([^"]+)"`).FindStringSubmatch(got.body)
	}
	return found, pages
}

func TestWebGuards(t *testing.T) {
	w := newCtlSite(t)
	id := w.send(mq.Message{Queue: "q", Key: "k", When: mq.After(time.Hour)})[0].ID
	exposed := w.start("duectl", "web", "--listen", "0.0.0.0:0")
	exposed.await(&exposed.stderr, "needs a token")
	_, open := w.web()
	_, locked := w.web("--token", "secret", "--allow-host", "ops.example")
	_, readOnly := w.web("--read-only")
	status := func(method, url string, headers ...string) int {
		t.Helper()
		got := w.request(method, url, "when=now", append(headers, "Content-Type", "application/x-www-form-urlencoded")...)
		w.contains(got.header.Get("Content-Security-Policy"), "default-src 'none'; script-src 'self';")
		w.contains(got.header.Get("Content-Security-Policy"), "frame-ancestors 'none'")
		return got.status
	}

	for _, action := range []string{"pause", "resume", "redrive", "cancel", "reschedule"} {
		path := "/" + action + "?queue=q&id=" + id
		equal(w.site, status(http.MethodGet, open+path), http.StatusOK)
		equal(w.site, status(http.MethodPost, readOnly+path), http.StatusForbidden)
		equal(w.site, status(http.MethodPost, locked+path), http.StatusUnauthorized)
		for _, base := range []string{open, locked} {
			for _, header := range [][]string{{"Origin", "http://other.example"}, {"Sec-Fetch-Site", "same-site"}, {"Host", "other.example"}} {
				equal(w.site, status(http.MethodPost, base+path, append(header, "Authorization", "Bearer secret")...), http.StatusForbidden)
			}
		}
	}
	equal(w.site, w.get("q", "k").State, mq.Scheduled)
	w.contains(w.run("duectl", "stats", "--json"), `"paused":false`)
	if page := webAwait(w.site, readOnly+"/message?queue=q&id="+id, "Read-only"); strings.Contains(page, "/cancel") {
		t.Error("a read-only page offers a change")
	}

	equal(w.site, status(http.MethodGet, open, "Host", "192.0.2.1"), http.StatusForbidden)
	equal(w.site, status(http.MethodGet, locked, "Host", "192.0.2.1"), http.StatusUnauthorized)
	equal(w.site, status(http.MethodGet, locked, "Host", "OPS.example:443", "Authorization", "Bearer secret"), http.StatusOK)
	equal(w.site, status(http.MethodGet, locked+"/body?queue=q&token=secret&id="+id), http.StatusUnauthorized)
	equal(w.site, status(http.MethodGet, open, "Sec-Fetch-Site", "cross-site", "Sec-Fetch-Dest", "image"), http.StatusForbidden)
	equal(w.site, status(http.MethodGet, open, "Sec-Fetch-Site", "cross-site", "Sec-Fetch-Dest", "document"), http.StatusOK)

	equal(w.site, status(http.MethodPost, open+"/redrive?queue=q"), http.StatusBadRequest)
	equal(w.site, status(http.MethodPost, open+"/cancel?queue=q&all=true"), http.StatusBadRequest)
	equal(w.site, status(http.MethodPost, open+"/redrive?queue=q&id="+id), http.StatusConflict)
	equal(w.site, status(http.MethodPost, open+"/pause?queue=absent"), http.StatusNotFound)
	equal(w.site, status(http.MethodGet, open+"/messages?queue=q&state=dead&cursor=x"), http.StatusBadRequest)

	signIn, err := http.NewRequestWithContext(t.Context(), http.MethodPost, locked+"/sign-in", strings.NewReader("token=secret&next=//other.example/"))
	w.ok(err)
	signIn.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	response, err := http.DefaultTransport.RoundTrip(signIn)
	w.ok(err)
	defer response.Body.Close()
	equal(w.site, response.Header.Get("Location"), "/")
	w.contains(response.Header.Get("Set-Cookie"), "HttpOnly; SameSite=Lax")
	cookie, _, _ := strings.Cut(response.Header.Get("Set-Cookie"), ";")
	equal(w.site, status(http.MethodGet, locked, "Cookie", cookie), http.StatusOK)
	status(http.MethodPost, locked+"/sign-out", "Cookie", cookie)
	equal(w.site, status(http.MethodGet, locked, "Cookie", cookie), http.StatusUnauthorized)
}

func TestWebSaysWhatIsStuck(t *testing.T) {
	w := newCtlSite(t)
	_, url := w.web()
	webAwait(w.site, url, "There are no queues")
	w.send(mq.Message{Queue: "q"})
	webAwait(w.site, url, "No reaper q .* No consumer q 1 message ready")
	w.start("reaper", "run")
	w.start("consumer", "run", "--queue", "q", "--exec", "exec sleep 600", "--concurrency", "1", "--grace", "1ms")
	webAwait(w.site, url, "Nothing is stuck")
	webAwait(w.site, url+"/consumers", `q Alive 1 `)

	w.ok(w.rdb.XAdd(t.Context(), &redis.XAddArgs{
		Stream: "due:{old:0}:stream", ID: fmt.Sprint(time.Now().Add(-90*time.Minute).UnixMilli(), "-0"), Values: []string{"body", "x"},
	}).Err())
	w.run("duectl", "set", "--queue", "old", "--capacity", "1")
	webAwait(w.site, url, "No consumer old 1 message ready; the oldest has waited 1h3.* Full old")

	// A password that the dashboard does not have makes Redis unreadable, for as long as the test likes.
	admin := w.rdb.Conn()
	defer admin.Close()
	w.ok(admin.ConfigSet(t.Context(), "requirepass", "changed").Err())
	w.ok(admin.ClientKillByFilter(t.Context(), "TYPE", "normal").Err())
	webAwait(w.site, url, "Not live Redis cannot be read. Any figures below are old.* password")
	equal(w.site, w.request(http.MethodGet, url+"/messages?queue=q&state=dead", "").status, http.StatusServiceUnavailable)
	w.ok(admin.ConfigSet(t.Context(), "requirepass", "").Err())
	w.ok(admin.ClientKillByFilter(t.Context(), "TYPE", "normal").Err())
	webAwait(w.site, url, "/ Live Queues Needs attention")
}

func TestWebShowsWhatIsLeftOfACluster(t *testing.T) {
	w := newCtlSite(t)
	cluster := redistopo.NewCluster(t, redistopo.Options{FailAfter: redistopo.Tolerant})
	w.env = append(w.env, "DUESTREAM_REDIS="+cluster.URL())
	// The node that goes has the list of queues too.
	doomed := cluster.NodeOf("due:queues")
	names := map[bool]string{}
	for n := 0; len(names) < 2; n++ {
		names[cluster.NodeOf(fmt.Sprintf("{q%d:0}", n)) == doomed] = fmt.Sprint("q", n)
	}
	lost, kept := names[true], names[false]
	w.run("producer", "send", "--queue", lost, "x")
	w.run("producer", "send", "--queue", kept, "x")
	_, url := w.web()
	webAwait(w.site, url, "All 2 queues")
	doomed.Kill()
	webAwait(w.site, url, "Live, in part .* Missing: "+lost+`\. .* No consumer `+kept+" 1 message ready")
	webAwait(w.site, url+"/search?key=k", "This is incomplete")
}

func TestWebWithMuchToShow(t *testing.T) {
	w := newCtlSite(t)
	const queues, letters = 1000, 330
	var spread, dead []mq.Message
	for n := range queues {
		spread = append(spread, mq.Message{Queue: fmt.Sprint("q", n), Key: fmt.Sprint("key-", n), When: mq.After(time.Hour)})
	}
	var schedules []mq.Schedule
	for n := range letters {
		dead = append(dead, mq.Message{Queue: "dead", Key: fmt.Sprint("key-", n), Kind: fmt.Sprint("kind-", n%3)})
		schedules = append(schedules, mq.Schedule{Queue: fmt.Sprint("q", n%2), Name: fmt.Sprint("s", n), Every: 24 * time.Hour})
	}
	w.send(spread...)
	w.putSchedules(w.client, schedules...)
	w.run("duectl", "set", "--queue", "dead", "--shards", "3", "--max-body", "16MiB")
	w.bury("no", dead...)
	body := bytes.Repeat([]byte("<b>\xff"), mq.MaxBodyLimit/4)
	id := w.send(mq.Message{Queue: "dead", Body: body})[0].ID
	server, url := w.web()

	if page := webAwait(w.site, url, "None is tending 1,001 queues.*1–50 of 1,001.*leaving out 975"); len(page) > 200<<10 {
		t.Errorf("the overview has %d bytes", len(page))
	}
	for path, want := range map[string]int{
		"/?match=q99": 11, "/?match=q&sort=scheduled": queues, "/schedules": letters,
		"/messages?queue=dead&state=dead": letters, "/messages?queue=dead&state=dead&kind=kind-1": letters / 3,
	} {
		rows, pages := w.everyMatch(url, path, `<tr id="([^"]+)"`)
		if len(rows) != want || want > 300 && pages < 2 {
			t.Errorf("%s has %d rows on %d pages, want %d rows", path, len(rows), pages, want)
		}
	}
	states, _ := w.everyMatch(url, "/search?key=key-329", `class="key (\w+)"`)
	equal(w.site, states, map[string]int{"scheduled": 1, "dead": 1})

	if page := webAwait(w.site, url+"/message?queue=dead&id="+id, "As of .* 16 MiB, binary; the first"); len(page) > 100<<10 {
		t.Errorf("the page of a large message has %d bytes", len(page))
	}
	download := w.request(http.MethodGet, url+"/body?queue=dead&id="+id, "")
	equal(w.site, download.header.Get("Content-Type"), "application/octet-stream")
	equal(w.site, download.body == string(body), true)
	server.end(syscall.SIGTERM)
}

func TestWebTabsShareTheirReads(t *testing.T) {
	w := newCtlSite(t)
	w.bury("no", mq.Message{Queue: "q"})
	w.send(mq.Message{Queue: "q", When: mq.After(time.Minute)})
	_, url := w.web()
	paths := []string{"/", "/queue?queue=q", "/messages?queue=q&state=dead", "/consumers?queue=q", "/schedules?queue=q"}
	w.ok(w.rdb.ConfigResetStat(t.Context()).Err())
	start := time.Now()
	var tabs sync.WaitGroup
	for range 40 {
		tabs.Go(func() {
			for _, path := range paths {
				if got, err := w.try(http.MethodGet, url+path, ""); err != nil || got.status != http.StatusOK {
					t.Errorf("%s: status %d, %v", path, got.status, err)
				}
			}
		})
	}
	tabs.Wait()
	var calls int
	_, err := fmt.Sscanf(w.rdb.InfoMap(t.Context(), "commandstats").Item("Commandstats", "cmdstat_evalsha"), "calls=%d", &calls)
	w.ok(err)
	// Each second has a sample, and every other second five more reads. The rest load scripts.
	if most := 20 + int(4*time.Since(start).Seconds()); calls > most {
		t.Errorf("%d pages made %d calls, want %d at most", 40*len(paths), calls, most)
	}
}
