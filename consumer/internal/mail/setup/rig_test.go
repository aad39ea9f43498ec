package setup_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/duestream/duestream/common/mq"
	"github.com/duestream/duestream/common/service/mail/mailconfig"
	"github.com/duestream/duestream/consumer/internal/mail"
	"github.com/duestream/duestream/consumer/internal/mail/setup"
	"github.com/duestream/duestream/integration/harness/mailtest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const ann = "ann@example.com"

func serve(t *testing.T, handler http.Handler) string {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func application(tokenURL string) *mailconfig.OAuth {
	return &mailconfig.OAuth{ClientID: mailtest.ClientID, ClientSecret: mailtest.ClientSecret, TokenURL: tokenURL}
}

func ewsConfig(url string) mailconfig.Source {
	return mailconfig.Source{Protocol: "ews", Address: url + mailtest.EWSPath, MasterUser: mailtest.MasterUser, Password: mailtest.MasterPassword}
}

func graphConfig(url string) mailconfig.Source {
	return mailconfig.Source{Protocol: "graph", Address: url, OAuth: application(url + mailtest.TokenPath)}
}

func imapConfig(address string) mailconfig.Source {
	return mailconfig.Source{Protocol: "imap", Address: address, TLS: "none", MasterUser: mailtest.MasterUser, Password: mailtest.MasterPassword}
}

// forDeltaSources runs a test against EWS and against Graph, where ann has an empty inbox.
func forDeltaSources(t *testing.T, test func(*testing.T, *mailtest.Mailboxes, mailconfig.Source)) {
	t.Helper()
	t.Run("ews", func(t *testing.T) {
		server := new(mailtest.EWS)
		server.Add(ann)
		test(t, &server.Mailboxes, ewsConfig(serve(t, server)))
	})
	t.Run("graph", func(t *testing.T) {
		server := new(mailtest.Graph)
		server.Add(ann)
		test(t, &server.Mailboxes, graphConfig(serve(t, server)))
	})
}

func open(t *testing.T, config mailconfig.Source) mail.Source {
	t.Helper()
	source, err := setup.Source(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(source.Close)
	return source
}

// A watcher keeps a user's state between checks, as the queue does.
type watcher struct {
	t      *testing.T
	source mail.Source
	user   mail.User
	state  []byte
}

func watch(t *testing.T, config mailconfig.Source) *watcher {
	t.Helper()
	return &watcher{t: t, source: open(t, config), user: mail.User{Name: "ann", Mailbox: ann}}
}

func (w *watcher) step() mail.Changes {
	w.t.Helper()
	changes, err := w.source.Check(w.t.Context(), w.user, w.state)
	if err != nil {
		w.t.Fatal(err)
	}
	if len(changes.Mail) > mail.StepSize || len(changes.State) == 0 || len(changes.State) > mail.MaxStateSize {
		w.t.Fatalf("a step gave %d mails and a state of %d bytes", len(changes.Mail), len(changes.State))
	}
	wantNoSecret(w.t, string(changes.State))
	w.state = changes.State
	return changes
}

func (w *watcher) drain() (found []mail.Mail) {
	w.t.Helper()
	for range 500 {
		changes := w.step()
		found = append(found, changes.Mail...)
		if !changes.More {
			return found
		}
	}
	w.t.Fatal("the checks never end")
	return nil
}

// want drains, and compares the subjects in any order.
func (w *watcher) want(subjects ...string) {
	w.t.Helper()
	var got []string
	for _, m := range w.drain() {
		got = append(got, m.Subject)
	}
	slices.Sort(got)
	if !slices.Equal(got, slices.Sorted(slices.Values(subjects))) {
		w.t.Fatalf("got %d mails, such as %q; want %d, such as %q", len(got), got[:min(len(got), 5)], len(subjects), subjects[:min(len(subjects), 5)])
	}
}

// wantError returns the delay that the error asks for.
func (w *watcher) wantError(parts ...string) time.Duration {
	w.t.Helper()
	_, err := w.source.Check(w.t.Context(), w.user, w.state)
	delay, permanent := wantError(w.t, err, parts...)
	if permanent {
		w.t.Errorf("a source's error is permanent: %v", err)
	}
	return delay
}

func wantError(t *testing.T, err error, parts ...string) (delay time.Duration, permanent bool) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error, want one with %q", parts)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("the error lacks %q: %v", part, err)
		}
	}
	wantNoSecret(t, err.Error())
	if hint, ok := errors.AsType[*mq.RetryAfterError](err); ok {
		delay = hint.Delay
	}
	_, permanent = errors.AsType[*mq.PermanentError](err)
	return delay, permanent
}

const wrongSecret = "wrong-secret-1138"

func wantNoSecret(t *testing.T, text string) {
	t.Helper()
	for _, secret := range []string{mailtest.MasterPassword, mailtest.UserPassword, mailtest.ClientSecret, mailtest.WeChatSecret, wrongSecret, "token-"} {
		if strings.Contains(text, secret) {
			t.Errorf("%q shows in %s", secret, text)
		}
	}
}

// batch is mail with one received time, which is the server's clock if zero.
func batch(prefix string, count int, at time.Time) (messages []mailtest.Message, subjects []string) {
	for i := range count {
		subjects = append(subjects, fmt.Sprint(prefix, i))
		messages = append(messages, mailtest.Message{Subject: subjects[i], ReceivedAt: at})
	}
	return messages, subjects
}

func mailboxOf(i int) string { return fmt.Sprintf("user%d@example.com", i) }

func atOnce(t *testing.T, count int, work func(i int) error) {
	t.Helper()
	var group sync.WaitGroup
	for i := range count {
		group.Go(func() {
			if err := work(i); err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
