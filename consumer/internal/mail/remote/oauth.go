package remote

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/duestream/duestream/common/service/mail/mailconfig"
)

// assumedLifetime is for a token that comes without one.
const assumedLifetime = 30 * time.Minute

// SourceLink is how the mail server is reached. The settings must have their defaults.
func SourceLink(config mailconfig.Source) Link {
	return Link{Section: "mail.source", AddressKey: "address", CAFile: config.CAFile, MaxConnections: config.MaxConnections, Timeout: config.Timeout}
}

// NewOAuth returns the tokens of the source's application. The settings must have their defaults.
func NewOAuth(config mailconfig.Source) (*Tokens, error) {
	link := SourceLink(config)
	link.AddressKey = "oauth.token_url"
	client, err := NewClient(link)
	if err != nil {
		return nil, err
	}
	client.transport.DisableKeepAlives = true // A token outlasts any idle connection.
	httpClient := &http.Client{
		Transport: client.transport, Timeout: link.Timeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	application := clientcredentials.Config{
		ClientID: config.OAuth.ClientID, ClientSecret: config.OAuth.ClientSecret,
		TokenURL: config.OAuth.TokenURL, Scopes: []string{config.OAuth.Scope}, AuthStyle: oauth2.AuthStyleInParams,
	}
	return NewTokens(func(ctx context.Context) (string, time.Duration, error) {
		token, err := application.Token(context.WithValue(ctx, oauth2.HTTPClient, httpClient))
		switch {
		case err != nil:
			return "", 0, fmt.Errorf("cannot get an OAuth token: %w", explainOAuth(ctx, link, err, Secrets{application.ClientSecret}))
		case token.Expiry.IsZero():
			return token.AccessToken, assumedLifetime, nil
		}
		return token.AccessToken, time.Until(token.Expiry), nil
	}), nil
}

func explainOAuth(ctx context.Context, link Link, err error, secrets Secrets) error {
	refusal, ok := errors.AsType[*oauth2.RetrieveError](err)
	if !ok {
		return link.Explain(ctx, err, secrets)
	}
	answer := Answer{Status: refusal.Response.StatusCode, Header: refusal.Response.Header, Body: refusal.Body, Secrets: secrets}
	what := answer.Summary()
	if refusal.ErrorCode != "" {
		what = secrets.Excerpt(refusal.ErrorCode + " (" + refusal.ErrorDescription + ")")
	}
	advice := "check tenant, client_id and token_url in mail.source.oauth"
	switch {
	case refusal.ErrorCode == "invalid_client":
		advice = "check that mail.source.oauth.client_secret is the secret's value, and has not expired"
	case refusal.ErrorCode == "invalid_scope":
		advice = "check mail.source.oauth.scope"
	case answer.Status == http.StatusTooManyRequests || answer.Status/100 == 5:
		advice = "the service is busy or down, and will be tried again"
	}
	return answer.WithRetryAfter(fmt.Errorf("%s: %s", what, advice), 0)
}

// DoWithToken sends the request with a bearer token, and again with a new one if that is refused.
func (c *Client) DoWithToken(ctx context.Context, request Request, tokens *Tokens) (answer Answer, err error) {
	if err := tokens.Use(ctx, func(token string) bool {
		answer, err = c.Do(ctx, request.Authorized("Bearer", token))
		return answer.Status == http.StatusUnauthorized
	}); err != nil {
		return Answer{}, err
	}
	return answer, err
}
