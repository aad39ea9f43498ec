package setup_test

import (
	"bytes"
	"context"
	"encoding/pem"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/duestream/duestream/common/service/mail/mailconfig"
	"github.com/duestream/duestream/consumer/internal/mail"
	"github.com/duestream/duestream/integration/harness/mailtest"
)

func TestOnlyArrivalsAreNewWhateverTheClocks(t *testing.T) {
	for _, skew := range []time.Duration{0, -72 * time.Hour, 5 * time.Hour} {
		forDeltaSources(t, func(t *testing.T, server *mailtest.Mailboxes, config mailconfig.Source) {
			t.Helper()
			server.SetClockSkew(skew)
			old, _ := batch("old", 600, time.Time{})
			server.Deliver(ann, mailtest.Message{Subject: "postdated", ReceivedAt: server.Now().AddDate(1, 0, 0)}, mailtest.Message{MessageID: "<old>"})
			server.Deliver(ann, old...)
			w := watch(t, config)
			w.want()

			sent := mailtest.Message{MessageID: "<new>", From: "li@example.com", FromName: "李雷", Subject: "报告 <&>\x01\r\n二", ReceivedAt: server.Now()}
			server.Deliver(ann, sent)
			want := mail.Mail{MessageID: "<new>", From: sent.From, FromName: "李雷", Subject: "报告 <&> 二", ReceivedAt: sent.ReceivedAt.UTC().Truncate(time.Second)}
			if got := w.drain(); len(got) != 1 || got[0] != want {
				t.Fatalf("got %v, want %v", got, want)
			}
			before := w.state
			w.want()
			if !bytes.Equal(w.state, before) {
				t.Error("the state changed though nothing happened")
			}

			for _, id := range []string{"<old>", "<new>"} {
				server.Update(ann, id)
				server.MarkRead(ann, id)
				server.MoveOutAndBack(ann, id)
				server.Delete(ann, id)
			}
			server.Deliver(ann, mailtest.Message{Subject: "moved in", ReceivedAt: server.Now().AddDate(0, 0, -2)})
			server.Deliver(ann, mailtest.Message{Subject: "same second", ReceivedAt: sent.ReceivedAt})
			server.Deliver(ann, mailtest.Message{Subject: "slow", ReceivedAt: sent.ReceivedAt.Add(-10 * time.Minute)})
			w.want("same second", "slow")
		})
	}
}

func TestMailThatArrivesDuringTheFirstListingIsNew(t *testing.T) {
	forDeltaSources(t, func(t *testing.T, server *mailtest.Mailboxes, config mailconfig.Source) {
		t.Helper()
		old, _ := batch("old", 1100, time.Time{})
		server.Deliver(ann, old...)
		w := watch(t, config)
		if first := w.step(); !first.More || len(first.Mail) > 0 {
			t.Fatalf("the first step gave %d mails, more %v", len(first.Mail), first.More)
		}
		server.SetClockSkew(2 * time.Second)
		server.Deliver(ann, mailtest.Message{Subject: "meanwhile"})
		w.want("meanwhile")
	})
}

func TestAResyncRepeatsNothingAndLosesNothing(t *testing.T) {
	forDeltaSources(t, func(t *testing.T, server *mailtest.Mailboxes, config mailconfig.Source) {
		t.Helper()
		server.Deliver(ann, mailtest.Message{Subject: "ancient", ReceivedAt: time.Now().AddDate(-1, 0, 0)}, mailtest.Message{Subject: "old"})
		w := watch(t, config)
		w.want()
		server.Deliver(ann, mailtest.Message{Subject: "told"})
		w.want("told")
		server.InvalidateState(ann)
		untold, subjects := batch("untold", 250, time.Time{})
		server.Deliver(ann, untold...)
		w.want(subjects...)
		w.want()
	})
}

func TestAServerThatVoidsEveryCursorCausesNoSpin(t *testing.T) {
	forDeltaSources(t, func(t *testing.T, server *mailtest.Mailboxes, config mailconfig.Source) {
		t.Helper()
		old, _ := batch("old", 600, time.Time{})
		server.Deliver(ann, old...)
		w := watch(t, config)
		w.step()
		server.InvalidateState(ann)
		if w.step().More {
			t.Error("it asks to go on at once")
		}
		w.want()
	})
}

