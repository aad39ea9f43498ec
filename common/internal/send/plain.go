package send

import (
	"context"
	"errors"

	"github.com/duestream/duestream/common/internal/store"
	"github.com/duestream/duestream/common/internal/store/conn"
)

// SendPlain is the short way for plain messages to one queue. It reports what came of each that it
// stored, or failed to. At anything out of the ordinary it leaves messages unsent and unreported, for Send.
func (s *Sender) SendPlain(ctx context.Context, name string, messages []store.Plain, report func(index int, sent store.Sent, err error)) {
	largest := 0
	for i := range messages {
		largest = max(largest, len(messages[i].Body))
	}
	if largest > store.DefaultMaxBody {
		return
	}
	done := 0
	fail := func(end int, err error) {
		for ; done < end; done++ {
			report(done, store.Sent{}, store.InQueue(name, err))
		}
	}
	queue, err := s.store.Queue(ctx, name, store.Create)
	if err != nil {
		fail(len(messages), err)
	}
	if err != nil || largest > queue.Settings.MaxBody {
		return
	}
	for left, index := len(queue.Shards), s.firstShard(); done < len(messages); left, index = left-1, index+1 {
		end := done + (len(messages)-done+left-1)/left
		results, err := queue.Shards[index%len(queue.Shards)].Append(ctx, messages[done:end])
		for _, sent := range results {
			if sent.Outcome == store.Full {
				return
			}
			report(done, sent, nil)
			done++
		}
		if errors.Is(err, store.ErrStale) || errors.Is(err, conn.ErrNodeDown) {
			return
		}
		fail(end, err)
	}
}
