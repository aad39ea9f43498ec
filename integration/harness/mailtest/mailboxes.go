package mailtest

import (
	"crypto/rand"
	"net/http"
	"strconv"
	"sync"
	"time"
)

// Fault is how a mailbox misbehaves.
type Fault struct {
	// Delay comes before the answer. With no Status and no Code, that answer is the normal one.
	Delay time.Duration
	// Status is the HTTP status. For EWS, a Code goes in a response with 200, which is the default,
	// and in a SOAP fault with 500.
	Status int
	Code   string
	// InnerCode is the error that an ErrorInternalServerError of EWS wraps.
	InnerCode string
	// BackOff becomes BackOffMilliseconds with a Code of EWS, and else Retry-After.
	BackOff time.Duration
	// Times is how many requests meet the fault. With 0, all do until Repair.
	Times int
}

func (f Fault) isError() bool { return f.Status != 0 || f.Code != "" }

func (f Fault) setRetryAfter(w http.ResponseWriter) {
	if f.BackOff > 0 {
		w.Header().Set("Retry-After", strconv.FormatFloat(f.BackOff.Seconds(), 'f', -1, 64))
	}
}

// Mailboxes are the inboxes behind an [EWS] or a [Graph]. Any method that names one creates it.
type Mailboxes struct {
	Traffic

	mu      sync.Mutex
	inboxes map[string]*inbox
	skew    time.Duration
}

func (m *Mailboxes) edit(mailbox string, edit func(*inbox)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.inboxes == nil {
		m.inboxes = map[string]*inbox{}
	}
	if m.inboxes[mailbox] == nil {
		m.inboxes[mailbox] = &inbox{epoch: rand.Text()}
	}
	edit(m.inboxes[mailbox])
}

// Add creates empty mailboxes. A request for one that was never created is refused.
func (m *Mailboxes) Add(mailboxes ...string) {
	for _, mailbox := range mailboxes {
		m.edit(mailbox, func(*inbox) {})
	}
}

// Deliver puts mail in an inbox.
func (m *Mailboxes) Deliver(mailbox string, messages ...Message) {
	now := m.Now()
	m.edit(mailbox, func(in *inbox) {
		for _, message := range messages {
			in.create(message.withDefaults(now))
		}
	})
}

// MarkRead changes the flag of the mail with that Message-ID.
func (m *Mailboxes) MarkRead(mailbox, messageID string) {
	m.edit(mailbox, func(in *inbox) { in.change(messageID, markedRead) })
}

// Update lists the mail as changed, with all its properties, as a replay does too.
func (m *Mailboxes) Update(mailbox, messageID string) {
	m.edit(mailbox, func(in *inbox) { in.change(messageID, updated) })
}

// Delete removes the mail.
func (m *Mailboxes) Delete(mailbox, messageID string) {
	m.edit(mailbox, func(in *inbox) { in.change(messageID, deleted) })
}

// MoveOutAndBack removes the mail and adds it again, under another ID.
func (m *Mailboxes) MoveOutAndBack(mailbox, messageID string) {
	m.edit(mailbox, func(in *inbox) { in.create(in.change(messageID, deleted)) })
}

// InvalidateState voids every sync state and link given out for the mailbox.
func (m *Mailboxes) InvalidateState(mailbox string) {
	m.edit(mailbox, func(in *inbox) { in.epoch = rand.Text() })
}

// Fail replaces the mailbox's fault.
func (m *Mailboxes) Fail(mailbox string, fault Fault) {
	m.edit(mailbox, func(in *inbox) { in.fault = fault })
}

// Repair ends the mailbox's fault.
func (m *Mailboxes) Repair(mailbox string) { m.Fail(mailbox, Fault{}) }

// Checks is how many requests have reached the mailbox.
func (m *Mailboxes) Checks(mailbox string) (checks int) {
	m.edit(mailbox, func(in *inbox) { checks = in.checks })
	return checks
}

// SetClockSkew puts the server's clock ahead of the local one, or behind it.
func (m *Mailboxes) SetClockSkew(skew time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.skew = skew
}

// Now is the server's clock.
func (m *Mailboxes) Now() time.Time {
	m.mu.Lock()
	defer m.mu.Unlock()
	return time.Now().Add(m.skew)
}

// visit counts a request, and returns the fault that it meets, after that fault's delay.
func (m *Mailboxes) visit(r *http.Request, mailbox string) (fault Fault, exists bool) {
	m.mu.Lock()
	in, exists := m.inboxes[mailbox]
	if exists {
		in.checks++
		if fault = in.fault; fault.Times == 1 {
			in.fault = Fault{}
		} else if fault.Times > 1 {
			in.fault.Times--
		}
	}
	m.mu.Unlock()
	pause(r, fault.Delay)
	return fault, exists
}

// list also dates the answer.
func (m *Mailboxes) list(w http.ResponseWriter, mailbox, token string, options listOptions) (p page, valid bool) {
	m.edit(mailbox, func(in *inbox) { p, valid = in.list(token, options) })
	w.Header().Set("Date", m.Now().UTC().Format(http.TimeFormat))
	return p, valid
}
