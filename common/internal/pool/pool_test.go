package pool

import (
	"runtime"
	"sync"
	"testing"
)

func TestNoJobWaitsForOneAheadOfIt(t *testing.T) {
	t.Parallel()
	const jobs = 300
	p := New()
	defer p.Close()
	for range 20 {
		var started, ended sync.WaitGroup
		started.Add(jobs)
		ended.Add(jobs)
		for i := range jobs {
			p.Go(func() {
				defer ended.Done()
				started.Done()
				switch i % 3 {
				case 0:
					started.Wait() // It hangs unless all the others start meanwhile.
				case 1:
					runtime.Goexit()
				}
			})
		}
		ended.Wait()
	}
}
