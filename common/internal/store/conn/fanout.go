package conn

import (
	"sync"
	"time"
)

// maxFanOut is how many calls of one fan-out are in flight, if the pool has as many connections.
const maxFanOut = 16

// FanOut makes count calls side by side, and returns when all have. A call that is slow stops counting
// among those in flight, so that shards which are stalled hold up no others.
func (c *Conn) FanOut(count int, call func(index int)) {
	if count == 1 {
		call(0)
		return
	}
	var calls sync.WaitGroup
	defer calls.Wait()
	if count <= c.fanOut {
		for index := range count {
			calls.Go(func() { call(index) })
		}
		return
	}
	slots := make(chan struct{}, c.fanOut)
	for index := range count {
		slots <- struct{}{}
		calls.Go(func() {
			release := sync.OnceFunc(func() { <-slots })
			defer release()
			slow := time.AfterFunc(slowCall, release)
			defer slow.Stop()
			call(index)
		})
	}
}
