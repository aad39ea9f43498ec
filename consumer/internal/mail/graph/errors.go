package graph

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/duestream/duestream/consumer/internal/mail/delta"
	"github.com/duestream/duestream/consumer/internal/mail/remote"
)

// busyDelay is for a server that is throttling and does not say for how long.
const busyDelay = 30 * time.Second

const checkAddress = "check that mail.source.address is like https://graph.microsoft.com/v1.0"

func refusal(answer remote.Answer) error {
	var body struct {
		Error struct{ Code, Message string }
	}
	what := answer.Summary()
	if err := json.Unmarshal(answer.Body, &body); err == nil && body.Error.Code != "" {
		what = fmt.Sprintf("HTTP %d, %s (%s)", answer.Status, answer.Secrets.Excerpt(body.Error.Code), answer.Secrets.Excerpt(body.Error.Message))
	}
	fix, delay := checkAddress, time.Duration(0)
	switch status := answer.Status; {
	case status == http.StatusGone || status/100 == 4 && strings.EqualFold(body.Error.Code, "syncStateNotFound"):
		return fmt.Errorf("%w, with %s: %s", delta.ErrStaleCursor, what, checkAddress)
	case status == http.StatusUnauthorized:
		fix = "check that mail.source.oauth.scope is for this address, and that the tenant has Exchange Online"
	case status == http.StatusForbidden:
		fix = "grant the application Mail.ReadBasic.All with an administrator's consent, and check that no access policy leaves this mailbox out"
	case status == http.StatusNotFound && body.Error.Code != "":
		fix = "correct the mailbox in the roster, and check that it is licensed and hosted online"
	case status == http.StatusTooManyRequests:
		fix, delay = "it is throttling: if this lasts, check less often or lower mail.source.max_connections", busyDelay
	case status/100 == 5:
		fix = "this usually passes, and will be tried again"
	}
	return answer.WithRetryAfter(fmt.Errorf("the Graph server answered %s: %s", what, fix), delay)
}
