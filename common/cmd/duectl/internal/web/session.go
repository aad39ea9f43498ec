package web

import (
	"crypto/rand"
	"crypto/sha256"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/duestream/duestream/common/service/server/listen"
)

const (
	sessionLife = 12 * time.Hour
	maxSessions = 1000
)

type session struct {
	digest [sha256.Size]byte
	ends   time.Time
}

// sessions are the browsers that have signed in. Their cookies say nothing of the token.
type sessions struct {
	mu   sync.Mutex
	open []session // oldest first
}

func (s *sessions) start() (secret string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	secret = rand.Text()
	s.open = append(s.open[max(len(s.open)+1-maxSessions, 0):], session{sha256.Sum256([]byte(secret)), time.Now().Add(sessionLife)})
	return secret
}

func (s *sessions) has(secret string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	digest := sha256.Sum256([]byte(secret))
	return slices.ContainsFunc(s.open, func(open session) bool { return open.digest == digest && time.Now().Before(open.ends) })
}

func (s *sessions) end(secret string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	digest := sha256.Sum256([]byte(secret))
	s.open = slices.DeleteFunc(s.open, func(open session) bool { return open.digest == digest })
}

// A cookie's name ends with the port, since browsers share cookies among the ports of a host.
type cookie string

const (
	sessionCookie cookie = "duestream_session_"
	noticeCookie  cookie = "duestream_notice_"
)

func (c cookie) name(r *http.Request) string { return string(c) + (&url.URL{Host: r.Host}).Port() }

func (c cookie) get(r *http.Request) string {
	found, err := r.Cookie(c.name(r))
	if err != nil {
		return ""
	}
	return found.Value
}

// set makes it Lax, so that a link in an alert opens its page. No GET changes anything.
func (c cookie) set(w http.ResponseWriter, r *http.Request, value string, life time.Duration) {
	http.SetCookie(w, &http.Cookie{ //nolint:gosec // It can be Secure only behind a TLS proxy.
		Name: c.name(r), Value: value, Path: "/", MaxAge: int(life.Seconds()),
		HttpOnly: true, SameSite: http.SameSiteLaxMode, Secure: strings.HasPrefix(r.Header.Get("Origin"), "https://"),
	})
}

func (c cookie) clear(w http.ResponseWriter, r *http.Request) { c.set(w, r, "", -time.Second) }

type signInForm struct {
	Next  string
	Wrong bool
}

func (s *server) requireSignIn(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if s.Token == "" || s.sessions.has(sessionCookie.get(r)) || listen.HasBearer(r, s.Token) {
			next.ServeHTTP(w, r)
			return
		}
		s.askForToken(w, signInForm{Next: r.URL.RequestURI()})
	})
}

func (s *server) askForToken(w http.ResponseWriter, form signInForm) {
	w.Header().Set("WWW-Authenticate", "Bearer")
	s.write(w, http.StatusUnauthorized, "sign-in", form)
}

func (s *server) signIn(w http.ResponseWriter, r *http.Request) {
	next := localPath(r.PostFormValue("next"))
	if !listen.SameToken(r.PostFormValue("token"), s.Token) {
		s.Log.Warn("refused a wrong token", "from", r.RemoteAddr)
		s.askForToken(w, signInForm{Next: next, Wrong: true})
		return
	}
	sessionCookie.set(w, r, s.sessions.start(), sessionLife)
	http.Redirect(w, r, next, http.StatusSeeOther) //nolint:gosec // localPath has seen to that.
}

func (s *server) signOut(w http.ResponseWriter, r *http.Request) {
	s.sessions.end(sessionCookie.get(r))
	sessionCookie.clear(w, r)
	http.Redirect(w, r, "/", http.StatusSeeOther)
}

// localPath keeps a redirect on this site. Every page's path is one word.
func localPath(target string) string {
	path, query, _ := strings.Cut(target, "?")
	if strings.TrimRight(path, "abcdefghijklmnopqrstuvwxyz") != "/" {
		return "/"
	}
	values, _ := url.ParseQuery(query) // What is malformed is left out.
	return withQuery(path, values)
}
