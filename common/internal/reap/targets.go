package reap

import (
	"cmp"
	"errors"
	"sync"
	"time"

	"github.com/duestream/duestream/common/internal/errkind"
	"github.com/duestream/duestream/common/internal/retry"
	"github.com/duestream/duestream/common/internal/store"
)

// errStalled is not logged. If the call fails in the end, its own error is.
var errStalled = errors.New("a shard is slow to answer")

// targets keeps a shard that has stalled from holding up those that forward to it.
type targets struct {
	usual  time.Duration // patience
	outage *retry.Outage
	calls  sync.WaitGroup

	mu sync.Mutex
	// slow has only the shards whose last call was slow or failed.
	slow map[shardID]*target
}

type target struct {
	patience retry.Patience
	late     int // calls that nobody waits for any more
}

// call gives up on a call that outlasts its patience, and leaves it running. Until that has ended, the
// shard gets no other. The messages stay in the outbox, and offering them again is harmless.
func (t *targets) call(shard *store.Shard, call func() error) error {
	id := shardID{shard.Queue, shard.Index}
	t.mu.Lock()
	state := cmp.Or(t.slow[id], &target{})
	stalled, patience := state.late > 0, state.patience.Limit(t.usual)
	t.mu.Unlock()
	if stalled {
		return errStalled
	}

	done, gaveUp := make(chan error), make(chan struct{})
	t.calls.Go(func() {
		start := time.Now()
		err := call()
		took := time.Since(start)
		select {
		case done <- err:
			t.note(id, took, err, 0)
		case <-gaveUp:
			t.note(id, took, err, 1)
			if errors.Is(err, errkind.ErrUnavailable) {
				t.outage.Failed("forward messages", store.InQueue(shard.Queue, err))
			}
		}
	})
	timer := time.NewTimer(patience)
	defer timer.Stop()
	select {
	case err := <-done:
		return err
	case <-timer.C:
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.state(id).late++
	close(gaveUp)
	return errStalled
}

// note records how a call went, of which lateCalls says whether anyone was still waiting.
func (t *targets) note(id shardID, took time.Duration, err error, lateCalls int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	state := t.state(id)
	state.late -= lateCalls
	// Only a failure that took its time is worth not waiting for again.
	state.patience.Note(took, err != nil && took >= t.usual)
	if state.late == 0 && state.patience.Limit(t.usual) == t.usual {
		delete(t.slow, id)
	}
}

func (t *targets) state(id shardID) *target {
	if t.slow[id] == nil {
		t.slow[id] = &target{}
	}
	return t.slow[id]
}
