package web

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/duestream/duestream/common/mq"
	"github.com/duestream/duestream/common/service/input/units"
)

// actions are by the word of their path.
func (s *server) actions() map[string]*action {
	return map[string]*action{
		"pause": {
			Verb: "Pause", do: s.setPaused(true, "paused the queue"),
			Effect: "No message will start until it is resumed. Those that are running finish, and others are still accepted, come due and expire.",
		},
		"resume": {
			Verb: "Resume", do: s.setPaused(false, "resumed the queue"),
			Effect: "Its consumers will start on the ready messages at once.",
		},
		"redrive": {
			Verb: "Redrive", ofMessages: true, orAll: true, do: s.redrive,
			Effect: "A redriven message is ready at once, with all its attempts before it. One whose key is in use again stays dead.",
		},
		"cancel": {
			Verb: "Cancel", ofMessages: true, Danger: true, do: s.cancel,
			Effect: "A cancelled message is gone for good. If it is running, its handler is told to stop, but may have done its work.",
		},
		"reschedule": {
			Verb: "Reschedule", ofMessages: true, AsksWhen: true, do: s.reschedule,
			Effect: "A message's TTL runs anew from its new time. One that is running cannot be moved.",
		},
	}
}

func (s *server) setPaused(paused bool, outcome string) func(context.Context, *selection) (string, error) {
	return func(ctx context.Context, sel *selection) (string, error) {
		// Configuring would bring back a queue that has been deleted.
		_, err := s.client.QueueConfig(ctx, sel.Queue)
		if err == nil {
			err = s.client.ConfigureQueue(ctx, sel.Queue, func(config *mq.QueueConfig) { config.Paused = paused })
		}
		if err != nil {
			return "", err
		}
		return outcome, nil
	}
}

// A tally is what became of the messages of a selection.
type tally struct{ changed, gone, movedOn, wereRunning, keyLive, full int }

// each goes on past a message that has moved on since it was chosen, unless there is no other.
func (t *tally) each(sel *selection, change func(mq.Ref) error) error {
	for _, id := range sel.ids {
		switch err := change(mq.Ref{Queue: sel.Queue, ID: id}); {
		case len(sel.ids) > 1 && errors.Is(err, mq.ErrNotFound):
			t.gone++
		case len(sel.ids) > 1 && errors.Is(err, mq.ErrWrongState):
			t.movedOn++
		case err != nil:
			return err
		}
	}
	return nil
}

func (t *tally) report(verb string, err error) (string, error) {
	if err != nil && t.changed == 0 {
		return "", err
	}
	text := []string{verb + " " + counted(int64(t.changed), "message")}
	for _, exception := range []struct {
		count int
		words string
	}{
		{t.wereRunning, "had started, and may have been handled all the same"},
		{t.keyLive, "stayed dead, as a live message has the same key"},
		{t.full, "stayed dead, as the queue is full"},
		{t.movedOn, "could not be, being in another state now"},
		{t.gone, "had gone already"},
	} {
		if exception.count > 0 {
			text = append(text, grouped(int64(exception.count))+" "+exception.words)
		}
	}
	return strings.Join(text, "; "), err
}

func (s *server) redrive(ctx context.Context, sel *selection) (string, error) {
	var t tally
	redrive := func(filter mq.Filter) error {
		result, err := s.inspector.Redrive(ctx, filter)
		t.changed, t.keyLive, t.full = t.changed+result.Redriven, t.keyLive+result.KeyLive, t.full+result.Full
		return err
	}
	if sel.All {
		return t.report("redrove", redrive(sel.Filter))
	}
	return t.report("redrove", t.each(sel, func(ref mq.Ref) error { return redrive(mq.Filter{Queue: ref.Queue, ID: ref.ID}) }))
}

func (s *server) cancel(ctx context.Context, sel *selection) (string, error) {
	var t tally
	return t.report("cancelled", t.each(sel, func(ref mq.Ref) error {
		change, err := s.client.Cancel(ctx, ref)
		if err == nil {
			t.changed++
		}
		if change.Was == mq.Running {
			t.wereRunning++
		}
		return err
	}))
}

func (s *server) reschedule(ctx context.Context, sel *selection) (string, error) {
	when, err := parseWhen(sel.When)
	if err != nil {
		return "", refusal{http.StatusBadRequest, fmt.Sprintf("%.80q will not do: %v", sel.When, err)}
	}
	var t tally
	return t.report("rescheduled", t.each(sel, func(ref mq.Ref) error {
		_, err := s.client.Reschedule(ctx, ref, when)
		if err == nil {
			t.changed++
		}
		return err
	}))
}

// parseWhen needs an offset with a time, since the browser may be in another zone than the server.
func parseWhen(text string) (mq.When, error) {
	if strings.EqualFold(strings.TrimSpace(text), "now") {
		return mq.When{}, nil
	}
	at, timeErr := units.ParseTime(text, nil)
	if timeErr == nil || strings.ContainsAny(strings.TrimPrefix(text, "-"), "-/:") {
		return mq.At(at), timeErr
	}
	delay, err := units.ParseDuration(text)
	return mq.After(delay), err
}
