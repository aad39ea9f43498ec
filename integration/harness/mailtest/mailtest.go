// Package mailtest has the servers that mail reminders are tested against: a real Dovecot, and
// handlers that stand in for Exchange, Graph, Microsoft's token service and WeChat. The handlers
// follow the services' documentation, and have not been compared with the services themselves.
package mailtest

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"net/http"
	"time"
)

// The credentials that the servers take.
const (
	// MasterUser opens every mailbox, in Dovecot and in EWS.
	MasterUser     = "boss"
	MasterPassword = "master-pass-4817"
	// UserPassword is every mailbox's own.
	UserPassword = "user-pass-9052" //nolint:gosec // It opens only these servers.

	ClientID     = "test-client"
	ClientSecret = "client~secret+6630"

	WeChatAppID      = "wxtest"
	WeChatSecret     = "wechat-secret-2741"
	WeChatTemplateID = "test-template"
)

// Message is a mail to deliver. Every field is optional.
type Message struct {
	// MessageID defaults to a new one.
	MessageID               string
	From, FromName, Subject string
	// ReceivedAt defaults to the server's clock. An earlier time makes it old mail that is moved in.
	ReceivedAt time.Time
	Read       bool
	// Kind is the element that EWS wraps it in. The default is Message.
	Kind string
}

func (m Message) withDefaults(now time.Time) Message {
	m.MessageID = cmp.Or(m.MessageID, "<"+rand.Text()+"@example.com>")
	m.Kind = cmp.Or(m.Kind, "Message")
	if m.From == "" && m.FromName == "" {
		m.From = "sender@example.com"
	}
	if m.ReceivedAt.IsZero() {
		m.ReceivedAt = now
	}
	m.ReceivedAt = m.ReceivedAt.UTC().Truncate(time.Second)
	return m
}

func writeJSON[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // The client may have gone.
}
