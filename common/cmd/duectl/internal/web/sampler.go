package web

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/duestream/duestream/common/mq"
)

const (
	sampleEvery   = time.Second
	sampleTimeout = 30 * time.Second
	// samplePatience is how late a sample may be before the last one no longer passes for live.
	samplePatience = 5 * time.Second
)

// A snapshot is what is known of every queue. It is never changed once it is published.
type snapshot struct {
	// At is when Redis last answered, by this machine's clock, and zero if it never has.
	At     time.Time
	Queues map[string]*mq.QueueStats
	// Err is why the latest sample is incomplete. If it got nothing, Redis is Away and the rest is old.
	Err  error
	Away bool
	// Missing are the queues that were known before, and could not be read.
	Missing []string

	nextDue   time.Time
	clockSkew time.Duration // of Redis
}

// Stale says that the figures must not be taken for the present.
func (s *snapshot) Stale() bool { return s.Away || time.Since(s.nextDue) > samplePatience }

// names lists in order the queues that pass a test.
func (s *snapshot) names(keep func(*mq.QueueStats) bool) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.Queues)), func(name string) bool { return !keep(s.Queues[name]) })
}

func (s *snapshot) known() []string {
	names := slices.AppendSeq(slices.Clone(s.Missing), maps.Keys(s.Queues))
	slices.Sort(names)
	return slices.Compact(names)
}

type statsReader func(ctx context.Context, queues ...string) ([]mq.QueueStats, error)

// The sampler reads the counts for all the pages, and keeps the history that Redis does not.
type sampler struct {
	read    statsReader
	started chan struct{}

	mu        sync.Mutex
	latest    *snapshot
	reread    map[string]*mq.QueueStats // since the sample under way began
	histories map[string]*history       // by queue, and allQueues
}

const allQueues = ""

func newSampler(read statsReader) *sampler {
	return &sampler{
		read: read, started: make(chan struct{}), latest: &snapshot{},
		reread: map[string]*mq.QueueStats{}, histories: map[string]*history{},
	}
}

func (s *sampler) run(ctx context.Context) {
	next := s.sample(ctx)
	close(s.started)
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Until(next)):
			next = s.sample(ctx)
		}
	}
}

// sample returns when the next one is due.
func (s *sampler) sample(ctx context.Context) time.Time {
	ctx, cancel := context.WithTimeout(ctx, sampleTimeout)
	defer cancel()
	s.mu.Lock()
	clear(s.reread)
	known := s.latest.known()
	s.mu.Unlock()

	start := time.Now()
	stats, err := s.read(ctx)
	if len(stats) == 0 && len(known) > 0 && errors.Is(err, mq.ErrUnavailable) {
		// In a cluster it may be only the node with the list of queues that is down.
		stats, _ = s.read(ctx, known...)
	}
	now := time.Now()
	next := now.Add(restAfter(now.Sub(start), sampleEvery))
	if err != nil && len(stats) == 0 {
		next = now.Add(sampleEvery)
	}
	s.publish(&snapshot{At: now, Err: err, nextDue: next.Add(now.Sub(start))}, stats)
	return next
}

func (s *sampler) publish(fresh *snapshot, stats []mq.QueueStats) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if fresh.Err != nil && len(stats) == 0 {
		old := *s.latest
		old.Err, old.Away = fresh.Err, true
		s.latest = &old
		s.record(fresh.At, nil, false)
		return
	}
	fresh.Queues = make(map[string]*mq.QueueStats, len(stats))
	for i := range stats {
		fresh.Queues[stats[i].Queue], fresh.clockSkew = &stats[i], stats[i].At.Sub(fresh.At)
	}
	s.record(fresh.At, fresh.Queues, fresh.Err == nil)
	if fresh.Err != nil {
		fresh.Missing = slices.DeleteFunc(s.latest.known(), func(name string) bool { return fresh.Queues[name] != nil })
	}
	maps.Copy(fresh.Queues, s.reread)
	s.latest = fresh
}

// record leaves a gap in the history of what was not read, or drops it if the sample is complete.
func (s *sampler) record(at time.Time, queues map[string]*mq.QueueStats, complete bool) {
	for name, past := range s.histories {
		switch {
		case queues[name] != nil || name == allQueues && queues != nil:
		case complete:
			delete(s.histories, name)
		default:
			past.interrupt()
		}
	}
	if queues == nil {
		return
	}
	var total reading
	for name, stats := range queues {
		total.include(s.historyOf(name).observe(at, stats))
	}
	s.historyOf(allQueues).add(at, total)
}

func (s *sampler) historyOf(name string) *history {
	if s.histories[name] == nil {
		s.histories[name] = &history{}
	}
	return s.histories[name]
}

// refresh reads one queue out of turn, because it is new or has just been changed.
func (s *sampler) refresh(ctx context.Context, name string) (*mq.QueueStats, error) {
	stats, err := s.read(ctx, name)
	if len(stats) == 0 {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	patched := *s.latest
	patched.Queues = map[string]*mq.QueueStats{}
	maps.Copy(patched.Queues, s.latest.Queues)
	patched.Queues[name], s.reread[name] = &stats[0], &stats[0]
	s.latest = &patched
	return &stats[0], nil
}

// await spares the first visitor an empty page, unless Redis is slow to answer.
func (s *sampler) await() *snapshot {
	select {
	case <-s.started:
	case <-time.After(samplePatience):
	}
	return s.snapshot()
}

func (s *sampler) snapshot() *snapshot {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.latest
}

// now is the time by Redis's clock, which is the one that messages go by.
func (s *sampler) now() time.Time { return time.Now().Add(s.snapshot().clockSkew) }

func (s *sampler) points(name string, window int) []point {
	s.mu.Lock()
	defer s.mu.Unlock()
	if past := s.histories[name]; past != nil {
		return slices.Clone(past.windows[window])
	}
	return nil
}
