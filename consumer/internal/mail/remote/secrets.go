package remote

import (
	"cmp"
	"encoding/json"
	"html"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/duestream/duestream/consumer/internal/mail"
)

const excerptLength = 300

// Secrets is what a server was sent, may repeat, and must not be shown.
type Secrets []string

// Excerpt makes a server's text fit for an error. It hides before it cuts, lest half a secret remain.
func (s Secrets) Excerpt(text string) string {
	var forms []string
	for _, secret := range s {
		if secret == "" {
			continue
		}
		quoted := strconv.Quote(secret)
		inJSON, _ := json.Marshal(secret) // A string cannot fail.
		forms = append(forms, secret, url.QueryEscape(secret), html.EscapeString(secret), quoted[1:len(quoted)-1], string(inJSON[1:len(inJSON)-1]))
	}
	// One secret may hold another.
	slices.SortFunc(forms, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	for _, form := range forms {
		text = strings.ReplaceAll(text, form, "***")
	}
	return mail.Line(text, excerptLength)
}
