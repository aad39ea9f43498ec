package setup_test

import (
	"testing"
	"time"

	"github.com/duestream/duestream/consumer/internal/mail"
	"github.com/duestream/duestream/integration/harness/mailtest"
)

func TestGraphErrors(t *testing.T) {
	server := new(mailtest.Graph)
	server.Add(ann)
	w := watch(t, graphConfig(serve(t, server)))
	w.want()
	server.Deliver(ann, mailtest.Message{Subject: "waiting"})
	for _, test := range []struct {
		fault  mailtest.Fault
		advice string
		delay  time.Duration
	}{
		{mailtest.Fault{Status: 429, Code: "TooManyRequests", BackOff: 2500 * time.Millisecond}, "throttling", 2500 * time.Millisecond},
		{mailtest.Fault{Status: 429}, "throttling", 30 * time.Second},
		{mailtest.Fault{Status: 503, BackOff: time.Second}, "tried again", time.Second},
		{mailtest.Fault{Status: 403, Code: "ErrorAccessDenied"}, "Mail.ReadBasic.All", 0},
	} {
		server.Fail(ann, test.fault)
		if delay := w.wantError(test.advice); delay != test.delay {
			t.Errorf("%+v: the delay is %v, want %v", test.fault, delay, test.delay)
		}
	}
	server.Fail(ann, mailtest.Fault{Status: 400, Code: "syncStateNotFound", Times: 1})
	w.want("waiting")
}

func TestOneTokenServesEveryUser(t *testing.T) {
	server := new(mailtest.Graph)
	source := open(t, graphConfig(serve(t, server)))
	for round := 1; round <= 2; round++ {
		atOnce(t, 50, func(i int) error {
			server.Add(mailboxOf(i))
			_, err := source.Check(t.Context(), mail.User{Mailbox: mailboxOf(i)}, nil)
			return err
		})
		if got := server.OAuth.Requests(); got != round {
			t.Fatalf("%d tokens were asked for, want %d", got, round)
		}
		server.OAuth.Revoke()
	}
}

func TestOAuthErrors(t *testing.T) {
	url := serve(t, new(mailtest.Graph))
	config := graphConfig(url)
	config.OAuth.ClientSecret = wrongSecret
	watch(t, config).wantError("invalid_client", "client_secret")

	config = graphConfig(url)
	config.OAuth.ClientID = "another"
	watch(t, config).wantError("unauthorized_client", "client_id")

	config = graphConfig(url)
	config.OAuth.Scope = "https://outlook.office365.com/.default"
	watch(t, config).wantError("InvalidAuthenticationToken", "oauth.scope")
}

func TestAGraphLinkToAnotherHostGetsNoToken(t *testing.T) {
	other := new(mailtest.Graph)
	other.Add(ann)
	otherURL := serve(t, other)
	pointing := &mailtest.Graph{LinkOrigin: otherURL}
	pointing.Add(ann)
	watch(t, graphConfig(serve(t, pointing))).wantError("another host")

	// Nor does a link that was saved before the address changed.
	before := watch(t, graphConfig(otherURL))
	before.want()
	moved := new(mailtest.Graph)
	moved.Deliver(ann, mailtest.Message{Subject: "new"})
	after := watch(t, graphConfig(serve(t, moved)))
	after.state = before.state
	after.want("new")
	if other.Requests() != 1 {
		t.Errorf("the other host had %d requests, want only its own", other.Requests())
	}
}
