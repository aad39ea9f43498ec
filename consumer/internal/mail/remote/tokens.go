package remote

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/duestream/duestream/common/mq"
)

const (
	// renewalMargin is within the last five minutes, before which WeChat only repeats its token.
	renewalMargin = 4 * time.Minute
	// A failure is repeated for a while, so that a wrong secret is not tried once for every user.
	minFailureHold, maxFailureHold = 2 * time.Second, time.Minute
)

// Tokens shares one access token among all users.
type Tokens struct {
	fetch func(context.Context) (token string, lifetime time.Duration, err error)

	lock               chan struct{} // Unlike a mutex, it can be given up on.
	token              string
	renewAt, expiresAt time.Time
	failure            error
	retryAt            time.Time
}

// NewTokens calls fetch when a token is needed, and never twice at once.
func NewTokens(fetch func(context.Context) (token string, lifetime time.Duration, err error)) *Tokens {
	return &Tokens{fetch: fetch, lock: make(chan struct{}, 1)}
}

// Use calls try with a token. If try reports it refused, it is called once more, with one fetched anew.
func (t *Tokens) Use(ctx context.Context, try func(token string) (refused bool)) error {
	token, err := t.get(ctx, "")
	if err != nil {
		return err
	}
	refused := try(token)
	if !refused {
		return nil
	}
	token, err = t.get(ctx, token)
	if err == nil {
		try(token)
	}
	return err
}

func (t *Tokens) get(ctx context.Context, refused string) (string, error) {
	select {
	case t.lock <- struct{}{}:
		defer func() { <-t.lock }()
	case <-ctx.Done():
		return "", fmt.Errorf("stopped waiting for an access token: %w", ctx.Err())
	}
	// If they differ, another caller has already replaced it.
	if refused == t.token {
		t.renewAt, t.expiresAt = time.Time{}, time.Time{}
	}
	now := time.Now()
	if now.Before(t.renewAt) {
		return t.token, nil
	}
	if !now.Before(t.retryAt) {
		token, lifetime, err := t.fetch(ctx)
		if err == nil {
			t.token, t.expiresAt, t.renewAt = token, now.Add(lifetime), now.Add(lifetime-min(renewalMargin, lifetime/2))
			return token, nil
		}
		if ctx.Err() != nil {
			return "", err // It says nothing about the server.
		}
		t.failure, t.retryAt = err, time.Now().Add(failureHold(err))
	}
	if time.Now().Before(t.expiresAt) {
		return t.token, nil
	}
	return "", t.failure
}

func failureHold(err error) time.Duration {
	if hint, ok := errors.AsType[*mq.RetryAfterError](err); ok {
		return min(max(hint.Delay, minFailureHold), maxFailureHold)
	}
	return minFailureHold
}
