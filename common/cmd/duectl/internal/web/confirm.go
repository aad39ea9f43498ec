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
	do func(context.Context, *order) (outcome string, err error)
}

// An order is what an action is to be done to.
type order struct {
	mq.Filter
	ids []string
	// When is the text of the new due time.
	When string
}

func (o *order) Narrowed() bool { return narrows(&o.Filter) }

// Word is the verb within a sentence.
func (a *action) Word() string { return strings.ToLower(a.Verb) }

const maxChosen = 200

func (a *action) orderAt(here *url.URL) (*order, error) {
	query := here.Query()
	o := &order{Filter: filterOf(query), ids: query["id"]}
	o.All, o.Cursor = a.orAll && query.Get("all") == "true", ""
	switch {
	case a.ofMessages && o.All == (len(o.ids) > 0):
		return nil, refusal{http.StatusBadRequest, "choose the messages first, by ticking them in the list"}
	case len(o.ids) > maxChosen:
		return nil, refusal{http.StatusBadRequest, fmt.Sprintf("choose %d messages at most", maxChosen)}
	}
	return o, nil
}

// origin is the page to return to.
func (o *order) origin() string {
	if o.State == "" {
		return link("/queue", "queue", o.Queue)
	}
	return link("/messages", "queue", o.Queue, "state", string(o.State))
}

type confirmation struct {
	Action *action
	Order  *order
	Stats  *mq.QueueStats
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
		o, err := a.orderAt(here)
		if err != nil {
			return page{}, err
		}
		return s.confirmation(ctx, a, o, here, "")
	})
}

func (s *server) confirmation(ctx context.Context, a *action, o *order, here *url.URL, problem string) (_ page, err error) {
	c := confirmation{Action: a, Order: o, Target: here.RequestURI(), Back: o.origin(), Problem: problem}
	c.Stats, err = s.sampler.refresh(ctx, o.Queue)
	if err != nil {
		return page{}, err
	}
	if o.All {
		const examples = 10
		filter := o.Filter
		filter.State = mq.Dead
		list, err := s.list(ctx, filter, examples, pageAllowance)
		if err != nil {
			return page{}, err
		}
		c.Messages, c.More = list.Messages, list.Next != ""
	}
	for _, id := range o.ids {
		switch info, err := s.client.Get(ctx, mq.Ref{Queue: o.Queue, ID: id}); {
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
		o, err := a.orderAt(r.URL)
		if err != nil {
			s.fail(w, r, err)
			return
		}
		o.When = r.PostFormValue("when")
		outcome, err := a.do(ctx, o)
		s.cache.forget()
		if outcome != "" {
			s.Log.Info("changed through the dashboard", "queue", o.Queue, "outcome", outcome, "from", r.RemoteAddr)
		}
		switch {
		case err == nil:
			_, _ = s.sampler.refresh(ctx, o.Queue) // The next sample will do otherwise.
			noticeCookie.set(w, r, url.QueryEscape(outcome), time.Minute)
			http.Redirect(w, r, o.origin(), http.StatusSeeOther) //nolint:gosec // It is a path of this site.
			return
		case outcome != "":
			err = fmt.Errorf("%s, and then stopped: %w", outcome, err)
		case a.AsksWhen && statusOf(err) == http.StatusBadRequest:
			if again, unread := s.confirmation(ctx, a, o, r.URL, err.Error()); unread == nil {
				s.writePage(w, r, http.StatusBadRequest, again)
				return
			}
		}
		s.fail(w, r, err)
	}
}
