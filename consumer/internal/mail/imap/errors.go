package imap

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/emersion/go-imap/v2"

	"github.com/duestream/duestream/consumer/internal/mail/remote"
)

var (
	errConnectionRefused = errors.New("the IMAP server refused the connection")
	errTLSRefused        = errors.New("the IMAP server refused STARTTLS")
	errLoginRefused      = errors.New("the IMAP server refused the login")
	errInboxRefused      = errors.New("the IMAP server refused to show the inbox")
)

// A refusalError keeps the server's words, which may hold a secret, until they can be cleaned.
type refusalError struct {
	what   error
	answer *imap.Error
	advice string
}

func (e *refusalError) Error() string { return e.what.Error() }

// refused adds to a NO, BAD or BYE, and leaves any other error as it is.
func refused(err, what error, advice string) error {
	if answer, ok := errors.AsType[*imap.Error](err); ok {
		return &refusalError{what: what, answer: answer, advice: advice}
	}
	return err
}

func (s *source) explain(ctx context.Context, err error, secrets remote.Secrets) error {
	refusal, ok := errors.AsType[*refusalError](err)
	if !ok {
		return s.link.Explain(ctx, err, secrets)
	}
	advice := refusal.advice
	switch refusal.answer.Code {
	case imap.ResponseCodeUnavailable, imap.ResponseCodeLimit, imap.ResponseCodeInUse:
		advice = "it is busy or at a limit: if this lasts, check its log, or lower mail.source.max_connections"
	case imap.ResponseCodePrivacyRequired:
		advice = "set mail.source.tls to tls or starttls"
	}
	words := strings.TrimSpace(string(refusal.answer.Code) + " " + refusal.answer.Text)
	return fmt.Errorf("%w (%s): %s", refusal.what, secrets.Excerpt(words), advice)
}
