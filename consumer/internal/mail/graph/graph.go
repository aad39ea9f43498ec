// Package graph finds new mail through Microsoft Graph's delta query.
package graph

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/duestream/duestream/common/service/mail/mailconfig"
	"github.com/duestream/duestream/consumer/internal/mail"
	"github.com/duestream/duestream/consumer/internal/mail/delta"
	"github.com/duestream/duestream/consumer/internal/mail/remote"
)

// filterLimit is the most messages that Graph gives for a filtered query. Whether that is for each
// round or for all of them is not documented, so the worse is assumed.
const filterLimit = 5000

type source struct {
	delta.Feed
	base   *url.URL
	client *remote.Client
	tokens *remote.Tokens
}

// New takes settings that have passed their check. It makes no connection yet.
func New(config mailconfig.Source) (mail.Source, error) {
	config = config.WithDefaults()
	base, err := url.Parse(strings.TrimRight(config.Address, "/"))
	if err != nil {
		return nil, errors.New("mail.source.address is not a URL")
	}
	base.Path = cmp.Or(base.Path, "/v1.0")
	s := &source{base: base}
	s.Feed = delta.Feed{Protocol: mailconfig.Graph, List: s.list, DrainSize: mail.StepSize, FilterLimit: filterLimit}
	s.client, err = remote.NewClient(remote.SourceLink(config))
	if err != nil {
		return nil, err
	}
	s.tokens, err = remote.NewOAuth(config)
	if err != nil {
		return nil, err
	}
	return s, nil
}

func (s *source) Close() { s.client.Close() }

func (s *source) list(ctx context.Context, user mail.User, query delta.Query) (delta.Page, error) {
	link := query.Cursor
	if link == "" {
		link = s.firstLink(user.Mailbox, query.Since)
	} else if !s.isOwn(link) {
		return delta.Page{}, delta.ErrStaleCursor // It was saved under another address.
	}
	answer, err := s.client.DoWithToken(ctx, remote.Request{Method: http.MethodGet, URL: link, Header: http.Header{
		"Accept": {"application/json"},
		"Prefer": {fmt.Sprintf("odata.maxpagesize=%d", query.Size), `IdType="ImmutableId"`},
	}}, s.tokens)
	if err != nil {
		return delta.Page{}, err
	}
	if answer.Status != http.StatusOK {
		return delta.Page{}, refusal(answer)
	}
	page, err := readPage(answer)
	if err == nil && !s.isOwn(page.Cursor) {
		return delta.Page{}, errors.New("the Graph server gave a link to another host, which will not be sent the token: set mail.source.address to the host that serves this tenant")
	}
	return page, err
}

// firstLink alone has the options. The links that Graph gives carry them on.
func (s *source) firstLink(mailbox string, since time.Time) string {
	link := s.base.String() + "/users/" + url.PathEscape(mailbox) +
		"/mailFolders/inbox/messages/delta?$select=subject,from,receivedDateTime,internetMessageId,isRead"
	if !since.IsZero() {
		link += "&$filter=receivedDateTime+ge+" + since.UTC().Format(time.RFC3339)
	}
	return link
}

func (s *source) isOwn(link string) bool {
	u, err := url.Parse(link)
	return err == nil && u.User == nil && origin(u) == origin(s.base)
}

func origin(u *url.URL) string {
	port := cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])
	return u.Scheme + " " + strings.ToLower(u.Hostname()) + " " + port
}

type message struct {
	ID        string    `json:"id"`
	Removed   *struct{} `json:"@removed"`
	Subject   string    `json:"subject"`
	Received  string    `json:"receivedDateTime"`
	MessageID string    `json:"internetMessageId"`
	IsRead    bool      `json:"isRead"`
	From      struct {
		EmailAddress struct{ Name, Address string } `json:"emailAddress"`
	} `json:"from"`
}

func readPage(answer remote.Answer) (delta.Page, error) {
	var body struct {
		Value     []message `json:"value"`
		NextLink  string    `json:"@odata.nextLink"`
		DeltaLink string    `json:"@odata.deltaLink"`
	}
	if err := json.Unmarshal(answer.Body, &body); err != nil || body.NextLink == "" && body.DeltaLink == "" {
		return delta.Page{}, fmt.Errorf("the Graph server's answer is not a page of changes: %s", checkAddress)
	}
	page := delta.Page{
		Cursor: cmp.Or(body.NextLink, body.DeltaLink), Entries: len(body.Value),
		Listing: mail.Listing{ServerTime: answer.ServerTime(), Last: body.NextLink == ""},
	}
	for _, m := range body.Value {
		// Nothing marks an update. One without the time is partial, and the ledger knows the others.
		received, err := time.Parse(time.RFC3339, m.Received)
		if m.Removed != nil || err != nil {
			continue
		}
		sender := m.From.EmailAddress
		if strings.HasPrefix(sender.Address, "/") {
			sender.Address = "" // A colleague can come as a directory path, which tells less than the name.
		}
		page.Items = append(page.Items, mail.Item{ID: m.ID, Read: m.IsRead, Mail: mail.Mail{
			MessageID: m.MessageID, From: sender.Address, FromName: sender.Name, Subject: m.Subject, ReceivedAt: received,
		}})
	}
	return page, nil
}
