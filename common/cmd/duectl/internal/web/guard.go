package web

import (
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/duestream/duestream/common/service/server/listen"
)

var protectiveHeaders = map[string]string{
	"Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
	"X-Frame-Options":              "DENY",
	"X-Content-Type-Options":       "nosniff",
	"Cross-Origin-Resource-Policy": "same-origin",
	"Referrer-Policy":              "same-origin", // With none at all, a browser would hide a form's Origin too.
	"Cache-Control":                "no-store",
}

const maxFormBytes = 64 << 10

// guard keeps out other sites' pages, which a browser would let act with its cookie, or from its machine.
func (s *server) guard(next http.Handler) http.Handler {
	origins := http.NewCrossOriginProtection()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for name, value := range protectiveHeaders {
			w.Header().Set(name, value)
		}
		r.Body = http.MaxBytesReader(w, r.Body, maxFormBytes)
		switch {
		case !s.answersTo((&url.URL{Host: r.Host}).Hostname()):
			http.Error(w, "The dashboard does not answer to this host name. Use its address, or start it with a token and --allow-host NAME.", http.StatusForbidden)
		case origins.Check(r) != nil || embeddedElsewhere(r):
			http.Error(w, "Requests from other sites' pages are refused.", http.StatusForbidden)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// answersTo refuses unknown names, since their owners can point them at this machine.
func (s *server) answersTo(host string) bool {
	named := func(allowed string) bool { return strings.EqualFold(allowed, host) }
	return listen.IsLoopback(host) || s.Token != "" && (net.ParseIP(host) != nil || slices.ContainsFunc(s.Hosts, named))
}

// embeddedElsewhere is true of all that another site's page asks for, except a link that is followed.
func embeddedElsewhere(r *http.Request) bool {
	site := r.Header.Get("Sec-Fetch-Site")
	return (site == "cross-site" || site == "same-site") && r.Header.Get("Sec-Fetch-Dest") != "document"
}

func (s *server) unlessReadOnly(next http.HandlerFunc) http.HandlerFunc {
	if !s.ReadOnly {
		return next
	}
	return func(w http.ResponseWriter, r *http.Request) {
		s.fail(w, r, refusal{http.StatusForbidden, "this dashboard is read-only: make the change with duectl"})
	}
}
