package setup_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/duestream/duestream/common/service/mail/mailconfig"
	"github.com/duestream/duestream/consumer/internal/mail"
	"github.com/duestream/duestream/integration/harness/mailtest"
)

func TestEWSLogins(t *testing.T) {
	for scheme, auth := range map[string]string{"Basic": "basic", "NTLM": "ntlm", "Negotiate": "ntlm"} {
		t.Run(scheme, func(t *testing.T) {
			server := &mailtest.EWS{Schemes: []string{scheme}}
			server.Add(ann)
			config := ewsConfig(serve(t, server))
			config.Auth = auth
			if auth == "ntlm" {
				config.MasterUser = `CORP\` + mailtest.MasterUser
			}
			w := watch(t, config)
			w.want()
			server.Deliver(ann, mailtest.Message{Subject: "by impersonation"})
			w.want("by impersonation")

			w.user.Password = mailtest.UserPassword
			server.Deliver(ann, mailtest.Message{Subject: "as the owner"})
			w.want("as the owner")
			w.user.Login = "bob@example.com"
			w.wantError("ErrorAccessDenied")
			w.user.Password = wrongSecret
			w.wantError("HTTP 401", "roster")

			config.Password = wrongSecret
			watch(t, config).wantError("master_user and password", "offers "+scheme)
			config.MasterUser, config.Password = "", ""
			watch(t, config).wantError("no password")
		})
	}
}

func TestEWSWithOAuth(t *testing.T) {
	server := &mailtest.EWS{Schemes: []string{"Bearer"}}
	server.Add(ann)
	url := serve(t, server)
	w := watch(t, mailconfig.Source{Protocol: "ews", Address: url + mailtest.EWSPath, OAuth: application(url + mailtest.TokenPath)})
	w.want()
	server.OAuth.Revoke()
	server.Deliver(ann, mailtest.Message{Subject: "new"})
	w.want("new")
}

func TestNTLMConnectionsServeOneLoginEach(t *testing.T) {
	server := &mailtest.EWS{Schemes: []string{"NTLM"}}
	config := ewsConfig(serve(t, server))
	config.Auth, config.MaxConnections = "ntlm", 3
	source := open(t, config)
	check := func(i int, password string) error {
		server.Add(mailboxOf(i))
		_, err := source.Check(t.Context(), mail.User{Mailbox: mailboxOf(i), Password: password}, nil)
		return err
	}
	atOnce(t, 40, func(i int) error { return check(i, "") })
	if server.Connections() > 3 || server.Handshakes() != server.Connections() {
		t.Errorf("%d handshakes on %d connections", server.Handshakes(), server.Connections())
	}
	// On another's connection, an owner would be denied their mailbox, and a wrong password would pass.
	atOnce(t, 40, func(i int) error {
		if err := check(i/2, mailtest.UserPassword); err != nil {
			return err
		}
		if check(i/2, wrongSecret) == nil {
			return fmt.Errorf("a wrong password opened %s", mailboxOf(i/2))
		}
		return nil
	})
}

func TestEWSItemKinds(t *testing.T) {
	server := new(mailtest.EWS)
	server.Add(ann)
	w := watch(t, ewsConfig(serve(t, server)))
	w.want()
	kinds := []string{"Message", "MeetingRequest", "MeetingResponse", "MeetingCancellation", "MeetingMessage", "Item", "CalendarItem", "Contact", "DistributionList", "Task"}
	for _, kind := range kinds {
		server.Deliver(ann, mailtest.Message{Kind: kind, Subject: kind})
	}
	w.want(kinds[:6]...)

	server.Deliver(ann, mailtest.Message{FromName: "Li"}, mailtest.Message{FromName: "Li", From: "/O=CORP/CN=LI"})
	if got := w.drain(); len(got) != 2 || got[0].From != "Li" || got[1].From != "Li" {
		t.Errorf("got %v, want the name in place of the address", got)
	}
}

func TestEWSErrors(t *testing.T) {
	server := new(mailtest.EWS)
	server.Add(ann)
	config := ewsConfig(serve(t, server))
	w := watch(t, config)
	w.want()
	server.Deliver(ann, mailtest.Message{Subject: "waiting"})
	for _, test := range []struct {
		fault  mailtest.Fault
		advice string
		delay  time.Duration
	}{
		{mailtest.Fault{Code: "ErrorServerBusy", BackOff: 1500 * time.Millisecond}, "throttling", 1500 * time.Millisecond},
		{mailtest.Fault{Code: "ErrorServerBusy", Status: 500, BackOff: time.Minute}, "throttling", time.Minute},
		{mailtest.Fault{Code: "ErrorInternalServerError", InnerCode: "ErrorServerBusy", BackOff: time.Second}, "throttling", time.Second},
		{mailtest.Fault{Code: "ErrorExceededConnectionCount"}, "max_connections", 30 * time.Second},
		{mailtest.Fault{Status: 503}, "throttling", 30 * time.Second},
		{mailtest.Fault{Status: 503, BackOff: 7 * time.Second}, "throttling", 7 * time.Second},
		{mailtest.Fault{Status: 456}, "locked", 0},
		{mailtest.Fault{Code: "ErrorMailboxMoveInProgress"}, "tried again", 0},
		{mailtest.Fault{Code: "ErrorNonPrimarySmtpAddress", Status: 500}, "primary address", 0},
		{mailtest.Fault{Code: "ErrorImpersonateUserDenied", Status: 500}, "ApplicationImpersonation", 0},
		{mailtest.Fault{Code: "ErrorSyncFolderNotFound"}, "public folder", 0},
		{mailtest.Fault{Code: "ErrorUnheardOf"}, "ErrorUnheardOf", 0},
	} {
		server.Fail(ann, test.fault)
		if delay := w.wantError(test.advice); delay != test.delay {
			t.Errorf("%+v: the delay is %v, want %v", test.fault, delay, test.delay)
		}
	}
	server.Repair(ann)
	w.want("waiting")

	config.ExchangeVersion = "Exchange1999"
	watch(t, config).wantError("ErrorInvalidServerVersion", "exchange_version")
}
