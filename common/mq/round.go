package mq

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/duestream/duestream/common/internal/retry"
	"github.com/duestream/duestream/common/internal/store"
	"github.com/duestream/duestream/common/internal/wheel"
)

const (
	// maxVisits is how many shards are visited at once.
	maxVisits = 4
	// slowVisit is when a visit stops counting among them, so that a node which hangs holds up no other.
	slowVisit = 100 * time.Millisecond
	// discoverInterval bounds the wait of a new queue whose hint was lost.
	discoverInterval = time.Second
	// revisitAfterError is short, since timers come due meanwhile.
	revisitAfterError = 250 * time.Millisecond
	// closeTimers is how soon after a visit a timer must be due, for floods to make way for it.
	closeTimers = 10 * time.Millisecond
	// paceTime is for how long they then do. It outlasts the rest of a reaper that stands by.
	paceTime = 50 * time.Millisecond
)

type shardID struct {
	queue string
	index int
}

// progress is where a shard is in the round.
type progress int

const (
	asleep   progress = iota + 1 // in the wheel
	inLine                       // due, and waiting for its turn
	visiting                     // being visited
	revisit                      // being visited, and hinted at since that began
)

// A round is one Run of a reaper. Each shard sleeps in a timing wheel until its next timer or chore
// is due, and then joins a line. A visit does a bounded amount of work, and a shard with more goes to
// the back of the line, so a flood in one holds up no other.
type round struct {
	*Reaper
	wake chan struct{}

	mu     sync.Mutex
	shards map[shardID]progress
	alarms *wheel.Alarms[shardID]
	line   []shardID
	visits int
	// Floods are paced until then, for the sake of a shard whose timers come close together.
	paceUntil time.Time
}

type visit struct {
	shard  shardID
	shards int       // that its queue has
	next   time.Time // zero if the shard is no more
	// pressing says that it has a timer within closeTimers.
	pressing bool
}

func (r *round) run(ctx context.Context, goroutines *sync.WaitGroup) {
	visitors := newWorkers()
	defer visitors.dismiss()
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		due, sleep := r.takeDue()
		for _, shard := range due {
			goroutines.Add(1)
			visitors.do(func() {
				defer goroutines.Done()
				slow := time.AfterFunc(slowVisit, r.freeSlot)
				if r.plan(r.visit(ctx, shard)); slow.Stop() {
					r.freeSlot()
				}
				signal(r.wake)
			})
		}
		timer.Reset(sleep)
		select {
		case <-r.wake:
		case <-timer.C:
		case <-ctx.Done():
			return
		}
	}
}

// takeDue returns the shards to visit now, and how long to sleep if nothing else happens.
func (r *round) takeDue() ([]shardID, time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, shard := range r.alarms.Due(time.Now()) {
		r.enqueue(shard)
	}
	count := min(len(r.line), maxVisits-r.visits)
	due := r.line[:count]
	r.line, r.visits = r.line[count:], r.visits+count
	for _, shard := range due {
		r.shards[shard] = visiting
	}
	return due, time.Until(r.alarms.Next())
}

func (r *round) enqueue(shard shardID) {
	r.shards[shard], r.line = inLine, append(r.line, shard)
}

func (r *round) freeSlot() {
	defer signal(r.wake)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.visits--
}

func (r *round) plan(done visit) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if done.pressing {
		r.paceUntil = time.Now().Add(paceTime)
	}
	switch {
	case r.shards[done.shard] == revisit:
		r.enqueue(done.shard)
	case done.next.IsZero():
		delete(r.shards, done.shard)
	case !done.next.After(time.Now()):
		r.enqueue(done.shard)
	default:
		r.shards[done.shard] = asleep
		r.alarms.Set(done.shard, done.next)
	}
	if done.shard.index == 0 {
		for index := 1; index < done.shards; index++ {
			r.adopt(shardID{done.shard.queue, index})
		}
	}
}

func (r *round) adopt(shard shardID) {
	if _, known := r.shards[shard]; !known {
		r.enqueue(shard)
	}
}

// pace is how many of a flood's messages to promote each millisecond, or 0 for all that can be.
func (r *round) pace(now time.Time) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	if now.After(r.paceUntil) {
		return 0
	}
	return r.config.FloodRate / 1000
}

func (r *round) visit(ctx context.Context, shard shardID) visit {
	done := visit{shard: shard}
	err := r.client.store.WithQueue(ctx, shard.queue, store.Existing, func(queue *store.Queue) error {
		if done.shards = len(queue.Shards); shard.index >= done.shards {
			return nil
		}
		// Counting from the call, and not from its reply, allows for the next call's way to Redis.
		called := time.Now()
		found, err := r.client.tend(ctx, queue.Shards[shard.index], r.pace(called))
		done.next = called.Add(found.Next)
		done.pressing = found.NextTimer != 0 && found.NextTimer-found.Now <= closeTimers.Milliseconds()
		return err
	})
	switch {
	case err == nil:
		r.client.outage.Succeeded()
	case errors.Is(err, store.ErrNoQueue) || ctx.Err() != nil:
		done.next = time.Time{}
	default:
		r.client.outage.Failed("tend queue "+shard.queue, err)
		done.next = time.Now().Add(revisitAfterError)
	}
	return done
}

// hear brings a shard's visit forward, whether or not its queue is known yet.
func (r *round) hear(hint store.Hint) {
	if hint.Kind != store.HintWake || checkQueueName(hint.Queue) != nil {
		return
	}
	defer signal(r.wake)
	r.mu.Lock()
	defer r.mu.Unlock()
	switch shard := (shardID{hint.Queue, hint.Shard}); r.shards[shard] {
	case visiting:
		r.shards[shard] = revisit
	case inLine, revisit:
	default:
		r.alarms.Remove(shard)
		r.enqueue(shard)
	}
}

func (r *round) discover(ctx context.Context) {
	for err := ctx.Err(); err == nil; err = retry.Sleep(ctx, discoverInterval) {
		names, err := r.client.queueNames(ctx)
		if err != nil && ctx.Err() == nil {
			r.client.outage.Failed("list the queues", err)
		}
		r.mu.Lock()
		for _, name := range names {
			r.adopt(shardID{name, 0})
		}
		r.mu.Unlock()
		signal(r.wake)
	}
}
