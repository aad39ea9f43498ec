package mq

import (
	"context"
	"fmt"
	"strings"

	"github.com/duestream/duestream/common/internal/topic"
)

func checkTopic(name string) error {
	if err := topic.Check(name); err != nil {
		return errorf(ErrInvalid, "the topic %.300q is wrong: %w", name, err)
	}
	return nil
}

// A router finds the queues of topics for one batch, for which it reads the bindings at most once.
type router struct {
	client   *Client
	bindings map[string][]string
	err      error
	routes   map[string][]string
}

func (r *router) route(ctx context.Context, name string) ([]string, error) {
	if r.routes == nil {
		r.routes = map[string][]string{}
		r.bindings, r.err = r.client.store.Bindings(ctx)
	}
	if r.err != nil {
		return nil, r.err
	}
	if r.routes[name] == nil {
		r.routes[name] = topic.Route(r.bindings, name)
	}
	if r.routes[name] == nil {
		return nil, errorf(ErrNoRoute, "no queue is bound to topic %q: bind one with duectl set --bind", name)
	}
	return r.routes[name], nil
}

// copies makes a parcel for each queue of a parcel's topic, or else fails its receipt.
func (r *router) copies(ctx context.Context, original *parcel) []*parcel {
	queues, err := r.route(ctx, original.Envelope.Topic)
	if err != nil {
		original.receipt.Err = err
		return nil
	}
	receipts, copies := make([]Receipt, len(queues)), make([]*parcel, len(queues))
	for i, queue := range queues {
		receipts[i] = Receipt{Queue: queue, Key: original.receipt.Key}
		copies[i] = &parcel{Outgoing: original.Outgoing, noWait: original.noWait, receipt: &receipts[i]}
	}
	original.receipt.Copies = receipts
	return copies
}

// sumUpCopies gives the receipt of a topic its outcome or, if any copy failed, its error.
func (r *Receipt) sumUpCopies(topic string) {
	var accepted []string
	var summary *Receipt
	for i := range r.Copies {
		if c := &r.Copies[i]; c.Err == nil {
			accepted = append(accepted, c.Queue)
			if summary == nil || summary.Outcome == Duplicate && c.Outcome != Duplicate {
				summary = c
			}
		} else if r.Err == nil {
			r.Err = c.Err
		}
	}
	switch {
	case r.Err == nil:
		r.Outcome, r.DueAt = summary.Outcome, summary.DueAt
	case accepted != nil:
		r.Err = fmt.Errorf("of the %d queues of topic %q, only these have the message: %s (with a key, sending it again is safe): %w",
			len(r.Copies), topic, strings.Join(accepted, ", "), r.Err)
	}
}
