package web

import (
	"cmp"
	"context"
	"net/url"
	"slices"

	"github.com/duestream/duestream/common/mq"
)

// A scope is one queue, or all of them.
type scope struct {
	Head    *queueHead // nil for all
	queues  []string
	section string
}

// scopeOf is the queue that the URL names, or else those of all that have something to list.
func (s *server) scopeOf(ctx context.Context, here *url.URL, now *snapshot, section string, has func(*mq.QueueStats) bool) (scope, error) {
	if err := now.reachable(); err != nil || here.Query().Get("queue") == allQueues {
		return scope{queues: now.names(has), section: section}, err
	}
	head, err := s.head(ctx, here, now, section)
	return scope{Head: head, queues: []string{here.Query().Get("queue")}, section: "queues"}, err
}

type consumerList struct {
	scope
	Consumers []mq.ConsumerInfo
	Pager     pager
	// Err is why some are missing.
	Err error
}

func (s *server) consumers(ctx context.Context, here *url.URL, now *snapshot) (page, error) {
	scope, err := s.scopeOf(ctx, here, now, "consumers", func(q *mq.QueueStats) bool { return q.Consumers > 0 || q.Running > 0 })
	if err != nil {
		return page{}, err
	}
	list := consumerList{scope: scope}
	if len(scope.queues) > 0 {
		key := "consumers " + here.Query().Get("queue")
		list.Consumers, list.Err = shared(ctx, &s.cache, key, refreshEvery, func(ctx context.Context) ([]mq.ConsumerInfo, error) {
			consumers, err := s.inspector.Consumers(ctx, scope.queues...)
			// Those that have gone with messages in hand come first.
			rank := map[bool]int{false: 0, true: 1}
			slices.SortStableFunc(consumers, func(a, b mq.ConsumerInfo) int { return cmp.Compare(rank[a.Alive], rank[b.Alive]) })
			return consumers, err
		})
	}
	list.Consumers, list.Pager = paginate(here, list.Consumers)
	return page{Title: "Consumers", Section: scope.section, Live: true, template: "consumers", content: list}, nil
}
