package mq

import (
	"container/heap"
	"math"
	"time"

	"github.com/duestream/duestream/common/internal/wheel"
)

// A rota says which of a consumer's feeds to read next, at a cost that does not grow with the idle ones.
// A feed is awake while it may have something ready, and else asleep until its next poll or a hint.
type rota struct {
	config  *ConsumerConfig
	awake   feedHeap
	weights float64 // of those awake
	asleep  *wheel.Alarms[*feed]
	// progress is that of the feed that was read last, which had the least.
	progress float64
}

func newRota(config *ConsumerConfig) *rota {
	return &rota{config: config, asleep: wheel.NewAlarms[*feed]()}
}

// place looks again at a feed that has changed.
func (r *rota) place(feed *feed, now time.Time) {
	if feed.awake {
		heap.Remove(&r.awake, feed.position)
		r.weights -= feed.weight
	}
	source, wakeAt := feed.next(now)
	if feed.awake = source != nil; !feed.awake {
		r.asleep.Set(feed, wakeAt)
		return
	}
	r.asleep.Remove(feed)
	// A queue saves up no turns while it is idle.
	feed.progress = max(feed.progress, r.progress)
	heap.Push(&r.awake, feed)
	r.weights += feed.weight
}

// next returns the feed and the source whose turn it is, or nil if all are asleep.
func (r *rota) next(now time.Time) (*feed, *source) {
	for _, feed := range r.asleep.Due(now) {
		r.place(feed, now)
	}
	for len(r.awake) > 0 {
		feed := r.awake[0]
		if source, _ := feed.next(now); source != nil {
			r.progress = feed.progress
			return feed, source
		}
		r.place(feed, now)
	}
	return nil, nil
}

// share is the most handlers that one read of a feed may fill.
func (r *rota) share(feed *feed) int {
	if r.config.Strict {
		return r.config.Concurrency
	}
	// Among many busy queues, small reads would cost more than their messages. Progress evens it out.
	return max(int(math.Ceil(float64(r.config.Concurrency)*feed.weight/r.weights)), r.config.Concurrency/4)
}

// charge notes a feed's turn. A read that finds nothing takes one too, or on a slow Redis an idle queue
// could take them all.
func (r *rota) charge(feed *feed, read int) {
	if !r.config.Strict {
		feed.progress += float64(max(read, 1)) / feed.weight
	}
	r.place(feed, time.Now())
}

// feedHeap has first the feed with the least progress and, among equals, the one named first.
type feedHeap []*feed

func (h feedHeap) Len() int { return len(h) }

func (h feedHeap) Less(i, j int) bool {
	return h[i].progress < h[j].progress || h[i].progress == h[j].progress && h[i].order < h[j].order
}

func (h feedHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].position, h[j].position = i, j
}

func (h *feedHeap) Push(value any) {
	feed := value.(*feed) //nolint:forcetypeassert // It holds nothing else.
	feed.position, *h = len(*h), append(*h, feed)
}

func (h *feedHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
