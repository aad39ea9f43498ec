package mail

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

	"github.com/duestream/duestream/integration/harness/mailtest"
	"github.com/duestream/duestream/integration/harness/site"
)

// reminders is a webhook that records what it is told.
type reminders struct {
	url  string
	down atomic.Bool

	mu  sync.Mutex
	ids map[string]map[string]bool // of the notices, by user and subject
}

func newReminders(s *site.Site) *reminders {
	r := &reminders{ids: map[string]map[string]bool{}}
	r.url = hostHandler(s, http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		body, err := io.ReadAll(request.Body)
		if err != nil || r.down.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		notice := site.Decode[struct{ User, Subject string }](s, string(body))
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

func hostHandler(s *site.Site, handler http.Handler) string {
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

func awaitReminder(s *site.Site, r *reminders, name string) {
	s.Helper()
	s.WaitFor("the reminder "+name, func() bool { return slices.Contains(r.told(), name) })
}

// replaceFile writes a file so that no reader sees half of it.
func replaceFile(s *site.Site, name, text string) {
	s.Helper()
	s.WriteFile(name+".new", text)
	s.OK(os.Rename(filepath.Join(s.Dir, name+".new"), filepath.Join(s.Dir, name)))
}

// awaitFirstCheck returns once mail to the users would count as new.
func awaitFirstCheck(s *site.Site, users ...string) {
	s.Helper()
	for _, user := range users {
		s.WaitFor("the first check of "+user, func() bool {
			return s.Command("duectl", "checkpoint", "--queue", "mail.checks", "--key", user).Run() == nil
		})
	}
}

func startMail(s *site.Site, text string) (producer, consumer *site.Daemon) {
	s.Helper()
	s.WriteFile("d.yml", text)
	s.Start("reaper", "run")
	producer, _ = s.Serve("--config", "d.yml")
	return producer, s.Start("consumer", "run", "--config", "d.yml")
}

func graphSource(url string) string {
	return fmt.Sprintf(`{protocol: graph, address: "%s/v1.0", oauth: {token_url: "%[1]s%s", client_id: %s, client_secret: %q}}`,
		url, mailtest.TokenPath, mailtest.ClientID, mailtest.ClientSecret)
}

func TestIMAPRemindersSurviveKilledConsumers(t *testing.T) {
	s := site.New(t)
	dovecot, hook := mailtest.StartDovecot(t), newReminders(s)
	users, rows := []string{"own"}, []byte("user,mailbox,password\nown,own,"+mailtest.UserPassword+"\n")
	for i := range 11 {
		users, rows = append(users, fmt.Sprint("u", i)), fmt.Appendf(rows, "u%d,u%[1]d,\n", i)
	}
	for _, user := range users {
		dovecot.Deliver(t, user, mailtest.Message{Subject: "old"})
	}
	s.WriteFile("users.csv", string(rows))
	s.Env = append(s.Env, "IMAP_PASSWORD="+mailtest.MasterPassword)
	s.Run("duectl", "set", "--queue", "mail.checks", "--lease", "1s")
	s.Run("duectl", "set", "--queue", "mail.webhook", "--lease", "1s")
	_, consumer := startMail(s, `
mail:
  roster: users.csv
  every: 50ms
  source: {protocol: imap, address: "`+dovecot.Addr+`", tls: none, master_user: boss, password: "${IMAP_PASSWORD}", max_connections: 4}
  notify:
    webhook: {url: "`+hook.url+`"}
`)
	awaitFirstCheck(s, users...)

	var want []string
	for round := 0; round < 5 || s.Stats("mail.checks").Totals.Reclaimed == 0; round++ {
		for _, user := range users {
			subject := fmt.Sprint("邮件 ", round)
			dovecot.Deliver(t, user, mailtest.Message{Subject: subject})
			want = append(want, user+": "+subject)
		}
		s.WaitFor("some of the round", func() bool { return len(hook.told()) > round*len(users) })
		_ = consumer.Kill()
		consumer = s.Start("consumer", "run", "--config", "d.yml")
	}
	s.WaitFor("every reminder", func() bool { return len(hook.told()) >= len(want) })
	checks := s.Stats("mail.checks").Totals.Handled
	s.WaitFor("further checks", func() bool { return s.Stats("mail.checks").Totals.Handled > checks+5*len(users) })
	site.Equal(s, s.Drained("mail.webhook").Totals.Sent, len(want))
	site.Equal(s, hook.told(), slices.Sorted(slices.Values(want)))
	site.Equal(s, dovecot.Unread(t, "own"), len(want)/len(users)+1)

	rdb := redis.NewClient(&redis.Options{Addr: s.Addr})
	defer rdb.Close()
	s.OK(rdb.ConfigSet(t.Context(), "rdbcompression", "no").Err())
	var stored strings.Builder
	for _, key := range rdb.Keys(t.Context(), "*").Val() {
		stored.WriteString(rdb.Dump(t.Context(), key).Val())
	}
	s.Contains(stored.String(), `"mailbox":"own"`)
	for _, password := range []string{mailtest.UserPassword, mailtest.MasterPassword} {
		site.Equal(s, strings.Contains(stored.String()+consumer.Stderr.String(), password), false)
	}
}

func watchedUsers(s *site.Site) (users []string) {
	s.Helper()
	for line := range strings.Lines(s.Run("duectl", "schedules", "--json")) {
		users = append(users, site.Decode[struct{ Name string }](s, line).Name)
	}
	return users
}

func TestTheRosterIsFollowedWithoutARestart(t *testing.T) {
	s := site.New(t)
	graph, hook := &mailtest.Graph{}, newReminders(s)
	graph.Add("a", "b", "c", "d")
	s.WriteFile("users.csv", "user,enabled\na,t\nb,f\nd,t\n")
	producer, _ := startMail(s, `
mail:
  roster_command: cat users.csv
  allow: a，b, c
  reload_every: 100ms
  every: 50ms
  source: `+graphSource(hostHandler(s, graph))+`
  notify: {webhook: {url: "`+hook.url+`"}}
`)
	awaitFirstCheck(s, "a")
	site.Equal(s, watchedUsers(s), []string{"a"})

	for text, words := range map[string]string{"user,enabled\n": "no user to watch", "user,enabled\nb,maybe\n": "line 2: enabled is wrong"} {
		replaceFile(s, "users.csv", text)
		producer.Await(&producer.Stderr, "the users stay as they were.*"+words)
	}
	s.OK(os.Remove(filepath.Join(s.Dir, "users.csv")))
	producer.Await(&producer.Stderr, "roster_command failed")
	graph.Deliver("a", mailtest.Message{Subject: "meanwhile"})
	awaitReminder(s, hook, "a: meanwhile")

	replaceFile(s, "users.csv", "user,enabled\nb,t\nc,t\n")
	awaitFirstCheck(s, "b", "c")
	producer.Await(&producer.Stderr, `delete schedule \\"a\\"`)
	site.Equal(s, watchedUsers(s), []string{"b", "c"})
	site.Equal(s, s.Command("duectl", "checkpoint", "--queue", "mail.checks", "--key", "a").Run() != nil, true)
	graph.Deliver("a", mailtest.Message{Subject: "too late"})
	graph.Deliver("b", mailtest.Message{Subject: "welcome"})
	awaitReminder(s, hook, "b: welcome")
	site.Equal(s, hook.told(), []string{"a: meanwhile", "b: welcome"})
	s.Contains(s.Run("duectl", "set", "--queue", "mail.checks", "--json"), `"capacity":2,`)

	s.WriteFile("d.yml", "{}")
	s.OK(producer.Signal(syscall.SIGHUP))
	s.WaitFor("all reminders to stop", func() bool { return len(watchedUsers(s)) == 0 })
}

func TestFailingMailboxesAndNotifiersHoldUpNoOther(t *testing.T) {
	s := site.New(t)
	ews, wechat, hook := &mailtest.EWS{}, &mailtest.WeChat{}, newReminders(s)
	ews.Add("good", "locked", "slow", "right")
	s.WriteFile("users.csv", "user,mailbox,openid\ngood,good,o1\nlocked,locked,o2\nslow,slow,o3\ntypo,wrong,o4\n")
	startMail(s, fmt.Sprintf(`
mail:
  roster: users.csv
  reload_every: 100ms
  every: 50ms
  source: {protocol: ews, address: "%s", auth: ntlm, master_user: boss, password: %s, timeout: 2s}
  notify:
    webhook: {url: "%s"}
    wechat: {address: "%s", app_id: %s, secret: %s, template_id: %s, fields: {thing1: "{subject}"}}
`, hostHandler(s, ews)+mailtest.EWSPath, mailtest.MasterPassword, hook.url,
		hostHandler(s, wechat)+mailtest.WeChatPath, mailtest.WeChatAppID, mailtest.WeChatSecret, mailtest.WeChatTemplateID))
	awaitFirstCheck(s, "good", "locked", "slow")

	ews.Fail("locked", mailtest.Fault{Code: "ErrorAccessDenied"})
	ews.Fail("slow", mailtest.Fault{Delay: time.Hour})
	s.WaitFor("three to show as failing", func() bool { return strings.Count(s.Run("duectl", "schedules", "--failing", "--json"), "\n") == 3 })
	s.Contains(s.Run("duectl", "schedules", "--failing"), "ErrorAccessDenied")
	s.Contains(s.Run("duectl", "get", "--queue", "mail.checks", "--key", "typo"), "ErrorNonExistentMailbox")
	hook.down.Store(true)
	for _, mailbox := range []string{"good", "locked", "slow"} {
		ews.Deliver(mailbox, mailtest.Message{Subject: "hello"})
	}
	s.WaitFor("WeChat to be told, and the webhook to fail", func() bool { return len(wechat.Sent()) == 1 && s.Stats("mail.webhook").Totals.Failed > 0 })

	hook.down.Store(false)
	ews.Repair("locked")
	ews.Repair("slow")
	replaceFile(s, "users.csv", strings.Replace(s.ReadFile("users.csv"), "wrong", "right", 1))
	awaitFirstCheck(s, "typo")
	s.WaitFor("everyone to be told", func() bool { return len(wechat.Sent()) == 3 && len(hook.told()) == 3 })
	site.Equal(s, hook.told(), []string{"good: hello", "locked: hello", "slow: hello"})
	site.Equal(s, s.Stats("mail.checks").Dead+s.Stats("mail.webhook").Dead, 0)
}

func TestWhenChecksFallBehindAllUsersWaitAlikeEvenBesideAFlood(t *testing.T) {
	s := site.New(t)
	graph, hook := &mailtest.Graph{}, newReminders(s)
	users := []string{"flooded"}
	for i := range 30 {
		users = append(users, fmt.Sprint("u", i))
	}
	graph.Add(users...)
	graph.SetLatency(2 * time.Millisecond)
	s.WriteFile("users.csv", "user\n"+strings.Join(users, "\n"))
	startMail(s, `
mail:
  roster: users.csv
  every: 10ms
  concurrency: 1
  source: `+graphSource(hostHandler(s, graph))+`
  notify: {webhook: {url: "`+hook.url+`"}}
`)
	awaitFirstCheck(s, "flooded")
	flood := make([]mailtest.Message, 1000)
	for i := range flood {
		flood[i].Subject = fmt.Sprint(i)
	}
	before := graph.Checks("flooded")
	graph.Deliver("flooded", flood...)
	s.WaitFor("the flood to be worked off", func() bool { return len(hook.told()) == len(flood) })
	site.Equal(s, graph.Checks("flooded")-before >= 10, true)

	s.Run("duectl", "pause", "--queue", "mail.checks")
	var checks []int
	for _, user := range users[1:] {
		checks = append(checks, graph.Checks(user))
	}
	if spread := slices.Max(checks) - slices.Min(checks); spread > 2+slices.Max(checks)/10 || slices.Min(checks) < 3 {
		t.Errorf("the users were checked %v times", checks)
	}
	stats := s.Stats("mail.checks")
	site.Equal(s, stats.Scheduled+stats.Ready+stats.Running <= len(users), true)
}

// The page's own files are used, with only the servers' addresses changed.
func TestTheMailPageLeadsToAFirstReminder(t *testing.T) {
	s := site.New(t)
	dovecot, wechat := mailtest.StartDovecot(t), &mailtest.WeChat{Fields: []string{"thing1", "thing2", "time3"}}
	blocks := s.Blocks("mail.md")
	s.WriteFile("users.csv", blocks[0].Text)
	text := strings.NewReplacer(
		"address: imap.example.com:993", fmt.Sprintf("address: %s\n    ca_file: %s", dovecot.TLSAddr, dovecot.CAFile),
		"app_id: wx0123456789abcdef", fmt.Sprintf("app_id: %s\n      address: %s", mailtest.WeChatAppID, hostHandler(s, wechat)+mailtest.WeChatPath),
		"your-template-id", mailtest.WeChatTemplateID,
	).Replace(blocks[1].Text)
	site.Equal(s, strings.Count(text, "127.0.0.1"), 2)
	s.WriteFile("duestream.yml", text)

	try := func(user string, flags ...string) (string, int) {
		cmd := s.Command("consumer", append([]string{"try-mail", "--config", "duestream.yml", "--user", user}, flags...)...)
		output, _ := cmd.CombinedOutput()
		return string(output), cmd.ProcessState.ExitCode()
	}
	s.Env = append(s.Env, "IMAP_PASSWORD=hunter2", "WECHAT_SECRET=hunter2")
	output, code := try("bob")
	for _, words := range []string{"FAILED  roster   bob is not enabled", "FAILED  mailbox", "FAILED  wechat"} {
		s.Contains(output, words)
	}
	t.Log(output)
	site.Equal(s, code == 1 && !strings.Contains(output, "hunter2"), true)
	output, _ = try("bob", "--json")
	s.Contains(output, `{"step":"roster","ok":false,"detail":"bob is not enabled`)
	_, code = try("nobody")
	site.Equal(s, code, 3)

	s.Env = append(s.Env, "IMAP_PASSWORD="+mailtest.MasterPassword, "WECHAT_SECRET="+mailtest.WeChatSecret)
	output, code = try("alice")
	_, want, _ := strings.Cut(blocks[2].Text, "--user alice\n")
	site.Equal(s, fmt.Sprint(code, " ", output), "0 "+want)

	startMail(s, strings.Replace(text, "every: 30s", "every: 50ms", 1))
	awaitFirstCheck(s, "alice")
	dovecot.Deliver(t, "alice@example.com", mailtest.Message{Subject: "季度报告", FromName: "朱镕基", From: "z@example.com"})
	s.WaitFor("the reminder", func() bool { return len(wechat.Sent()) == 2 })
	sent := wechat.Sent()[1]
	site.Equal(s, []string{sent.OpenID, sent.Data["thing1"], sent.Data["thing2"]}, []string{"oAlice0123", "朱镕基", "季度报告"})
}
