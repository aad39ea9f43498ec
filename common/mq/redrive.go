package mq

import (
	"context"
	"slices"

	"github.com/duestream/duestream/common/internal/store"
)

// RedriveResult counts what became of the dead letters that were chosen.
type RedriveResult struct {
	Redriven int
	// KeyLive stay dead because a live message has their key, and Full because the queue is full.
	KeyLive, Full int
}

// Redrive makes dead letters ready again, with the same IDs and all their attempts before them.
// It leaves those that die after it starts. With an error, the result says how far it got.
func (i *Inspector) Redrive(ctx context.Context, filter Filter) (RedriveResult, error) {
	var result RedriveResult
	if (filter.ID != "") == filter.All {
		return result, errorf(ErrInvalid, "choose the dead letters by exactly one of an ID and all")
	}
	if filter.State != "" && filter.State != Dead {
		return result, errorf(ErrInvalid, "only dead letters can be redriven, not %s messages", filter.State)
	}
	start, err := i.client.store.Now(ctx)
	if err != nil {
		return result, err
	}
	filter.State, filter.Limit = Dead, store.MaxBatch
	for {
		page, err := i.List(ctx, filter)
		if err != nil {
			return result, err
		}
		letters := slices.DeleteFunc(page.Messages, func(info Info) bool { return filter.All && info.DiedAt.UnixMilli() > start })
		if err := i.redrivePage(ctx, letters, &result); err != nil || page.Next == "" {
			return result, err
		}
		filter.Cursor = page.Next
	}
}

// redrivePage relies on a page being from one shard.
func (i *Inspector) redrivePage(ctx context.Context, letters []Info, result *RedriveResult) error {
	if len(letters) == 0 {
		return nil
	}
	ids := make([]string, len(letters))
	for n := range letters {
		ids[n] = letters[n].ID
	}
	return i.client.withShard(ctx, Ref{Queue: letters[0].Queue, ID: ids[0]}, func(_ *store.Queue, shard *store.Shard) error {
		outcomes, err := shard.Redrive(ctx, ids)
		ids = ids[len(outcomes):]
		for _, outcome := range outcomes {
			switch outcome {
			case store.Redriven:
				result.Redriven++
			case store.KeyLive:
				result.KeyLive++
			case store.Full:
				result.Full++
			}
		}
		return err
	})
}
