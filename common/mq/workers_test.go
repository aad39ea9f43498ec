package mq

import (
	"runtime"
	"sync"
	"testing"
)

func TestNoJobWaitsForOneAheadOfIt(t *testing.T) {
	t.Parallel()
	const jobs = 300
	w := newWorkers()
	defer w.dismiss()
	for range 20 {
		var started, ended sync.WaitGroup
		started.Add(jobs)
		ended.Add(jobs)
		for i := range jobs {
			w.do(func() {
				defer ended.Done()
				switch started.Done(); i % 3 {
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
