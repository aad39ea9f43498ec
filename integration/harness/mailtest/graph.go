package mailtest

import (
	"cmp"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Graph serves the delta query under /v1.0, and its tokens at [TokenPath]. The zero value is ready.
type Graph struct {
	Mailboxes
	OAuth OAuth
	// LinkOrigin, if set before it serves, replaces its own scheme and host in the links that it gives.
	LinkOrigin string
}

var (
	deltaPath      = regexp.MustCompile(`^/v1\.0/users/([^/]+)/mailFolders/inbox/messages/delta$`)
	pagePreference = regexp.MustCompile(`odata\.maxpagesize=([1-9]\d*)`)
	receivedFilter = regexp.MustCompile(`^receivedDateTime g[et] (\S+)$`)
)

func (g *Graph) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if strings.HasSuffix(r.URL.Path, "/token") {
		g.OAuth.ServeHTTP(w, r)
		return
	}
	if !g.admit(r) {
		return
	}
	path := deltaPath.FindStringSubmatch(r.URL.EscapedPath())
	token, options, valid := readDeltaQuery(r)
	switch {
	case !g.OAuth.authorizes(r, graphScope):
		graphError(w, http.StatusUnauthorized, "InvalidAuthenticationToken", "Access token validation failure: "+r.Header.Get("Authorization"))
	case path == nil || r.Method != http.MethodGet || !valid:
		graphError(w, http.StatusBadRequest, "BadRequest", "The request is not a supported delta query.")
	default:
		mailbox, _ := url.PathUnescape(path[1]) // The server has parsed it once.
		g.serveDelta(w, r, mailbox, token, options)
	}
}

func readDeltaQuery(r *http.Request) (token string, options listOptions, valid bool) {
	options.size = 10
	if match := pagePreference.FindStringSubmatch(strings.Join(r.Header.Values("Prefer"), ",")); match != nil {
		options.size, _ = strconv.Atoi(match[1]) // The pattern has checked it.
	}
	query := r.URL.Query()
	if token = cmp.Or(query.Get("$skiptoken"), query.Get("$deltatoken")); token != "" {
		return token, options, len(query) == 1
	}
	selected := strings.Split(query.Get("$select"), ",")
	slices.Sort(selected)
	// It always gives these properties, so it insists that they were asked for.
	valid = slices.Equal(selected, []string{"from", "internetMessageId", "isRead", "receivedDateTime", "subject"})
	query.Del("$select")
	if match := receivedFilter.FindStringSubmatch(query.Get("$filter")); match != nil {
		var err error
		if options.since, err = time.Parse(time.RFC3339, match[1]); err == nil {
			query.Del("$filter")
		}
	}
	return "", options, valid && len(query) == 0
}

func (g *Graph) serveDelta(w http.ResponseWriter, r *http.Request, mailbox, token string, options listOptions) {
	fault, exists := g.visit(r, mailbox)
	if !exists {
		fault = Fault{Status: http.StatusNotFound, Code: "ErrorInvalidUser"}
	}
	if fault.isError() {
		fault.setRetryAfter(w)
		graphError(w, cmp.Or(fault.Status, http.StatusBadRequest), fault.Code, "The request failed.")
		return
	}
	p, valid := g.list(w, mailbox, token, options)
	if !valid {
		graphError(w, http.StatusGone, "SyncStateNotFound", "The sync state generation is not found.")
		return
	}
	body := struct {
		Value     []graphMessage `json:"value"`
		NextLink  string         `json:"@odata.nextLink,omitempty"`
		DeltaLink string         `json:"@odata.deltaLink,omitempty"`
	}{Value: []graphMessage{}}
	for _, c := range p.changes {
		body.Value = append(body.Value, newGraphMessage(c))
	}
	origin := "http://" + r.Host
	if r.TLS != nil {
		origin = "https://" + r.Host
	}
	if link := cmp.Or(g.LinkOrigin, origin) + r.URL.EscapedPath(); p.last {
		body.DeltaLink = link + "?$deltatoken=" + url.QueryEscape(p.token)
	} else {
		body.NextLink = link + "?$skiptoken=" + url.QueryEscape(p.token)
	}
	writeJSON(w, http.StatusOK, body)
}

type graphMessage struct {
	ID        string                       `json:"id"`
	Removed   map[string]string            `json:"@removed,omitempty"`
	IsRead    *bool                        `json:"isRead,omitempty"`
	Subject   string                       `json:"subject,omitempty"`
	Received  time.Time                    `json:"receivedDateTime,omitzero"`
	MessageID string                       `json:"internetMessageId,omitempty"`
	From      map[string]map[string]string `json:"from,omitempty"`
}

func newGraphMessage(c change) graphMessage {
	switch c.kind {
	case deleted:
		return graphMessage{ID: c.id, Removed: map[string]string{"reason": "deleted"}}
	case markedRead:
		return graphMessage{ID: c.id, IsRead: &c.Read}
	}
	return graphMessage{
		ID: c.id, IsRead: &c.Read, Subject: c.Subject, Received: c.ReceivedAt, MessageID: c.MessageID,
		From: map[string]map[string]string{"emailAddress": {"name": c.FromName, "address": c.From}},
	}
}

func graphError(w http.ResponseWriter, status int, code, message string) {
	writeJSON(w, status, map[string]map[string]string{"error": {"code": code, "message": message}})
}
