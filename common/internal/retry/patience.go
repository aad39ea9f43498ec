package retry

import "time"

// maxPatience bounds what one slow call can cost those that wait behind the next.
const maxPatience = 2 * time.Second

// Patience says how long a loop waits for a call to one shard before it goes on with the others.
// It learns from the last call, so that a shard which is merely far away does not count as stalled, and
// one that is known to fail holds up nothing. The zero value is ready to use.
type Patience struct {
	lastTook time.Duration
	failed   bool
}

// Limit is no less than usual, unless the last call failed.
func (p *Patience) Limit(usual time.Duration) time.Duration {
	if p.failed {
		return 0
	}
	return max(usual, min(2*p.lastTook, maxPatience))
}

// Note records how a call went.
func (p *Patience) Note(took time.Duration, failed bool) { p.lastTook, p.failed = took, failed }
