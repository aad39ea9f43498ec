package integration

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/duestream/duestream/integration/mailtest"
)

// reminders is a webhook that records what it is told.
type reminders struct {
	url  string
	down atomic.Bool

	mu  sync.Mutex
	ids map[string]map[string]bool // of the notices, by user and subject
}

func (s *site) reminders() *reminders {
	r := &reminders{ids: map[string]map[string]bool{}}
	r.url = s.host(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		body, err := io.ReadAll(request.Body)
		if err != nil || r.down.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		notice := decode[struct{ User, Subject string }](s, string(body))
		r.mu.Lock()
		defer r.mu.Unlock()
		name := notice.User + ": " + notice.Subject
		if r.ids[name] == nil {
			r.ids[name] = map[string]bool{}
		}
		r.ids[name][request.Header.Get("Webhook-Id")] = true
	}))
	return r
}

func (s *site) host(handler http.Handler) string {
	server := httptest.NewServer(handler)
	s.Cleanup(server.Close)
	return server.URL
}

// told lists each notice once, however often it was delivered.
func (r *reminders) told() (names []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(r.ids)) {
		names = append(names, slices.Repeat([]string{name}, len(r.ids[name]))...)
	}
	return names
}

func (s *site) awaitReminder(r *reminders, name string) {
	s.Helper()
	s.waitFor("the reminder "+name, func() bool { return slices.Contains(r.told(), name) })
}

// replace writes a file so that no reader sees half of it.
func (s *site) replace(name, text string) {
	s.Helper()
	s.write(name+".new", text)
	s.ok(os.Rename(filepath.Join(s.dir, name+".new"), filepath.Join(s.dir, name)))
}

// awaitFirstCheck returns once mail to the users would count as new.
func (s *site) awaitFirstCheck(users ...string) {
	s.Helper()
	for _, user := range users {
		s.waitFor("the first check of "+user, func() bool {
			return s.command("duectl", "checkpoint", "--queue", "mail.checks", "--key", user).Run() == nil
		})
	}
}

func (s *site) startMail(text string) (producer, consumer *daemon) {
	s.Helper()
	s.write("d.yml", text)
	s.start("reaper", "run")
	producer, _ = s.serve("--config", "d.yml")
	return producer, s.start("consumer", "run", "--config", "d.yml")
}

func graphSource(url string) string {
	return fmt.Sprintf(`{protocol: graph, address: "%s/v1.0", oauth: {token_url: "%[1]s%s", client_id: %s, client_secret: %q}}`,
		url, mailtest.TokenPath, mailtest.ClientID, mailtest.ClientSecret)
}

func TestIMAPRemindersSurviveKilledConsumers(t *testing.T) {
	s := newSite(t)
	dovecot, hook := mailtest.StartDovecot(t), s.reminders()
	users, rows := []string{"own"}, []byte("user,mailbox,password\nown,own,"+mailtest.UserPassword+"\n")
	for i := range 11 {
		users, rows = append(users, fmt.Sprint("u", i)), fmt.Appendf(rows, "u%d,u%[1]d,\n", i)
	}
	for _, user := range users {
		dovecot.Deliver(t, user, mailtest.Message{Subject: "old"})
	}
	s.write("users.csv", string(rows))
	s.env = append(s.env, "IMAP_PASSWORD="+mailtest.MasterPassword)
	s.run("duectl", "set", "--queue", "mail.checks", "--lease", "1s")
	s.run("duectl", "set", "--queue", "mail.webhook", "--lease", "1s")
	_, consumer := s.startMail(`
mail:
  roster: users.csv
  every: 50ms
  source: {protocol: imap, address: "` + dovecot.Addr + `", tls: none, master_user: boss, password: "${IMAP_PASSWORD}", max_connections: 4}
  notify:
    webhook: {url: "` + hook.url + `"}
`)
	s.awaitFirstCheck(users...)

	var want []string
	for round := 0; round < 5 || s.stats("mail.checks").Totals.Reclaimed == 0; round++ {
		for _, user := range users {
			subject := fmt.Sprint("邮件 ", round)
			dovecot.Deliver(t, user, mailtest.Message{Subject: subject})
			want = append(want, user+": "+subject)
		}
		s.waitFor("some of the round", func() bool { return len(hook.told()) > round*len(users) })
		_ = consumer.Kill()
		consumer = s.start("consumer", "run", "--config", "d.yml")
	}
	s.waitFor("every reminder", func() bool { return len(hook.told()) >= len(want) })
	checks := s.stats("mail.checks").Totals.Handled
	s.waitFor("further checks", func() bool { return s.stats("mail.checks").Totals.Handled > checks+5*len(users) })
	equal(s, s.drained("mail.webhook").Totals.Sent, len(want))
	equal(s, hook.told(), slices.Sorted(slices.Values(want)))
	equal(s, dovecot.Unread(t, "own"), len(want)/len(users)+1)

	rdb := redis.NewClient(&redis.Options{Addr: s.addr})
	defer rdb.Close()
	s.ok(rdb.ConfigSet(t.Context(), "rdbcompression", "no").Err())
	var stored strings.Builder
	for _, key := range rdb.Keys(t.Context(), "*").Val() {
		stored.WriteString(rdb.Dump(t.Context(), key).Val())
	}
	s.contains(stored.String(), `"mailbox":"own"`)
	for _, password := range []string{mailtest.UserPassword, mailtest.MasterPassword} {
		equal(s, strings.Contains(stored.String()+consumer.stderr.String(), password), false)
	}
}

