// Package ews finds new mail through Exchange Web Services, with SyncFolderItems.
package ews

import (
	"cmp"
	"context"
	"encoding/base64"
	"net/http"

	"github.com/duestream/duestream/common/service/mail/mailconfig"
	"github.com/duestream/duestream/consumer/internal/mail"
	"github.com/duestream/duestream/consumer/internal/mail/delta"
	"github.com/duestream/duestream/consumer/internal/mail/remote"
)

// maxChanges is the largest page that Exchange gives.
const maxChanges = 512

type source struct {
	delta.Feed
	config mailconfig.Source
	client *remote.Client     // nil with NTLM
	ntlm   *remote.NTLMClient // nil without
	tokens *remote.Tokens     // nil without OAuth
}

// New takes settings that have passed their check. It makes no connection yet.
func New(config mailconfig.Source) (mail.Source, error) {
	s := &source{config: config.WithDefaults()}
	s.Feed = delta.Feed{Protocol: mailconfig.EWS, List: s.list, DrainSize: maxChanges}
	var err error
	if link := remote.SourceLink(s.config); s.config.Auth == mailconfig.AuthNTLM {
		s.ntlm, err = remote.NewNTLMClient(link)
	} else {
		s.client, err = remote.NewClient(link)
	}
	if err == nil && s.config.Auth == mailconfig.AuthOAuth {
		s.tokens, err = remote.NewOAuth(s.config)
	}
	if err != nil {
		return nil, err
	}
	return s, nil
}

func (s *source) Close() {
	if s.ntlm != nil {
		s.ntlm.Close()
	} else {
		s.client.Close()
	}
}

func (s *source) list(ctx context.Context, user mail.User, query delta.Query) (delta.Page, error) {
	credentials := remote.Credentials{Login: s.config.MasterUser, Password: s.config.Password}
	impersonate := s.tokens != nil || user.Password == ""
	if !impersonate {
		credentials = remote.Credentials{Login: cmp.Or(user.Login, user.Mailbox), Password: user.Password}
	}
	answer, err := s.send(ctx, credentials, remote.Request{
		Method: http.MethodPost, URL: s.config.Address,
		Header:  http.Header{"Content-Type": {"text/xml; charset=utf-8"}, "X-Anchormailbox": {user.Mailbox}},
		Body:    syncRequest(s.config.ExchangeVersion, user.Mailbox, impersonate, query),
		Secrets: remote.Secrets{credentials.Password},
	})
	if err != nil {
		return delta.Page{}, err
	}
	if answer.Status == http.StatusUnauthorized {
		return delta.Page{}, loginRefusal(answer, s.config.Auth, impersonate)
	}
	return readPage(answer)
}

func (s *source) send(ctx context.Context, credentials remote.Credentials, request remote.Request) (remote.Answer, error) {
	switch {
	case s.tokens != nil:
		return s.client.DoWithToken(ctx, request, s.tokens)
	case credentials.Password == "":
		return remote.Answer{}, mail.ErrNoPassword
	case s.ntlm != nil:
		return s.ntlm.Do(ctx, request, credentials)
	}
	return s.client.Do(ctx, request.Authorized("Basic", base64.StdEncoding.EncodeToString([]byte(credentials.Login+":"+credentials.Password))))
}
