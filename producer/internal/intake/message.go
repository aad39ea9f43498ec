package intake

import (
	"net/http"
	"net/url"

	"github.com/duestream/duestream/common/mq"
	"github.com/duestream/duestream/common/service/cli/render"
	"github.com/duestream/duestream/common/service/input/wire"
)

func readQuery(r *http.Request, message *mq.Message, options wire.Options) error {
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return badRequest("the query is malformed: %w", err)
	}
	if err := options.Apply(message, query); err != nil {
		return badRequest("%w", err)
	}
	return nil
}

func refOf(r *http.Request) mq.Ref {
	return mq.Ref{Queue: r.PathValue("queue"), Key: r.PathValue("key"), ID: r.PathValue("id")}
}

func (s *server) get(r *http.Request) (int, any, error) {
	if err := readQuery(r, nil, nil); err != nil {
		return 0, nil, err
	}
	info, err := s.client.Get(r.Context(), refOf(r))
	return http.StatusOK, render.NewMessage(&info), err
}

func (s *server) reschedule(r *http.Request) (int, any, error) {
	var message mq.Message
	if err := readQuery(r, &message, wire.WhenOptions); err != nil {
		return 0, nil, err
	}
	if len(r.URL.Query()) == 0 {
		return 0, nil, badRequest("give the new time in the query, as delay or at")
	}
	change, err := s.client.Reschedule(r.Context(), refOf(r), message.When)
	return http.StatusOK, render.NewChange(render.Rescheduled, change), err
}

func (s *server) cancel(r *http.Request) (int, any, error) {
	if err := readQuery(r, nil, nil); err != nil {
		return 0, nil, err
	}
	change, err := s.client.Cancel(r.Context(), refOf(r))
	return http.StatusOK, render.NewChange(render.Cancelled, change), err
}