func (s *site) watched() (users []string) {
	s.Helper()
	for line := range strings.Lines(s.run("duectl", "schedules", "--json")) {
		users = append(users, decode[struct{ Name string }](s, line).Name)
	}
	return users
}

func TestTheRosterIsFollowedWithoutARestart(t *testing.T) {
	s := newSite(t)
	graph, hook := &mailtest.Graph{}, s.reminders()
	graph.Add("a", "b", "c", "d")
	s.write("users.csv", "user,enabled\na,t\nb,f\nd,t\n")
	producer, _ := s.startMail(`
mail:
  roster_command: cat users.csv
  allow: a，b, c
  reload_every: 100ms
  every: 50ms
  source: ` + graphSource(s.host(graph)) + `
  notify: {webhook: {url: "` + hook.url + `"}}
`)
	s.awaitFirstCheck("a")
	equal(s, s.watched(), []string{"a"})

	for text, words := range map[string]string{"user,enabled\n": "no user to watch", "user,enabled\nb,maybe\n": "line 2: enabled is wrong"} {
		s.replace("users.csv", text)
		producer.await(&producer.stderr, "the users stay as they were.*"+words)
	}
	s.ok(os.Remove(filepath.Join(s.dir, "users.csv")))
	producer.await(&producer.stderr, "roster_command failed")
	graph.Deliver("a", mailtest.Message{Subject: "meanwhile"})
	s.awaitReminder(hook, "a: meanwhile")

	s.replace("users.csv", "user,enabled\nb,t\nc,t\n")
	s.awaitFirstCheck("b", "c")
	producer.await(&producer.stderr, `delete schedule \\"a\\"`)
	equal(s, s.watched(), []string{"b", "c"})
	equal(s, s.command("duectl", "checkpoint", "--queue", "mail.checks", "--key", "a").Run() != nil, true)
	graph.Deliver("a", mailtest.Message{Subject: "too late"})
	graph.Deliver("b", mailtest.Message{Subject: "welcome"})
	s.awaitReminder(hook, "b: welcome")
	equal(s, hook.told(), []string{"a: meanwhile", "b: welcome"})
	s.contains(s.run("duectl", "set", "--queue", "mail.checks", "--json"), `"capacity":2,`)

	s.write("d.yml", "{}")
	s.ok(producer.Signal(syscall.SIGHUP))
	s.waitFor("all reminders to stop", func() bool { return len(s.watched()) == 0 })
}

func TestFailingMailboxesAndNotifiersHoldUpNoOther(t *testing.T) {
	s := newSite(t)
	ews, wechat, hook := &mailtest.EWS{}, &mailtest.WeChat{}, s.reminders()
	ews.Add("good", "locked", "slow", "right")
	s.write("users.csv", "user,mailbox,openid\ngood,good,o1\nlocked,locked,o2\nslow,slow,o3\ntypo,wrong,o4\n")
	s.startMail(fmt.Sprintf(`
mail:
  roster: users.csv
  reload_every: 100ms
  every: 50ms
  source: {protocol: ews, address: "%s", auth: ntlm, master_user: boss, password: %s, timeout: 2s}
  notify:
    webhook: {url: "%s"}
    wechat: {address: "%s", app_id: %s, secret: %s, template_id: %s, fields: {thing1: "{subject}"}}
`, s.host(ews)+mailtest.EWSPath, mailtest.MasterPassword, hook.url,
		s.host(wechat)+mailtest.WeChatPath, mailtest.WeChatAppID, mailtest.WeChatSecret, mailtest.WeChatTemplateID))
	s.awaitFirstCheck("good", "locked", "slow")

	ews.Fail("locked", mailtest.Fault{Code: "ErrorAccessDenied"})
	ews.Fail("slow", mailtest.Fault{Delay: time.Hour})
	s.waitFor("three to show as failing", func() bool { return strings.Count(s.run("duectl", "schedules", "--failing", "--json"), "\n") == 3 })
	s.contains(s.run("duectl", "schedules", "--failing"), "ErrorAccessDenied")
	s.contains(s.run("duectl", "get", "--queue", "mail.checks", "--key", "typo"), "ErrorNonExistentMailbox")
	hook.down.Store(true)
	for _, mailbox := range []string{"good", "locked", "slow"} {
		ews.Deliver(mailbox, mailtest.Message{Subject: "hello"})
	}
	s.waitFor("WeChat to be told, and the webhook to fail", func() bool { return len(wechat.Sent()) == 1 && s.stats("mail.webhook").Totals.Failed > 0 })

	hook.down.Store(false)
	ews.Repair("locked")
	ews.Repair("slow")
	s.replace("users.csv", strings.Replace(s.read("users.csv"), "wrong", "right", 1))
	s.awaitFirstCheck("typo")
	s.waitFor("everyone to be told", func() bool { return len(wechat.Sent()) == 3 && len(hook.told()) == 3 })
	equal(s, hook.told(), []string{"good: hello", "locked: hello", "slow: hello"})
	equal(s, s.stats("mail.checks").Dead+s.stats("mail.webhook").Dead, 0)
}

