package web

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"html/template"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/duestream/duestream/common/mq"
	"github.com/duestream/duestream/common/service/listen"
)

// A page is a template and what goes into it.
type page struct {
	Title string
	// Section is the link of the top bar that it belongs under.
	Section string
	// Live pages are fetched again while they are open. The others say when they were read.
	Live     bool
	template string
	content  any
}

// A view makes the page at a URL.
type view func(ctx context.Context, here *url.URL, now *snapshot) (page, error)

// frame is what every page has around it.
type frame struct {
	page
	Main             template.HTML
	Now              *snapshot
	ReadAt           time.Time
	Redis, Namespace string
	Key, Notice      string
	CanSignOut       bool
}

// refreshHeader marks the script's requests.
const refreshHeader = "Due-Refresh"

func (s *server) show(view view) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), readTimeout)
		defer cancel()
		p, err := view(ctx, r.URL, s.sampler.await())
		if err != nil {
			s.fail(w, r, err)
			return
		}
		s.writePage(w, r, http.StatusOK, p)
	}
}

// A refusal is an error with the status that it calls for.
type refusal struct {
	status int
	text   string
}

func (r refusal) Error() string { return r.text }

func statusOf(err error) int {
	if refused, ok := errors.AsType[refusal](err); ok {
		return refused.status
	}
	return listen.StatusOf(err)
}

func (s *server) fail(w http.ResponseWriter, r *http.Request, err error) {
	status := statusOf(err)
	if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("no answer from Redis in time: %w", err)
	}
	title := http.StatusText(status)
	s.writePage(w, r, status, page{
		Title: title, Live: status == http.StatusServiceUnavailable && r.Method == http.MethodGet,
		template: "error", content: struct{ Title, Text, Queue string }{title, err.Error(), r.URL.Query().Get("queue")},
	})
}

func (s *server) writePage(w http.ResponseWriter, r *http.Request, status int, p page) {
	var main bytes.Buffer
	if err := s.templates.ExecuteTemplate(&main, p.template, p.content); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	f := frame{
		page: p, Main: template.HTML(main.String()), //nolint:gosec // html/template wrote it.
		Now: s.sampler.snapshot(), ReadAt: time.Now(), Redis: s.Redis, Namespace: s.Namespace,
		Key: r.URL.Query().Get("key"), CanSignOut: s.Token != "",
	}
	if notice := noticeCookie.get(r); notice != "" && r.Header.Get(refreshHeader) == "" {
		f.Notice, _ = url.QueryUnescape(notice)
		noticeCookie.clear(w, r)
	}
	s.write(w, status, "frame", f)
}

func (s *server) write(w http.ResponseWriter, status int, name string, content any) {
	var out bytes.Buffer
	if err := s.templates.ExecuteTemplate(&out, name, content); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	_, _ = out.WriteTo(w) // It fails only if the browser has gone.
}

// reachable spares a page the wait for a Redis that is known to be away.
func (s *snapshot) reachable() error {
	if s.Away || s.At.IsZero() {
		return refusal{http.StatusServiceUnavailable, cmp.Or(s.Err, mq.ErrUnavailable).Error()}
	}
	return nil
}

const pageSize = 50

// A pager has the links to the other pages of a table, and says which part this is.
type pager struct{ Summary, First, Previous, Next, NextLabel string }

// paginate takes the page that the URL names from rows that are all at hand.
func paginate[T any](here *url.URL, rows []T) ([]T, pager) {
	if len(rows) <= pageSize {
		return rows, pager{}
	}
	number, _ := strconv.Atoi(here.Query().Get("page"))
	number = min(max(number, 1), (len(rows)+pageSize-1)/pageSize)
	from, to := (number-1)*pageSize, min(number*pageSize, len(rows))
	links := pager{Summary: fmt.Sprintf("%d–%d of %s", from+1, to, grouped(int64(len(rows)))), NextLabel: "Next"}
	if from > 0 {
		links.Previous = amend(here, "page", strconv.Itoa(number-1))
	}
	if to < len(rows) {
		links.Next = amend(here, "page", strconv.Itoa(number+1))
	}
	return rows[from:to], links
}

// A position is where a walk through the listings of several queues goes on.
type position struct{ queue, cursor string }

func positionOf(here *url.URL) position {
	return position{here.Query().Get("from"), here.Query().Get("cursor")}
}

// pagerTo links to the next position, unless that is zero. A page that is not full has run out of time.
func pagerTo(here *url.URL, next position, full bool) pager {
	links := pager{NextLabel: "Next"}
	if positionOf(here) != (position{}) {
		links.First = amend(here, "from", "", "cursor", "")
	}
	if next != (position{}) {
		if links.Next = amend(here, "from", next.queue, "cursor", next.cursor); !full {
			links.Summary, links.NextLabel = "Not everything has been read yet.", "Keep looking"
		}
	}
	return links
}

// walk reads the pages of queues, which are in order, from a position until it has enough. It returns
// where to go on, which is zero at the end. A queue that fails keeps no other from being read.
func walk(queues []string, from position, enough func() bool, read func(position) (cursor string, err error)) (next position, failure error) {
	first := true
	for _, queue := range queues {
		if queue < from.queue {
			continue
		}
		at := position{queue: queue}
		if queue == from.queue {
			at = from
		}
		for more := true; more; more, first = at.cursor != "", false {
			if !first && enough() {
				return at, failure
			}
			var err error
			if at.cursor, err = read(at); err != nil && !errors.Is(err, mq.ErrNotFound) {
				failure = err
			}
		}
	}
	return position{}, failure
}
