package send

import (
	"context"

	"github.com/duestream/duestream/common/internal/errkind"
	"github.com/duestream/duestream/common/internal/store"
	"github.com/duestream/duestream/common/internal/topic"
)

// A Router finds the queues of topics for one batch, for which it reads the bindings at most once.
type Router struct {
	store    *store.Store
	bindings map[string][]string
	err      error
	routes   map[string][]string
}

// NewRouter does not contact Redis.
func NewRouter(s *store.Store) *Router { return &Router{store: s} }

// Route returns the queues that are bound to a topic, or fails if there are none.
func (r *Router) Route(ctx context.Context, name string) ([]string, error) {
	if r.routes == nil {
		r.routes = map[string][]string{}
		r.bindings, r.err = r.store.Bindings(ctx)
	}
	if r.err != nil {
		return nil, r.err
	}
	if r.routes[name] == nil {
		r.routes[name] = topic.Route(r.bindings, name)
	}
	if r.routes[name] == nil {
		return nil, errNoRoute(name)
	}
	return r.routes[name], nil
}

func errNoRoute(name string) error {
	return errkind.Errorf(errkind.ErrNoRoute, "no queue is bound to topic %q: bind one with duectl set --bind", name)
}
