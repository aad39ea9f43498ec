package web

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/duestream/duestream/common/mq"
)

// An action is a change in two steps at one URL: GET says what it would do, and POST does it.
type action struct {
	Verb, Effect string
	Danger       bool
	// ofMessages needs IDs, unless orAll lets all=true choose whatever the filter matches.
	ofMessages, orAll bool
	AsksWhen          bool
	// do says what it did, even if it then failed.
	do func(context.Context, *selection) (outcome string, err error)
}

// A selection is what an action is to be done to.
type selection struct {
	mq.Filter
	ids []string
	// When is the text of the new due time.
	When string
}

func (sel *selection) Narrowed() bool { return narrows(&sel.Filter) }

// Word is the verb within a sentence.
func (a *action) Word() string { return strings.ToLower(a.Verb) }

const maxChosen = 200

func (a *action) selectionAt(here *url.URL) (*selection, error) {
	query := here.Query()
	sel := &selection{Filter: filterOf(query), ids: query["id"]}
	sel.All, sel.Cursor = a.orAll && query.Get("all") == "true", ""
	switch {
	case a.ofMessages && sel.All == (len(sel.ids) > 0):
		return nil, refusal{http.StatusBadRequest, "choose the messages first, by ticking them in the list"}
	case len(sel.ids) > maxChosen:
		return nil, refusal{http.StatusBadRequest, fmt.Sprintf("choose %d messages at most", maxChosen)}
	}
	return sel, nil
}

// origin is the page to return to.
func (sel *selection) origin() string {
	if sel.State == "" {
		return link("/queue", "queue", sel.Queue)
	}
	return link("/messages", "queue", sel.Queue, "state", string(sel.State))
}

type confirmation struct {
	Action    *action
	Selection *selection
	Stats     *mq.QueueStats
	// Messages are those that were chosen, or the first that match, and Gone counts the chosen that are no more.
	Messages     []message
	More         bool
	Gone         int64
	Target, Back string
	Problem      string
}

func (s *server) confirm(a *action) http.HandlerFunc {
	return s.show(func(ctx context.Context, here *url.URL, now *snapshot) (page, error) {
		if err := now.reachable(); err != nil {
			return page{}, err
		}
		sel, err := a.selectionAt(here)
		if err != nil {
			return page{}, err
		}
		return s.confirmation(ctx, a, sel, here, "")
	})
}

func (s *server) confirmation(ctx context.Context, a *action, sel *selection, here *url.URL, problem string) (_ page, err error) {
	c := confirmation{Action: a, Selection: sel, Target: here.RequestURI(), Back: sel.origin(), Problem: problem}
	c.Stats, err = s.sampler.refresh(ctx, sel.Queue)
	if err != nil {
		return page{}, err
	}
	if sel.All {
		const examples = 10
		filter := sel.Filter
		filter.State = mq.Dead
		list, err := s.list(ctx, filter, examples, pageBudget)
		if err != nil {
			return page{}, err
		}
		c.Messages, c.More = list.Messages, list.Next != ""
	}
	for _, id := range sel.ids {
		switch info, err := s.client.Get(ctx, mq.Ref{Queue: sel.Queue, ID: id}); {
		case errors.Is(err, mq.ErrNotFound):
			c.Gone++
		case err != nil:
			return page{}, err
		default:
			c.Messages = append(c.Messages, newListedMessage(info))
		}
	}
	return page{Title: a.Verb, Section: "queues", template: "confirm", content: c}, nil
}

// actionTimeout ends a long redrive while its answer can still be written.
const actionTimeout = time.Minute

func (s *server) perform(a *action) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), actionTimeout)
		defer cancel()
		sel, err := a.selectionAt(r.URL)
		if err != nil {
			s.fail(w, r, err)
			return
		}
		sel.When = r.PostFormValue("when")
		outcome, err := a.do(ctx, sel)
		s.cache.forget()
		if outcome != "" {
			s.Log.Info("changed through the dashboard", "queue", sel.Queue, "outcome", outcome, "from", r.RemoteAddr)
		}
		switch {
		case err == nil:
			_, _ = s.sampler.refresh(ctx, sel.Queue) // The next sample will do otherwise.
			noticeCookie.set(w, r, url.QueryEscape(outcome), time.Minute)
			http.Redirect(w, r, sel.origin(), http.StatusSeeOther) //nolint:gosec // It is a path of this site.
			return
		case outcome != "":
			err = fmt.Errorf("%s, and then stopped: %w", outcome, err)
		case a.AsksWhen && statusOf(err) == http.StatusBadRequest:
			if again, unread := s.confirmation(ctx, a, sel, r.URL, err.Error()); unread == nil {
				s.writePage(w, r, http.StatusBadRequest, again)
				return
			}
		}
		s.fail(w, r, err)
	}
}