func TestWhenChecksFallBehindAllUsersWaitAlikeEvenBesideAFlood(t *testing.T) {
	s := newSite(t)
	graph, hook := &mailtest.Graph{}, s.reminders()
	users := []string{"flooded"}
	for i := range 30 {
		users = append(users, fmt.Sprint("u", i))
	}
	graph.Add(users...)
	graph.SetLatency(2 * time.Millisecond)
	s.write("users.csv", "user\n"+strings.Join(users, "\n"))
	s.startMail(`
mail:
  roster: users.csv
  every: 10ms
  concurrency: 1
  source: ` + graphSource(s.host(graph)) + `
  notify: {webhook: {url: "` + hook.url + `"}}
`)
	s.awaitFirstCheck("flooded")
	flood := make([]mailtest.Message, 1000)
	for i := range flood {
		flood[i].Subject = fmt.Sprint(i)
	}
	before := graph.Checks("flooded")
	graph.Deliver("flooded", flood...)
	s.waitFor("the flood to be worked off", func() bool { return len(hook.told()) == len(flood) })
	equal(s, graph.Checks("flooded")-before >= 10, true)

	s.run("duectl", "pause", "--queue", "mail.checks")
	var checks []int
	for _, user := range users[1:] {
		checks = append(checks, graph.Checks(user))
	}
	if spread := slices.Max(checks) - slices.Min(checks); spread > 2+slices.Max(checks)/10 || slices.Min(checks) < 3 {
		t.Errorf("the users were checked %v times", checks)
	}
	stats := s.stats("mail.checks")
	equal(s, stats.Scheduled+stats.Ready+stats.Running <= len(users), true)
}

// The page's own files are used, with only the servers' addresses changed.
func TestTheMailPageLeadsToAFirstReminder(t *testing.T) {
	s := newSite(t)
	dovecot, wechat := mailtest.StartDovecot(t), &mailtest.WeChat{Fields: []string{"thing1", "thing2", "time3"}}
	blocks := s.blocks("mail.md")
	s.write("users.csv", blocks[0].text)
	text := strings.NewReplacer(
		"address: imap.example.com:993", fmt.Sprintf("address: %s\n    ca_file: %s", dovecot.TLSAddr, dovecot.CAFile),
		"app_id: wx0123456789abcdef", fmt.Sprintf("app_id: %s\n      address: %s", mailtest.WeChatAppID, s.host(wechat)+mailtest.WeChatPath),
		"your-template-id", mailtest.WeChatTemplateID,
	).Replace(blocks[1].text)
	equal(s, strings.Count(text, "127.0.0.1"), 2)
	s.write("duestream.yml", text)

	try := func(user string, flags ...string) (string, int) {
		cmd := s.command("consumer", append([]string{"try-mail", "--config", "duestream.yml", "--user", user}, flags...)...)
		output, _ := cmd.CombinedOutput()
		return string(output), cmd.ProcessState.ExitCode()
	}
	s.env = append(s.env, "IMAP_PASSWORD=hunter2", "WECHAT_SECRET=hunter2")
	output, code := try("bob")
	for _, words := range []string{"FAILED  roster   bob is not enabled", "FAILED  mailbox", "FAILED  wechat"} {
		s.contains(output, words)
	}
	t.Log(output)
	equal(s, code == 1 && !strings.Contains(output, "hunter2"), true)
	output, _ = try("bob", "--json")
	s.contains(output, `{"step":"roster","ok":false,"detail":"bob is not enabled`)
	_, code = try("nobody")
	equal(s, code, 3)

	s.env = append(s.env, "IMAP_PASSWORD="+mailtest.MasterPassword, "WECHAT_SECRET="+mailtest.WeChatSecret)
	output, code = try("alice")
	_, want, _ := strings.Cut(blocks[2].text, "--user alice\n")
	equal(s, fmt.Sprint(code, " ", output), "0 "+want)

	s.startMail(strings.Replace(text, "every: 30s", "every: 50ms", 1))
	s.awaitFirstCheck("alice")
	dovecot.Deliver(t, "alice@example.com", mailtest.Message{Subject: "季度报告", FromName: "朱镕基", From: "z@example.com"})
	s.waitFor("the reminder", func() bool { return len(wechat.Sent()) == 2 })
	sent := wechat.Sent()[1]
	equal(s, []string{sent.OpenID, sent.Data["thing1"], sent.Data["thing2"]}, []string{"oAlice0123", "朱镕基", "季度报告"})
}
