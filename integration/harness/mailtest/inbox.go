package mailtest

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"slices"
	"time"
)

// filterLimit is where Graph silently ends a filtered query.
const filterLimit = 5000

type changeKind int

const (
	created changeKind = iota
	updated
	markedRead
	deleted
)

// A change is also the mail as it then was.
type change struct {
	Message
	kind changeKind
	id   string
}

type inbox struct {
	epoch  string
	mail   []change // in the order of arrival, with what was deleted
	log    []change
	fault  Fault
	checks int
}

func (in *inbox) create(message Message) {
	c := change{Message: message, id: rand.Text()}
	in.mail, in.log = append(in.mail, c), append(in.log, c)
}

func (in *inbox) change(messageID string, kind changeKind) Message {
	i := slices.IndexFunc(in.mail, func(c change) bool { return c.MessageID == messageID && c.kind != deleted })
	if i < 0 {
		panic("mailtest: the inbox has no mail " + messageID)
	}
	mail := &in.mail[i]
	mail.Read = mail.Read || kind == markedRead
	if kind == deleted {
		mail.kind = deleted
	}
	in.log = append(in.log, change{Message: mail.Message, kind: kind, id: mail.id})
	return mail.Message
}

type cursor struct {
	Epoch string
	// Backlog is how much of what the inbox first held is still to be listed.
	Backlog, LogPosition int
	Since                time.Time
	Listed               int
	// Nonce makes every cursor differ, even when nothing has changed.
	Nonce string
}

type listOptions struct {
	size  int
	since time.Time // only without a token
}

type page struct {
	changes []change
	token   string
	last    bool
}

// list gives what the inbox held at first, newest first, and then its changes, in the same round.
func (in *inbox) list(token string, options listOptions) (p page, valid bool) {
	c := cursor{Epoch: in.epoch, Backlog: len(in.mail), LogPosition: len(in.log), Since: options.since}
	if token != "" {
		c = cursor{}
		if raw, err := base64.URLEncoding.DecodeString(token); err != nil || json.Unmarshal(raw, &c) != nil || c.Epoch != in.epoch {
			return p, false
		}
	}
	offer := func(next change) {
		if c.Since.IsZero() || !next.ReceivedAt.Before(c.Since) && c.Listed < filterLimit {
			p.changes = append(p.changes, next)
			c.Listed++
		}
	}
	for ; c.Backlog > 0 && len(p.changes) < options.size; c.Backlog-- {
		if next := in.mail[c.Backlog-1]; next.kind != deleted {
			offer(next)
		}
	}
	for ; c.LogPosition < len(in.log) && len(p.changes) < options.size; c.LogPosition++ {
		offer(in.log[c.LogPosition])
	}
	c.Nonce = rand.Text()
	raw, err := json.Marshal(c)
	p.token, p.last = base64.URLEncoding.EncodeToString(raw), c.Backlog == 0 && c.LogPosition == len(in.log)
	return p, err == nil
}
