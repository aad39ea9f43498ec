package mailtest

import (
	"crypto/rand"
	"net/http"
	"strings"
	"sync"
	"time"
)

const (
	graphScope    = "https://graph.microsoft.com/.default"
	exchangeScope = "https://outlook.office365.com/.default"
	tokenLifetime = time.Hour
)

// TokenPath is where an [EWS] or a [Graph] serves its [OAuth].
const TokenPath = "/test-tenant/oauth2/v2.0/token" //nolint:gosec // It is a path.

// OAuth issues tokens for [ClientID] and [ClientSecret], each good for one scope. The zero value is ready.
type OAuth struct {
	Traffic

	mu     sync.Mutex
	grants map[string]grant
}

type grant struct {
	scope     string
	expiresAt time.Time
}

func (o *OAuth) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !o.admit(r) {
		return
	}
	refuse := func(status int, code, description string) {
		writeJSON(w, status, map[string]string{"error": code, "error_description": description})
	}
	r.Body = http.MaxBytesReader(w, r.Body, maxRequestSize)
	switch scope := r.PostFormValue("scope"); {
	case r.Method != http.MethodPost || r.URL.Path != TokenPath:
		refuse(http.StatusBadRequest, "invalid_request", "AADSTS90002: Tenant not found.")
	case r.PostFormValue("grant_type") != "client_credentials":
		refuse(http.StatusBadRequest, "unsupported_grant_type", "AADSTS70003: Unsupported grant type.")
	case r.PostFormValue("client_id") != ClientID:
		refuse(http.StatusBadRequest, "unauthorized_client", "AADSTS700016: Application not found.")
	case r.PostFormValue("client_secret") != ClientSecret:
		// It repeats the secret so that tests can see it hidden.
		refuse(http.StatusUnauthorized, "invalid_client", "AADSTS7000215: Invalid client secret provided: "+r.PostFormValue("client_secret"))
	case scope != graphScope && scope != exchangeScope:
		refuse(http.StatusBadRequest, "invalid_scope", "AADSTS70011: The scope is not valid.")
	default:
		writeJSON(w, http.StatusOK, struct {
			Type      string `json:"token_type"`
			Token     string `json:"access_token"`
			ExpiresIn int    `json:"expires_in"`
		}{"Bearer", o.issue(scope), int(tokenLifetime.Seconds())})
	}
}

func (o *OAuth) issue(scope string) string {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.grants == nil {
		o.grants = map[string]grant{}
	}
	token := "token-" + rand.Text()
	o.grants[token] = grant{scope, time.Now().Add(tokenLifetime)}
	return token
}

// Revoke voids the tokens issued so far.
func (o *OAuth) Revoke() {
	o.mu.Lock()
	defer o.mu.Unlock()
	clear(o.grants)
}

func (o *OAuth) authorizes(r *http.Request, scope string) bool {
	token, ok := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
	o.mu.Lock()
	defer o.mu.Unlock()
	return ok && o.grants[token].scope == scope && time.Now().Before(o.grants[token].expiresAt)
}
