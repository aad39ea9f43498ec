package listen

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"net/url"
	"strings"
)

// Guard admits the requests that carry the token. With no token it admits this machine's programs,
// but not a web page that its browser has open: that shows in the Origin or the Host.
func Guard(token string, next http.Handler) http.Handler {
	origins := http.NewCrossOriginProtection()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case token != "" && !HasBearer(r, token):
			w.Header().Set("WWW-Authenticate", "Bearer")
			WriteProblem(w, http.StatusUnauthorized, "send the token in the header Authorization: Bearer TOKEN")
		case token == "" && !IsLoopback((&url.URL{Host: r.Host}).Hostname()):
			WriteProblem(w, http.StatusForbidden, "without a token, the Host must be localhost or a loopback address")
		case token == "" && origins.Check(r) != nil:
			WriteProblem(w, http.StatusForbidden, "without a token, requests from other sites' pages are refused")
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// HasBearer reports whether a request's Authorization header has the token.
func HasBearer(r *http.Request, token string) bool {
	scheme, given, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	return strings.EqualFold(scheme, "Bearer") && SameToken(given, token)
}

// SameToken takes as long however much of the token is right. Spaces around what is given do not count.
func SameToken(given, token string) bool {
	got, want := sha256.Sum256([]byte(strings.TrimSpace(given))), sha256.Sum256([]byte(token))
	return subtle.ConstantTimeCompare(got[:], want[:]) == 1
}