// The flood is past both Graph's limit on a filtered query and what a state keeps between rounds.
func TestAFloodIsWorkedOffInSteps(t *testing.T) {
	forDeltaSources(t, func(t *testing.T, server *mailtest.Mailboxes, config mailconfig.Source) {
		t.Helper()
		w := watch(t, config)
		w.want()
		flood, subjects := batch("flood", 6200, time.Now())
		server.Deliver(ann, flood...)
		w.want(subjects...)
		server.Deliver(ann, mailtest.Message{Subject: "after"})
		w.want("after")
	})
}

func TestAForeignStateMeansAFreshStart(t *testing.T) {
	forDeltaSources(t, func(t *testing.T, server *mailtest.Mailboxes, config mailconfig.Source) {
		t.Helper()
		w := watch(t, config)
		w.want()
		// This name would break out of a path or an element that it was pasted into.
		w.user.Mailbox = `o'neil/<b>&c?d#%@example.com`
		for _, state := range []string{string(w.state), "\x00junk", `{"protocol":"imap","state":{"last_uid":4}}`} {
			server.Deliver(w.user.Mailbox, mailtest.Message{Subject: "old"})
			w.state = []byte(state)
			w.want()
			server.Deliver(w.user.Mailbox, mailtest.Message{Subject: "new"})
			w.want("new")
		}
		for mailbox, part := range map[string]string{"": "no mailbox", "..": "no mailbox", "a\r\nb": "control character", "nobody@example.com": "correct the mailbox"} {
			w.user.Mailbox = mailbox
			w.wantError(part)
		}
	})
}

func TestConnectionsAreCappedAndReused(t *testing.T) {
	forDeltaSources(t, func(t *testing.T, server *mailtest.Mailboxes, config mailconfig.Source) {
		t.Helper()
		config.MaxConnections = 3
		source := open(t, config)
		server.SetLatency(time.Millisecond)
		atOnce(t, 60, func(i int) error {
			server.Add(mailboxOf(i))
			_, err := source.Check(t.Context(), mail.User{Mailbox: mailboxOf(i)}, nil)
			return err
		})
		if server.Connections() > 3 || server.Requests() != 60 {
			t.Errorf("%d requests came on %d connections", server.Requests(), server.Connections())
		}
	})
}

func TestAHungMailboxHeedsTheContextAndTheTimeout(t *testing.T) {
	forDeltaSources(t, func(t *testing.T, server *mailtest.Mailboxes, config mailconfig.Source) {
		t.Helper()
		server.Fail(ann, mailtest.Fault{Delay: time.Hour})
		config.Timeout = time.Hour
		wantCancellable(t, watch(t, config), func() bool { return server.Checks(ann) > 0 })
		config.Timeout = 50 * time.Millisecond
		watch(t, config).wantError("did not answer within 50ms", "mail.source.timeout")
	})
}

func wantCancellable(t *testing.T, w *watcher, hung func() bool) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	result := make(chan error, 1)
	go func() {
		_, err := w.source.Check(ctx, w.user, nil)
		result <- err
	}()
	eventually(t, "the check hangs", hung)
	cancel()
	if err := <-result; !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want it cancelled", err)
	}
}

func TestAnswersFromTheWrongService(t *testing.T) {
	elsewhere := new(mailtest.EWS)
	elsewhereURL := serve(t, elsewhere)
	for part, handler := range map[string]http.HandlerFunc{
		"larger than 8 MiB": func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, 9<<20)) },
		"not followed": func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, elsewhereURL, http.StatusTemporaryRedirect)
		},
		"Basic *** boss ***": func(w http.ResponseWriter, r *http.Request) {
			login, password, _ := r.BasicAuth()
			_, _ = io.WriteString(w, strings.Join([]string{r.Header.Get("Authorization"), login, password}, " "))
		},
	} {
		watch(t, ewsConfig(serve(t, handler))).wantError(part, "mail.source.address")
	}
	if elsewhere.Requests() != 0 {
		t.Error("a redirect was followed")
	}
}

func TestHTTPSWithAnOwnAuthority(t *testing.T) {
	graph := new(mailtest.Graph)
	graph.Add(ann)
	server := httptest.NewUnstartedServer(graph)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	config := graphConfig(server.URL)
	watch(t, config).wantError("not trusted", "mail.source.ca_file")

	config.CAFile = filepath.Join(t.TempDir(), "ca.pem")
	if err := os.WriteFile(config.CAFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600); err != nil {
		t.Fatal(err)
	}
	w := watch(t, config)
	w.want()
	graph.Deliver(ann, mailtest.Message{Subject: "new"})
	w.want("new")
}
