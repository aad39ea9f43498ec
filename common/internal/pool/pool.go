// Package pool runs short jobs on goroutines that are kept for the next.
package pool

import "sync"

// A Pool keeps its workers, since growing a new goroutine's stack, or even switching to it, costs more
// than all else that a quick handler needs. A worker takes job after job from the backlog. It first
// wakes another in case its own job blocks, so no job waits for one that is ahead of it.
type Pool struct {
	wake    chan struct{} // idle workers wait on it
	emptied Signal        // the last job of the backlog was taken

	mu      sync.Mutex
	backlog []func()
	taken   int  // from the backlog
	waking  bool // a worker is on its way to the backlog
}

// New returns a pool that has no workers yet, and no bound on their number.
func New() *Pool {
	return &Pool{wake: make(chan struct{}), emptied: NewSignal()}
}

// Go runs a job. Jobs start in the order in which they are given.
func (p *Pool) Go(job func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.backlog = append(p.backlog, job)
	p.wakeWorker()
}

func (p *Pool) wakeWorker() {
	if p.waking {
		return
	}
	p.waking = true
	select {
	case p.wake <- struct{}{}:
	default:
		go p.work()
	}
}

func (p *Pool) work() {
	for open := true; open; _, open = <-p.wake {
		for job := p.take(true); job != nil; job = p.take(false) {
			job()
		}
	}
}

// take returns nil if the backlog is empty.
func (p *Pool) take(justWoken bool) func() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if justWoken {
		p.waking = false
	}
	if len(p.backlog) == 0 {
		return nil
	}
	job := p.backlog[p.taken]
	p.backlog[p.taken] = nil
	p.taken++
	if p.taken < len(p.backlog) {
		p.wakeWorker()
	} else {
		p.backlog, p.taken = p.backlog[:0], 0
		p.emptied.Notify()
	}
	return job
}

// AwaitStarts returns once every job has started. One goroutine at a time may call it.
func (p *Pool) AwaitStarts() {
	for {
		p.mu.Lock()
		waiting := len(p.backlog)
		p.mu.Unlock()
		if waiting == 0 {
			return
		}
		<-p.emptied
	}
}

// Close ends each worker when it is next idle. No job may follow.
func (p *Pool) Close() {
	p.AwaitStarts()
	close(p.wake)
}
